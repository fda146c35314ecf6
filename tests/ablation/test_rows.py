import numpy as np
import pandas as pd
import pytest

from autoctr.ablation.rows import FOLDS, divided, fold_of, part_to_compare_on
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.logs import simulated_frame

FRAME = simulated_frame(600).assign(price=np.random.default_rng(0).normal(size=600))  # which names each row


def prices(rows):
    return set(rows.values[:, 0].tolist())


@pytest.mark.parametrize("on", ["train", "valid"])
def test_no_row_has_two_jobs_and_no_test_row_has_any(on):
    dataset = load_dataset(DataConfig(), table=FRAME)
    data, compared = divided(dataset, dataset, on, 0)
    parts = [prices(rows) for rows in (data.train, data.valid, compared, dataset.test)]
    assert all(parts) and sum(map(len, parts)) == len(set().union(*parts)) == len(FRAME)
    assert prices(compared) < prices(getattr(dataset, on))


def test_the_seeds_take_turns_with_all_training_rows():
    dataset = load_dataset(DataConfig(), table=FRAME)
    folds = (fold_of(seed, "train", dataset) for seed in range(FOLDS))
    assert set().union(*(prices(divided(dataset, dataset, "train", one)[1]) for one in folds)) == prices(
        dataset.train
    )


def test_under_a_split_by_time_the_compared_rows_follow_the_learnt_ones():
    frame = FRAME.assign(shown=pd.date_range("2024-01-01", periods=len(FRAME), freq="h"))
    dataset = load_dataset(DataConfig(), table=frame)
    data, compared = divided(dataset, dataset, "train", fold_of(3, "train", dataset))
    assert data.train.times.max() < compared.times.min()


def test_a_switch_that_changes_the_training_rows_is_compared_on_validation_rows():
    dataset, thinned = (load_dataset(DataConfig(negative_rate=rate), table=FRAME) for rate in (1, 0.5))
    assert [part_to_compare_on(None, dataset, others) for others in ([], [thinned])] == ["train", "valid"]
