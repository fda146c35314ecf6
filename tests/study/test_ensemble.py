from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.space.settings import SearchConfig
from autoctr.study.ensemble import find_ensemble, select
from autoctr.study.evaluator import Evaluator
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, simulated_frame
from tests.metrics.rows import rows_of
from tests.study.fakes import entry

FRAME = simulated_frame()


def test_selection_takes_complements_and_leaves_noise():
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 2000))
    labels = random.random(2000) < expit(2 * (first + second))

    def chosen(is_allowed):
        return select([first, 3 * noise, second], lambda z: roc_auc_score(labels, z), 2, is_allowed)

    assert chosen(lambda members: True) == {0: 1, 2: 1}
    assert chosen(lambda members: 2 not in members) == {0: 1}


def test_a_blend_counts_the_order_within_requests():
    """Both models know how eager each request is. Only the second knows, and overrates, its best rows."""
    random = np.random.default_rng(0)
    eager, appeal = np.repeat(random.normal(size=2000), 5), random.normal(size=10_000)
    rows = rows_of(random.random(10_000) < expit(2 * eager + 0.3 * appeal))
    logits = [2 * eager + 0.3 * random.normal(size=10_000), 2 * eager + appeal]
    pool = [entry(trial=number) for number in range(2)]
    plain, ranking = (
        find_ensemble(pool, logits, Evaluator(replace(rows, requests=requests), "auc"), SearchConfig())
        for requests in (None, np.arange(10_000) // 5)
    )
    shares = [one.weights[one.members.index(pool[1])] for one in (plain, ranking)]
    assert plain.gain_within_requests is None and ranking.gain_within_requests > 0.03
    assert shares[0] < shares[1]


def test_a_leader_that_spoils_the_order_within_requests_is_left_out_of_the_blend():
    random = np.random.default_rng(0)
    eager, (first, second) = np.repeat(random.normal(size=2000), 5), random.normal(size=(2, 10_000))
    rows = rows_of(random.random(10_000) < expit(2 * eager + 0.3 * (first + second)))
    logits = [2 * eager - 0.05 * (first + second), *(2 * eager + 0.001 * own for own in (first, second))]
    pool, evaluator = (
        [entry(trial=n) for n in range(3)],
        Evaluator(replace(rows, requests=np.arange(10_000) // 5), "auc"),
    )
    assert {one.trial for one in find_ensemble(pool, logits, evaluator, SearchConfig()).members} == {1, 2}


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


@pytest.mark.slow
@pytest.mark.parametrize("finish", ["auto", "bag"])
def test_a_clearly_better_ensemble_becomes_best_and_its_config_repeats_it(finish, tmp_path):
    frame, space = two_signals()
    result = autoctr.search(space, frame, study=tmp_path, trials=2, overrides={"search.finish": finish})
    assert result.best.metrics["test"]["auc"] > result.single.metrics["test"]["auc"] + 0.03
    folder = StudyFolder.open(tmp_path)
    best = folder.best_model()
    assert best.finish == ("bag" if finish == "bag" else "refit") and best.members == result.ensemble.members
    again = autoctr.train(best.config, frame)
    np.testing.assert_allclose(
        autoctr.load(tmp_path / "best").predict(frame), again.predict(frame), atol=1e-6
    )
    assert again.metrics == {split: pytest.approx(scores) for split, scores in best.metrics.items()}
    assert again.parameter_count == best.parameters
    members = [autoctr.train(member.config, frame).predict(frame) for member in best.members]
    wanted = expit(best.blend_calibrator(np.average(logit(members), axis=0, weights=best.weights)))
    np.testing.assert_allclose(folder.best_before_finishing().predict(frame), wanted, atol=1e-6)


@pytest.mark.slow
def test_an_ensemble_of_presets_trains_as_the_weighted_mean_of_its_members():
    plain = {"calibrate": False}
    members = [
        {"model": "lr", "train": QUICK | plain},
        {"model": {"preset": "gbdt", "rounds": 5}, "train": plain},
    ]
    config = {"model": {"kind": "ensemble", "members": [members[0] | {"weight": 3}, members[1]]}}
    first, second = (logit(autoctr.train(member, FRAME).predict(FRAME)) for member in members)
    wanted = expit(0.75 * first + 0.25 * second)
    assert autoctr.train(config, FRAME).predict(FRAME) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "gain", "is_taken"),
    [
        ({}, 0.0011, True),
        ({}, 0.0009, False),
        ({"max_parameters": 15}, 0.003, None),
        ({"ensemble": False}, 0.003, None),
    ],
)
def test_a_blend_is_taken_only_if_wanted_within_limits_and_better_by_half_a_standard_error(
    settings, gain, is_taken, fake, monkeypatch
):
    def choose_both(logits, score, steps, is_allowed, first):
        return Counter([0, 1] if is_allowed({0, 1}) else [0])

    monkeypatch.setattr("autoctr.study.ensemble.select", choose_both)
    monkeypatch.setattr("autoctr.study.evaluator.paired_difference", lambda *_: (gain, 0.002))
    result = fake(2, **{"ensemble": True} | settings)
    assert (result.ensemble and result.ensemble.is_taken) == is_taken
    assert (result.best is not result.single) == bool(is_taken)


@pytest.mark.parametrize(("logloss_gain", "is_taken"), [(-0.001, True), (-0.003, False)])
def test_a_blend_that_clearly_worsens_logloss_is_not_taken(logloss_gain, is_taken, fake, monkeypatch):
    def difference(first, second, rows, metric):
        return logloss_gain if metric == "logloss" else 0.01, 0.002

    monkeypatch.setattr("autoctr.study.ensemble.select", lambda *_: Counter([0, 1]))
    monkeypatch.setattr("autoctr.study.evaluator.paired_difference", difference)
    assert len(fake(2, ensemble=True).selection.model.members) == 1 + is_taken


@pytest.mark.parametrize(("seconds", "members"), [(10_000, 2), (40, 1)])
def test_on_a_large_log_a_blend_needs_the_time_to_score_its_rows(seconds, members, fake, monkeypatch):
    def choose_both(logits, score, steps, is_allowed, first):
        return Counter([0, 1] if is_allowed({0, 1}) else [0])

    monkeypatch.setattr("autoctr.study.ensemble.select", choose_both)
    monkeypatch.setattr("autoctr.study.evaluator.paired_difference", lambda *_: (0.01, 0.002))
    monkeypatch.setattr("autoctr.study.evaluator.MOST_VALIDATION_ROWS", 50)
    monkeypatch.setattr("autoctr.study.stages.saving.seconds_to_score", lambda runs, rows: 30 * len(runs))
    assert len(fake(2, seconds, ensemble=True).selection.model.members) == members
