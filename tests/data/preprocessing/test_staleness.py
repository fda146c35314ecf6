"""Under a split by time, a training row knows only what a served row would."""

import numpy as np
import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.config.train import TrainConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.schema import UNKNOWN
from autoctr.errors import AutoCTRError
from autoctr.learners.refit import widened
from autoctr.learners.training_rows import as_learnt

HOUR = 3600
CONFIG = {"label": "click", "time": "at", "columns": {"item": "categorical", "site": "categorical"}}


def log(start=0, hours=100):
    """Ten rows an hour. Items come and go, and sites stay."""
    random, hour = np.random.default_rng(0), start + np.arange(10 * hours) // 10
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2024-05-01") + pd.to_timedelta(hour, "h"),
            "item": hour // 3 + random.integers(4, size=len(hour)),
            "site": random.integers(3, size=len(hour)),
            "click": random.integers(2, size=len(hour)),
        }
    )


def load(table, base=None, valid=None, **keys):
    return load_dataset(DataConfig(**CONFIG | keys), base, table=table, valid=valid)


def hours_since_the_last_visible_row(rows):
    late = rows[len(rows) // 2 :]
    return set((late.times - (np.ceil(late.cutoffs / HOUR) - 1) * HOUR) // HOUR)


@pytest.mark.parametrize(
    ("keys", "hours"),
    [({}, range(1, 11)), ({"model_age": "3h"}, range(1, 4)), ({"valid": log(105, 4)}, range(6, 10))],
    ids=["held out", "stated", "after a gap"],
)
def test_training_rows_are_as_stale_as_validation_rows(keys, hours):
    assert hours_since_the_last_visible_row(load(log(), **keys).train) == set(hours)


def test_a_model_that_is_older_than_its_log_is_long_still_has_a_past_to_learn_from():
    rows = load(log(hours=31), valid=log(200, 4)).train
    assert (rows.times - rows.cutoffs).max() <= 10 * HOUR


def test_the_rows_of_a_request_share_a_cutoff_before_the_first_of_them():
    rows = load(log().assign(page=np.arange(1000) // 25), request="page", model_age=0).train
    np.testing.assert_array_equal(rows.cutoffs, rows.times[::25].repeat(25))


def test_a_refit_and_a_warm_start_keep_the_age():
    first = load(log())
    refitted = widened(first, DataConfig(**CONFIG), {"table": log()})
    continued = load(log(100, 40), BaseEncoder(first.encoder, "digest"))
    assert refitted.schema.model_age == continued.schema.model_age == (0, 10 * HOUR)
    for rows in (refitted.train, continued.train):
        assert hours_since_the_last_visible_row(rows) == set(range(1, 11))


@pytest.mark.parametrize("is_continued", [False, True])
def test_a_value_is_unseen_until_it_has_earned_its_id(is_continued):
    before, table = log(0, 100)[: 800 * is_continued], log(80, 50)
    base = BaseEncoder(load(log()).encoder, "digest") if is_continued else None
    dataset = load(table, base)
    rows, names = dataset.train, [field.name for field in dataset.schema.categorical]
    for name in ("item", "site"):
        values = table[name].to_numpy()[: len(rows)]
        seen = [
            ((values == value) & (rows.times < cutoff)).sum() + (before[name] == value).sum()
            for value, cutoff in zip(values, rows.cutoffs, strict=True)
        ]
        is_clear = np.array([(before[name] == value).sum() != 1 for value in values])  # one row left no count
        np.testing.assert_array_equal(
            rows.unseen[is_clear, names.index(name)], (np.array(seen) < 2)[is_clear]
        )


def test_models_learn_unknown_ids_only_in_the_columns_that_get_new_values():
    data = load(log()).training
    names = [field.name for field in data.schema.categorical]
    learnt = as_learnt(data, TrainConfig(), is_warm_start=False).train
    shares = [(rows.ids == UNKNOWN).mean(0) for rows in (learnt, data.valid)]
    assert shares[0][names.index("item")] == pytest.approx(shares[1][names.index("item")] / 2, abs=0.1)
    assert shares[0][names.index("item")] > 0.15 and shares[0][names.index("site")] == 0


def test_a_row_s_weight_halves_with_each_half_life():
    data = load(log(hours=50), valid=log(50, 5)).training
    weights = as_learnt(data, TrainConfig(half_life=0.5), is_warm_start=False).train.weights
    assert weights.mean() == pytest.approx(1)
    np.testing.assert_allclose(weights / weights[0], 2 ** (np.arange(500) // 10 / 24.5), rtol=1e-5)


def test_keys_that_need_a_split_by_time_are_refused_without_one():
    with pytest.raises(AutoCTRError, match=r"data\.model_age needs rows that are split by time"):
        load(log(), split="random", model_age="1h")
    with pytest.raises(AutoCTRError, match=r"train\.half_life needs rows that are split by time"):
        as_learnt(load(log(), split="random").training, TrainConfig(half_life=1), is_warm_start=False)


@pytest.mark.parametrize(("delay", "waited"), [("10m", HOUR), ("1h", HOUR), ("61m", 2 * HOUR), (0, 0)])
def test_the_delay_of_events_covers_the_rounding_of_times(delay, waited):
    assert load(log(), recency={"delay": delay}).encoder.plan.recency.delay == waited


def test_a_model_is_older_by_the_delay_of_its_labels():
    assert load(log(hours=105), label_delay="5h").schema.model_age == (0, 15 * HOUR)
