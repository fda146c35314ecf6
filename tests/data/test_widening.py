import numpy as np
import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.widening import widened_in_place
from autoctr.learners.refit import widened


def log(rows, seed, items="abcdef"):
    random = np.random.default_rng(seed)
    columns = {"item": random.choice(list(items), rows), "price": random.random(rows)}
    return pd.DataFrame(columns | {"click": random.integers(2, size=rows)})


@pytest.fixture
def is_large(monkeypatch):
    return lambda: monkeypatch.setattr("autoctr.data.widening.LARGE_LOG", 100)


def test_it_has_the_rows_and_the_record_that_encoding_anew_gives(is_large):
    tables = {"table": log(400, 0), "valid": log(100, 1), "test": log(100, 2)}
    dataset = load_dataset(DataConfig(), **tables)
    assert widened_in_place(dataset) is None
    anew = widened(dataset, DataConfig(), tables)
    is_large()
    wider = widened(dataset, DataConfig(), {})  # without the log
    for part in ("train", "valid", "test"):
        np.testing.assert_array_equal(getattr(wider, part).values, getattr(anew, part).values)
        np.testing.assert_array_equal(getattr(wider, part).clicks, getattr(anew, part).clicks)
    assert (wider.summary.rows, wider.summary.positives) == (anew.summary.rows, anew.summary.positives)
    np.testing.assert_equal(*(vars(one.encoder.learnt.sketches[0]) for one in (wider, anew)))


@pytest.mark.parametrize(("items", "keys"), [("abcdez", {}), ("abcdef", {"negative_rate": 0.5})])
def test_new_items_and_downsampling_need_the_log_again(items, keys, is_large):
    is_large()
    dataset = load_dataset(DataConfig(**keys), table=log(400, 0), valid=log(100, 1, items))
    assert widened_in_place(dataset) is None
