"""Under a split by time, a refitted model predicts the click rate that the next day is likely to have."""

import numpy as np
import pandas as pd
import pytest

import autoctr

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
TREES = {"kind": "gbdt", "rounds": 12, "learning_rate": 0.4, "max_depth": 3}
DAY = 2000


def log_of(rates, columns):
    clicks = np.random.default_rng(1).random(len(rates)) < rates
    return pd.DataFrame(columns | {"day": np.arange(len(rates)) // DAY, "click": clicks.astype(int)})


def predicted_over_true(config, rates, columns):
    """On the last day, of a model that was refitted on the days before."""
    log = log_of(rates, columns)
    data = {"time": "day", "ignore": ["day"], "test_share": 0} | config.get("data", {})
    model = autoctr.train(config | {"data": data}, log[:-DAY], refit=True)
    return model.predict(log[-DAY:]) / rates[-DAY:].mean()


def on_days(config, daily_rates):
    site = np.arange(DAY * len(daily_rates)) % 4
    rates = np.repeat(daily_rates, DAY) * (0.7 + 0.2 * site)
    return predicted_over_true(config, rates, {"site": [f"s{one}" for one in site]}).mean()


@pytest.mark.parametrize(
    "config",
    [
        {"model": TREES},
        {"model": TREES, "train": {"half_life": 0.03}},  # which learns the move by itself
        {"model": TREES, "data": {"negative_rate": 0.5}},
        {"model": {"kind": "ensemble", "members": [{"model": TREES}, {"model": TREES | {"rounds": 2}}]}},
    ],
)
def test_a_steady_rate_that_has_moved_is_followed_once(config):
    assert on_days(config, [0.2] * 9 + [0.4] * 2) == pytest.approx(1, abs=0.07)


def test_a_day_as_low_as_others_were_is_not_taken_for_the_new_rate():
    rates = [0.36, 0.24, 0.3, 0.38, 0.25, 0.35, 0.24, 0.3, 0.37, 0.25, 0.3]
    assert on_days({"model": TREES}, rates) == pytest.approx(1, abs=0.07)


def news():
    """Each item is shown for two days, and is clicked far more on its first."""
    random, day = np.random.default_rng(0), np.arange(11 * DAY) // DAY
    is_new = random.random(len(day)) < 0.5
    item = 20 * (day + is_new) + random.integers(20, size=len(day))
    rates = np.where(is_new, 0.4, 0.1) * np.where(item % 2, 1.3, 0.7)
    return rates, {"item": [f"i{one}" for one in item]}, is_new[-DAY:]


def test_new_items_get_their_rate_beside_known_ones_that_have_gone_stale():
    rates, columns, is_new = news()
    found = predicted_over_true({"model": "lr", "train": {"optimizer": "adagrad"}}, rates, columns)
    assert found.mean() == pytest.approx(1, abs=0.1)
    assert found[is_new].mean() * rates[-DAY:].mean() == pytest.approx(0.4, rel=0.1)
