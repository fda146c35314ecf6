import shutil

import numpy as np
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.cache import cache_folder
from autoctr.data.dataset import load_dataset
from tests.data.logs import kinds, save, with_label

ROWS = range(600)
COLUMNS = with_label(
    site=[f"s{n % 7}" for n in ROWS],
    price=[n % 50 + 0.5 for n in ROWS],
    tags=[f"a{n % 3}:0.5|b{n % 5}:2" for n in ROWS],
    seen=[f"2024-05-{1 + n // 24:02} {n % 24:02}:00:00" for n in ROWS],
    shape=[f"[0.{n % 7}, 1.5]" for n in ROWS],
    flat=["x"] * len(ROWS),
)


@pytest.fixture
def inferred(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))
    config = DataConfig(path=save(tmp_path, COLUMNS))
    dataset = load_dataset(config)
    return dataset, dataset.pinned(config).model_dump(mode="json", exclude_defaults=True)


def test_a_plan_gives_the_same_dataset_without_inference(inferred):
    dataset, stored = inferred
    assert stored["plan"]["columns"]["site"] == "categorical"
    shutil.rmtree(cache_folder())
    again = load_dataset(DataConfig(**stored))
    assert (again.fingerprint, again.encoder.plan) == (dataset.fingerprint, dataset.encoder.plan)
    np.testing.assert_array_equal(again.valid.ids, dataset.valid.ids)
    assert load_dataset(DataConfig(path=stored["path"])).summary == dataset.summary


def test_explicit_keys_beat_the_plan_which_beats_inference(inferred):
    _, stored = inferred
    stored["plan"] = {"columns": {"price": "categorical"}, "rows": {"split": "random"}}
    planned = load_dataset(DataConfig(**stored))
    assert (kinds(planned)["price"], kinds(planned)["tags"]) == ("categorical", "multi")
    assert planned.training.split_by == "row"
    explicit = load_dataset(DataConfig(**stored, columns={"price": "numeric"}, split="time"))
    assert (kinds(explicit)["price"], explicit.training.split_by) == ("numeric", "time")


def test_on_other_rows_only_the_readings_of_a_plan_stay(inferred, tmp_path):
    _, stored = inferred
    stored["plan"]["columns"]["price"] = "categorical"
    stored["plan"]["rows"] = {"split": "random"}
    path = save(tmp_path, COLUMNS | {"flat": [f"x{n % 3}" for n in ROWS]}, "other.csv")
    other = load_dataset(DataConfig(**stored | {"path": path}))
    assert (kinds(other)["price"], kinds(other)["flat"]) == ("categorical", "categorical")
    assert other.training.split_by == "time"


def test_a_plan_lets_no_leak_in_other_rows_through(inferred, tmp_path):
    _, stored = inferred
    path = save(tmp_path, COLUMNS | {"site": [f"s{click}" for click in COLUMNS["click"]]}, "other.csv")
    assert load_dataset(DataConfig(**stored | {"path": path})).plan.rows.leaks == ("site",)
