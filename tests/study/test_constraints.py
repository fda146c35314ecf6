import numpy as np
import pytest

import autoctr
from autoctr.errors import AutoCTRError
from tests.logs import TINY_MODEL, simulated_frame
from tests.study.fakes import FRAME, PLAIN, rate_of, rates


@pytest.mark.parametrize("knows_costs", [True, False])
@pytest.mark.parametrize(
    ("key", "cost", "reason"),
    [
        (
            "max_parameters",
            {"parameters": lambda config: round(100 * config.train.learning_rate)},
            "90 parameters",
        ),
        ("max_latency_ms", {"latency": lambda config: config.train.learning_rate / 10}, "90 ms"),
    ],
)
def test_a_model_over_a_limit_cannot_win_and_is_not_trained_if_that_is_known(
    key, cost, reason, knows_costs, fake
):
    vars(fake).update(cost, knows_costs=knows_costs)
    result = fake(2, **rates(0.9, 0.2), **{key: 50})
    assert [one.outcome for one in result.trials] == ["over limit", "finished"]
    assert result.trials[0].reason.startswith(f"{reason}, and search.{key} is 50")
    assert rate_of(result.winner) == 0.2 and len(fake.fits) == (1 if knows_costs else 2)


DIMS = TINY_MODEL | {"embedding": {"dim": {"choice": [2, 4, 8, 16, 32]}}}


def dim_of(run):
    return run.config["model"]["embedding"]["dim"]


def test_a_start_is_shrunk_no_further_than_the_limit_needs(fake):
    fake.parameters = lambda config: 10 * config.model.embedding.dim
    start = {"wide": {"model": TINY_MODEL | {"embedding": {"dim": 32}}}}
    (trial,) = fake(1, model=DIMS, start_from=[start], max_parameters=100).trials
    assert (dim_of(trial), len(fake.fits)) == (8, 1) and trial.name.endswith("shrunk")
    (trial,) = fake(1, model=DIMS, start_from=[start], max_parameters=320).trials
    assert (dim_of(trial), trial.name) == (32, "wide")


def test_without_a_model_a_draw_that_is_over_is_shrunk(fake):
    fake.parameters = lambda config: config.model.embedding.dim
    model = TINY_MODEL | {"embedding": {"dim": {"int": [1, 1000]}}}
    first, second = fake(2, model=model, sampler="random", max_parameters=3).trials
    assert first.outcome == "over limit" and second.has_model and len(fake.fits) == 1


def test_a_baseline_is_shrunk_or_else_not_trained(fake):
    fake.parameters = lambda config: 10 if config.model.embedding else 400 // config.model.features.min_count
    (lr,) = fake(1, baselines=["lr"], max_parameters=50).baselines
    assert (lr.parameters, lr.reason) == (25, "shrunk to fit the limits")
    fake.parameters, fake.fits = lambda config: 10 if config.model.embedding else 400, []
    (lr,) = fake(1, baselines=["lr"], max_parameters=50).baselines
    assert lr.outcome == "over limit" and len(fake.fits) == 1


def test_a_request_is_encoded_once_and_scored_by_every_fold(fake, monkeypatch):
    monkeypatch.setattr("autoctr.study.coordinator.measure_encoding", lambda *_: (3.0, 3.0))
    fake.latency = lambda config: 0.002
    best = fake(1, finish="bag", folds=2, max_request_ms=7).selection.model
    assert (best.finish, best.request_ms, best.members[0].request_ms) == ("bag", 7, 5)
    best = fake(1, finish="bag", folds=2, max_request_ms=6.9).selection.model
    assert (best.finish, best.request_ms) == ("refit", 5)
    with pytest.raises(AutoCTRError, match=r"5 ms a request, and search\.max_request_ms is 4"):
        fake(1, max_request_ms=4)
    with pytest.raises(AutoCTRError, match=r"request_candidates: was 200; now 50"):
        fake(1, resume=True, max_request_ms=4, request_candidates=50)


