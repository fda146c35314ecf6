from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import autoctr
from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRWarning
from autoctr.learners.base import Fit
from autoctr.learners.calibration import NO_CHANGE, fit_calibrator
from autoctr.learners.fit import calibrated
from tests.logs import simulated_frame


def held_out(count, level, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(level, 1, count)
    clicks = (random.random(count) < expit(logits)).astype(np.uint8)
    return logits, SimpleNamespace(clicks=clicks, weights=None, groups=None)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_with_many_clicks_it_is_a_weighted_logistic_regression(unit):
    logits, rows = held_out(50_000, -1)
    wrong, weights = 2 * logits + 1, np.where(rows.clicks, 1.0, 3.0)
    rows.weights = unit * weights
    wanted, found = LogisticRegression(C=1e9, tol=1e-8), fit_calibrator(wrong, rows)
    wanted.fit(wrong[:, None], rows.clicks, weights)
    assert (found.slope, found.intercept) == pytest.approx(
        (wanted.coef_.item(), wanted.intercept_.item()), abs=0.005
    )


def test_few_clicks_leave_a_right_model_alone_and_still_mend_a_wrong_one():
    kept, unshrunk, mended = [], [], []
    for seed in range(9):
        logits, rows = held_out(600, -4, seed)
        plain = LogisticRegression(C=1e9).fit(logits[:, None], rows.clicks)
        unshrunk.append(np.abs(plain.decision_function(logits[:, None]) - logits).mean())
        kept.append(np.abs(fit_calibrator(logits, rows)(logits) - logits).mean())
        mended.append(expit(fit_calibrator(logits + 3, rows)(logits + 3)).sum() / rows.clicks.sum())
    assert np.median(kept) < np.median(unshrunk) / 4 and mended == pytest.approx([1] * 9, abs=0.1)


@pytest.mark.parametrize(("clicks", "level"), [(20, 0.1), (26, 426 / 4200), (80, 0.4)])
def test_the_level_is_the_pooled_rate_unless_the_validation_rows_clearly_differ(clicks, level):
    table, valid = (
        simulated_frame(rows).assign(click=np.arange(rows) < count)
        for rows, count in ((4000, 400), (200, clicks))
    )
    data = load_dataset(DataConfig(negative_rate=0.5), table=table, valid=valid).training
    model = SimpleNamespace(calibrator=NO_CHANGE)
    result = calibrated(Fit(model, build_config({"model": "lr"}), {}, np.full(200, logit(0.12))), data)
    assert expit(result.logits[0]) == pytest.approx(level, rel=0.02)


def test_scores_that_are_backwards_keep_their_order():
    logits, rows = held_out(2000, 0)
    assert 0 < fit_calibrator(-logits, rows).slope < 0.1


@pytest.mark.slow
def test_an_undertrained_model_is_calibrated_at_the_same_auc_and_stays_so_on_disk(tmp_path):
    frame, model = simulated_frame(6000), {"preset": "gbdt", "rounds": 3}
    plain, old = (
        autoctr.train({"model": model} | more, frame)
        for more in ({"train": {"calibrate": False}}, {"version": 1})
    )
    bundle = autoctr.train({"model": model}, frame, output=tmp_path)
    assert old.metrics == plain.metrics and bundle.metrics["test"]["auc"] == plain.metrics["test"]["auc"]
    assert bundle.metrics["test"]["logloss"] < plain.metrics["test"]["logloss"] - 0.1
    np.testing.assert_array_equal(autoctr.load(tmp_path).predict(frame), bundle.predict(frame))
    refitted = autoctr.train({"model": model}, frame, refit=True)
    fresh = simulated_frame(seed=1)
    assert refitted.evaluate(fresh).metrics["logloss"] < plain.evaluate(fresh).metrics["logloss"] - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("calibrate", [True, False])
def test_a_log_that_was_downsampled_gives_the_true_rate(calibrate):
    whole = simulated_frame(20_000)
    log = pd.concat([whole[whole.click == 1], whole[whole.click == 0].sample(frac=0.25, random_state=0)])
    config = {
        "model": "gbdt",
        "data": {"source_negative_rate": 0.25},
        "train": {"calibrate": calibrate, "stop_on": "logloss"},
    }
    bundle = autoctr.train(config, log)
    with pytest.raises(autoctr.AutoCTRError, match="a complete log's click rate"):
        bundle.evaluate(simulated_frame(seed=1))
    with pytest.raises(autoctr.AutoCTRError, match="a sample of these rows that favoured clicks"):
        bundle.evaluate(whole, reading={"source_negative_rate": 1})
    true = bundle.evaluate(whole, reading={"source_negative_rate": 1}, include_learnt=True).metrics
    assert bundle.predict(whole).mean() / whole.click.mean() == pytest.approx(true["predicted_over_observed"])
    assert true["predicted_over_observed"] == pytest.approx(1, abs=0.04)
    assert bundle.metrics["test"] == pytest.approx(true, abs=0.04)
    with pytest.warns(AutoCTRWarning, match="a share of 0.25"):
        assert bundle.evaluate(log, include_learnt=True).metrics == pytest.approx(true, abs=0.02)
