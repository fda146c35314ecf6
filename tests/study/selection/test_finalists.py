"""What follows the trials: more rows, more seeds and the ensemble."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.learners.fit import fit
from autoctr.study.budget import Budget
from autoctr.study.selection.ensemble import select
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, simulated_frame, tiny_space

FRAME = simulated_frame()


def test_finalists_are_ranked_by_their_mean_over_seeds(tmp_path):
    result = autoctr.search(tiny_space(), FRAME, study=tmp_path, trials=5)
    best_three = sorted(result.trials, key=lambda entry: -entry.valid["auc"])[:3]
    means = {}
    for entry in best_three:
        runs = [autoctr.train(entry.config, FRAME, overrides={"train.seed": seed}) for seed in range(3)]
        means[entry.trial] = np.mean([run.metrics["valid"]["auc"] for run in runs])
    assert {one.run.trial: one.mean for one in result.finalists} == pytest.approx(means)
    assert result.winner.trial == max(means, key=means.get)
    assert StudyFolder.open(tmp_path).config_of(None)[0] == result.winner


def test_a_resumed_search_does_not_repeat_its_finals(tmp_path, monkeypatch):
    first = autoctr.search(tiny_space(), FRAME, study=tmp_path, trials=3)
    monkeypatch.setattr("autoctr.study.runner.fit", lambda *_: pytest.fail("trained again"))
    assert autoctr.search(tiny_space(), FRAME, study=tmp_path, trials=3).finalists == first.finalists


@pytest.mark.parametrize(("lead", "winner"), [(0.003, 1), (0.005, 11)])
def test_time_that_the_finals_leave_goes_to_trials_and_only_a_clear_lead_wins(
    lead, winner, tmp_path, monkeypatch
):
    fits = []  # each takes one second of a false clock, and is better than the last

    def improving_fit(config, data, _):
        fits.append(result := fit(config, data))
        result.valid["auc"] = 0.5 + len(fits) / 100
        return result

    monkeypatch.setattr("autoctr.study.runner.fit", improving_fit)
    monkeypatch.setattr(Budget, "elapsed", property(lambda _: len(fits)))
    monkeypatch.setattr("autoctr.study.schedule.seconds_to_reserve", lambda *_, **__: 10)
    monkeypatch.setattr("autoctr.study.selection.evaluator.paired_difference", lambda *_: (lead, 0.002))
    space = tiny_space(search={"baselines": [], "finalists": 1, "keep": 1, "ensemble": False})
    result = autoctr.search(space, FRAME, study=tmp_path, time=12)
    assert (len(fits), result.winner.trial) == (12, winner)
    assert result.best.metrics["valid"] == result.winner.valid
    assert StudyFolder.open(tmp_path).config_of(None)[0] == result.winner


def test_trials_see_a_sample_and_the_winner_all_rows(tmp_path):
    space = tiny_space(search={"baselines": [], "trial_rows": 120, "seeds": 1})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=4)
    assert {next(iter(trial.intermediate_values)) for trial in result.study.trials} == {120}
    reruns = StudyFolder.open(tmp_path).record.reruns.values()
    assert sorted(run.rerun for run in reruns) == ["1,200 rows"] * 2 + ["480 rows"] * 3
    assert result.single.config.train.sample_rows is None
    assert autoctr.train(result.winner.config, FRAME).metrics == result.single.metrics


def test_selection_takes_complements_and_leaves_noise():
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 2000))
    labels = random.random(2000) < expit(2 * (first + second))

    def chosen(is_allowed):
        return select([first, 3 * noise, second], lambda z: roc_auc_score(labels, z), 2, is_allowed)

    assert chosen(lambda members: True) == {0: 1, 2: 1}
    assert chosen(lambda members: 2 not in members) == {0: 1}


def two_signals():
    """Stumps miss the pair, and a network that sees only two buckets misses the wave."""
    random = np.random.default_rng(0)
    a, b, x = random.integers(4, size=6000), random.integers(4, size=6000), random.random(6000)
    click = random.random(6000) < expit(1.2 * ((a + b) % 2 * 2 - 1) + 1.7 * np.sin(8 * np.pi * x))
    frame = pd.DataFrame({"a": [f"a{n}" for n in a], "b": [f"b{n}" for n in b], "x": x, "click": click})
    families = {
        "pairs": {"preset": "fm", "features": {"numeric": "quantile_buckets", "bins": 2}},
        "stumps": {"kind": "gbdt", "max_depth": 1, "rounds": 100, "learning_rate": 0.5},
    }
    return frame, {"model": {"one_of": families}, "train": QUICK, "search": {"baselines": [], "seeds": 1}}


def test_a_clearly_better_ensemble_becomes_best_as_one_bundle(tmp_path):
    frame, space = two_signals()
    result = autoctr.search(space, frame, study=tmp_path, trials=2)
    assert result.best.metrics["test"]["auc"] > result.single.metrics["test"]["auc"] + 0.03
    members = [autoctr.train(member.config, frame).predict(frame) for member in result.ensemble.members]
    wanted = expit(np.average(logit(members), axis=0, weights=result.ensemble.weights))
    np.testing.assert_allclose(autoctr.load(tmp_path / "best").predict(frame), wanted, atol=1e-6)
    again = autoctr.train(tmp_path / "best" / "config.yaml", frame)
    assert again.metrics["valid"] == pytest.approx(result.best.metrics["valid"])
    assert StudyFolder.open(tmp_path).config_of(None)[1] == result.single.config


def test_no_ensemble_when_it_is_off_or_over_a_limit(tmp_path):
    frame, space = two_signals()
    off = autoctr.search(space, frame, study=tmp_path / "a", trials=2, overrides={"search.ensemble": False})
    assert off.ensemble is None and autoctr.load(tmp_path / "a" / "best").config == off.single.config
    limit = {"search.max_parameters": max(entry.parameters for entry in off.trials)}
    limited = autoctr.search(space, frame, study=tmp_path / "b", trials=2, overrides=limit)
    assert all(entry.has_model for entry in limited.trials) and limited.best is limited.single


def test_an_unclear_gain_is_not_taken(tmp_path, monkeypatch):
    frame, space = two_signals()
    monkeypatch.setattr("autoctr.study.selection.evaluator.paired_difference", lambda *_: (0.001, 0.002))
    result = autoctr.search(space, frame, study=tmp_path, trials=2)
    assert not result.ensemble.is_taken and result.best is result.single


def test_an_ensemble_of_presets_trains_as_the_weighted_mean_of_its_members():
    members = [{"model": "lr", "train": QUICK}, {"model": {"preset": "gbdt", "rounds": 5}}]
    config = {"model": {"kind": "ensemble", "members": [members[0] | {"weight": 3}, members[1]]}}
    first, second = (logit(autoctr.train(member, FRAME).predict(FRAME)) for member in members)
    wanted = expit(0.75 * first + 0.25 * second)
    assert autoctr.train(config, FRAME).predict(FRAME) == pytest.approx(wanted, abs=1e-5)
