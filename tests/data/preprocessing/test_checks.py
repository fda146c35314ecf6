import re

import numpy as np
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import load, sample_columns, save, warnings


def test_leaks_are_named_and_honest_columns_are_not(tmp_path):
    rng = np.random.default_rng(0)
    click = rng.random(4000) < 0.3
    leaks = {
        "copy": np.where(click, "opened", "shown"),
        "dwell": click * rng.lognormal(size=4000),
        "clicked_at": np.where(click, "2024-01-01 10:00", ""),
        "paid": np.where(click, rng.random(4000).astype(str), ""),
        "bought": (click & (rng.random(4000) < 0.1)).astype(int),
    }
    honest = {"strong": click + rng.normal(size=4000), "rare": [f"r{n}" for n in rng.integers(0, 1500, 4000)]}
    found = warnings(load(tmp_path, {**leaks, **honest, "click": click}))
    assert set(re.findall(r"'(\w+)' may give the label away", found)) == set(leaks)
    assert "too few" not in found


def test_too_few_clicks_are_reported(tmp_path):
    columns = {"x": [f"v{n % 7}" for n in range(2000)], "click": [int(n % 100 == 0) for n in range(2000)]}
    assert "only 2 clicks, too few to rank models" in warnings(load(tmp_path, columns))


@pytest.mark.parametrize("outcome", [lambda random: 1, lambda random: round(random.lognormal(3), 2)])
def test_a_rare_later_outcome_is_a_suspected_leak(outcome, tmp_path):
    random = np.random.default_rng(0)
    clicks = (random.random(6000) < 0.3).astype(int)
    later = [outcome(random) if click and random.random() < 0.02 else 0 for click in clicks]
    dataset = load(tmp_path, {"later": later, "rare": random.random(6000) < 0.01, "click": clicks})
    assert [leak.split("'")[1] for leak in dataset.summary.leaks] == ["later"]


def test_files_that_share_rows_are_warned_of(tmp_path):
    columns = sample_columns(600)

    def part(name, start, end):
        return save(tmp_path, {key: cells[start:end] for key, cells in columns.items()}, name)

    def leaks(**held_out):
        return " ".join(load_dataset(DataConfig(path=part("a.csv", 0, 400), **held_out)).summary.leaks)

    assert not leaks(valid=part("b.csv", 400, 500), test=part("c.csv", 500, 600))
    assert "50% of the test rows are also train rows" in leaks(test=part("d.csv", 350, 450))
    assert "100% of the test rows are also valid rows" in leaks(
        valid=part("b.csv", 400, 500), test=part("b.csv", 400, 500)
    )