def test_a_key_that_needs_a_limit_is_refused_without_one(fake):
    with pytest.raises(AutoCTRError, match="max_request_ms"):
        fake(1, request_candidates=50)


@pytest.mark.slow
def test_the_default_space_keeps_to_its_limits_from_the_first_trial(tmp_path):
    random = np.random.default_rng(0)
    frame = simulated_frame(3000).assign(
        **{name: [f"v{n}" for n in random.integers(500, size=3000)] for name in ("shop", "page")}
    )
    limits = {"max_parameters": 20_000, "max_megabytes": 1, "max_request_ms": 10_000}
    quick = {"baselines": ["lr"], "seeds": 1}
    space = {
        "extends": "auto",
        "search": limits | quick,
        "model": {"one_of": {"trees": {"patience": 3}, "linear": {}, "shallow": {}, "deep": {}}},
    }
    result = autoctr.search(space, frame, study=tmp_path, trials=3, workers=1)
    assert all(run.has_model and run.parameters <= 20_000 for run in (*result.trials, *result.baselines))
    assert result.trials[0].name.endswith("shrunk")
    best = result.selection.model
    assert result.best.parameter_count == best.parameters <= 20_000
    on_disk = sum(path.stat().st_size for path in (tmp_path / "best").rglob("*") if path.is_file()) / 1e6
    assert on_disk <= best.megabytes < on_disk + 0.005 * len(best.members)
    assert best.request_ms > best.members[0].encoding_ms > 0


@pytest.mark.slow
def test_trees_that_outgrow_a_limit_get_fewer_rounds(tmp_path):
    config = {"model": {"kind": "gbdt", "rounds": 30, "max_depth": 2}, "train": {"stop_on": "logloss"}}
    limit = autoctr.train(config, FRAME).parameter_count // 2
    result = autoctr.search(
        config | {"search": PLAIN | {"max_parameters": limit}}, FRAME, study=tmp_path, trials=1
    )
    assert (
        limit / 2
        < autoctr.train(result.winner.config, FRAME).parameter_count
        == result.winner.parameters
        <= limit
    )


def frame_with_many_ids():
    return simulated_frame(3000).assign(
        shop=[f"v{n}" for n in np.random.default_rng(0).integers(500, size=3000)]
    )


@pytest.mark.slow
def test_trees_whose_statistics_alone_are_too_large_do_without_them(tmp_path):
    search = PLAIN | {"max_parameters": 300, "baselines": ["gbdt"]}
    space = {"model": {"kind": "gbdt", "rounds": 2, "max_depth": 2}, "search": search}
    (baseline,) = autoctr.search(space, frame_with_many_ids(), study=tmp_path, trials=1).baselines
    assert baseline.has_model and baseline.parameters <= 300 and not baseline.setting("model", "statistics")


@pytest.mark.slow
def test_a_start_that_fits_on_a_sample_is_measured_again_on_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.study.shrinking._MOST_ROWS", 100)
    trees = {"kind": "gbdt", "rounds": 2, "max_depth": 2}
    start = {"counted": {"model": trees | {"statistics": {"pairs": 0}}}}
    space = {
        "model": trees | {"statistics": {"one_of": {"absent": None, "present": {"pairs": 0}}}},
        "search": PLAIN | {"max_parameters": 600, "start_from": [start]},
    }
    (trial,) = autoctr.search(space, frame_with_many_ids(), study=tmp_path, trials=1).trials
    assert trial.has_model and trial.name.endswith("shrunk")


def test_nothing_is_trained_if_encoding_alone_is_too_slow(fake, monkeypatch):
    monkeypatch.setattr("autoctr.study.coordinator.measure_encoding", lambda *_: (3.0, 3.0))
    fake.knows_costs = False
    with pytest.raises(AutoCTRError, match="3 ms a request"):
        fake(1, max_request_ms=2)
    assert not fake.fits


def test_a_space_that_names_the_removed_distillation_still_runs(fake):
    with pytest.warns(autoctr.AutoCTRWarning, match=r"search\.distill is gone"):
        assert fake(1, ensemble=True, max_parameters=50, distill=False).winner.has_model
