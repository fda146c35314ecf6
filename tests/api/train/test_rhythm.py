"""A log whose click rate falls every night is a steady one."""

import numpy as np
import pandas as pd
import pytest

import autoctr

TREES = {"model": {"kind": "gbdt", "rounds": 20, "learning_rate": 0.3}}


def days(first, count, rows=3000, night=0.08):
    random = np.random.default_rng(first)
    hours = 24 * (first + np.arange(count * rows) / rows)
    click = random.random(len(hours)) < np.where(hours % 24 < 19, 0.25, night)
    shown = pd.Timestamp("2024-05-01") + pd.to_timedelta((3600 * hours).astype(int), "s")
    return pd.DataFrame({"shown": shown, "site": random.choice(list("abc"), len(hours)), "click": click})


def test_nights_do_not_stop_updates_but_a_night_without_its_clicks_does(tmp_path):
    model = tmp_path / "model"
    autoctr.train(TREES, days(0, 2), output=model, refit=True)
    updated = autoctr.train(data=days(2, 1), start_from=model, output=model, refit=True)
    assert updated.predict(days(3, 1)).mean() == pytest.approx(days(3, 1).click.mean(), rel=0.1)
    with pytest.raises(autoctr.AutoCTRError, match="the rate of 'click' is"):
        autoctr.train(data=days(3, 1, night=0.01), start_from=model, output=model)


def test_a_few_validation_rows_at_night_are_not_raised_to_the_rate_of_the_day():
    night = days(4, 1).iloc[-600::20]
    night = night.assign(click=np.arange(len(night)) % 10 == 0)
    trained = autoctr.train(TREES, days(0, 4), valid=night, overrides={"model.patience": 20})
    assert trained.predict(days(5, 1)).mean() == pytest.approx(days(5, 1).click.mean(), rel=0.15)
