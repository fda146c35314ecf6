"""The `search` section: metrics, limits, samplers and pruners, and how the budget is shared."""

import signal
from collections import Counter

import numpy as np
import optuna
import pytest

import autoctr
from autoctr.config.config import build_config
from autoctr.errors import AutoCTRError
from autoctr.signals import Interrupts
from autoctr.space.nodes import OneOf
from autoctr.space.settings import SearchConfig
from autoctr.study.pruner import make_pruner
from autoctr.study.sampling.families import next_family
from autoctr.study.sampling.starts import sized
from autoctr.study.storage.records import Entry
from autoctr.study.subsampling import trial_rows
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space

FRAME = simulated_frame().assign(user=lambda frame: [f"u{n % 20}" for n in frame.index])
PLAIN = {"baselines": [], "seeds": 1, "ensemble": False}
WIDE = {"towers": {"implicit": {"block": "mlp", "width": 2048, "depth": 3}}}


@pytest.mark.parametrize(("metric", "pick"), [("logloss", min), ("group_auc", max)])
def test_the_metric_chooses_the_winner_and_each_trials_best_epoch(metric, pick, tmp_path):
    space = tiny_space(search=PLAIN | {"metric": metric}, data={"group": "user"})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=4)
    assert result.winner == pick(result.trials, key=lambda entry: entry.valid[metric])
    assert result.study.best_trial.number == result.winner.trial
    for trial, entry in zip(result.study.trials, result.trials, strict=True):
        assert trial.value == entry.valid[metric] == pick(trial.intermediate_values.values())


def test_group_auc_needs_groups(tmp_path):
    with pytest.raises(AutoCTRError, match=r"needs data\.group"):
        autoctr.search(tiny_space(search={"metric": "group_auc"}), FRAME, study=tmp_path, trials=1)


@pytest.mark.parametrize(("key", "limit"), [("max_parameters", 5000), ("max_latency_ms", 5000)])
def test_a_model_over_a_limit_is_not_trained_and_cannot_win(key, limit, tmp_path, monkeypatch):
    for module in ("constraints", "runner"):  # a clock that does not depend on the machine
        monkeypatch.setattr(f"autoctr.study.{module}.latency_ms", lambda model, *_: model.parameter_count)
    space = tiny_space(model={"one_of": {"wide": WIDE, "tiny": TINY_MODEL}}, search=PLAIN | {key: limit})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=4)
    assert {(one.family, one.outcome) for one in result.trials} == {
        ("wide", "over limit"),
        ("tiny", "finished"),
    }
    assert all(key in one.reason and not one.valid for one in result.trials if one.family == "wide")
    assert result.best.parameter_count <= limit


def test_trees_over_a_limit_cannot_win(tmp_path):
    model = {
        "one_of": {"trees": {"kind": "gbdt", "min_child_weight": 0, "l2": 0}, "linear": {"preset": "lr"}}
    }
    space = tiny_space(model=model, train={}, search=PLAIN | {"max_parameters": 60})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=2)
    assert [one.outcome for one in result.trials] == ["over limit", "finished"]
    assert result.winner.family == "linear"


def test_a_grid_is_walked_in_order_and_needs_steps(tmp_path):
    train = QUICK | {
        "learning_rate": {"choice": [0.01, 0.02]},
        "batch_size": {"int": [100, 200], "step": 100},
    }
    search = PLAIN | {"sampler": "grid"}
    result = autoctr.search(tiny_space(train=train, search=search), FRAME, study=tmp_path, trials=9)
    tried = [
        (one.config["train"]["batch_size"], one.config["train"]["learning_rate"]) for one in result.trials
    ]
    assert tried == [(100, 0.01), (100, 0.02), (200, 0.01), (200, 0.02)]
    with pytest.raises(AutoCTRError, match="no range without a step"):
        autoctr.search(tiny_space(search=search), FRAME, study=tmp_path / "other", trials=1)


def test_random_sampling_ignores_scores_and_tpe_does_not(tmp_path):
    def last_draw(sampler, valid, name):
        space = tiny_space(train={"epochs": 1, "learning_rate": {"float": [1e-4, 0.1], "log": True}})
        space["search"] = PLAIN | {"sampler": sampler}
        result = autoctr.search(space, FRAME[:1000], valid=valid, study=tmp_path / sampler / name, trials=11)
        return result.study.trials[-1].params

    valid = FRAME[1000:]
    flipped = valid.assign(click=1 - valid.click)  # the best trial becomes the worst
    assert last_draw("random", valid, "a") == last_draw("random", flipped, "b")
    assert last_draw("tpe", valid, "a") != last_draw("tpe", flipped, "b")


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("pruner", ["percentile", "median", "halving", "hyperband", "none"])
def test_each_pruner_drops_a_hopeless_trial_and_keeps_a_leader(pruner, direction):
    study = optuna.create_study(
        study_name="fixed", direction=direction, pruner=make_pruner(SearchConfig(pruner=pruner), 100)
    )

    def survives(level, *, may_prune=True):
        trial, value = study.ask(), level if direction == "maximize" else -level
        for rows in range(100, 3100, 100):
            trial.report(value, rows)
            if trial.should_prune() and may_prune:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return False
        study.tell(trial, value)
        return True

    for level in np.random.default_rng(0).uniform(0.6, 0.8, 20):
        survives(level, may_prune=False)
    assert survives(0.9)
    assert survives(0.5) == (pruner == "none")


@pytest.mark.parametrize(("by_time", "wanted"), [(False, [16, 8, 4]), (True, [7, 14, 7])])
def test_the_leading_family_gets_half_of_the_budget(by_time, wanted):
    aucs, seconds = {"a": 0.8, "b": 0.7, "c": 0.6}, {"a": 4, "b": 1, "c": 1}
    families, trials = OneOf("model", ("c", "b", "a"), dict.fromkeys(aucs)), []
    for _ in range(28):
        name = next_family(families, trials, "auc", by_time=by_time)
        trials.append(
            Entry(name="", family=name, outcome="finished", valid={"auc": aucs[name]}, seconds=seconds[name])
        )
    counts = Counter(entry.family for entry in trials)
    assert [counts[name] for name in "abc"] == pytest.approx(wanted, abs=1)


def test_a_family_that_is_pruned_at_once_does_not_get_most_turns():
    families, trials = OneOf("model", ("good", "poor"), dict.fromkeys(["good", "poor"])), []
    for _ in range(40):
        name = next_family(families, trials, "auc", by_time=True)
        outcome, seconds = ("finished", 4) if name == "good" else ("pruned", 0.1)
        trials.append(Entry(name="", family=name, outcome=outcome, valid={"auc": 0.7}, seconds=seconds))
    assert sum(entry.family == "poor" for entry in trials) <= 21


def test_first_trials_and_samples_are_sized_to_the_data():
    config = build_config({"model": {"preset": "fm", "statistics": {"pairs": 100}}})
    small, large = sized(config, 10_000), sized(config, 1_000_000)
    assert small.train.batch_size < large.train.batch_size
    assert large.model.statistics.pairs < small.model.statistics.pairs == 100
    assert trial_rows(SearchConfig(), 200_000, 120) is None
    assert trial_rows(SearchConfig(), 10**7, 120) < trial_rows(SearchConfig(), 10**7, 7200) < 10**7 / 2
    assert trial_rows(SearchConfig(trial_rows="all"), 10**7, 120) is None


def test_a_swallowed_ctrl_c_is_raised_again():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Interrupts() as interrupts:
            interrupts.raise_again()
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            with pytest.raises(KeyboardInterrupt):
                interrupts.raise_again()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
