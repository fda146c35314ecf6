import time

import numpy as np
import pytest
from optuna.trial import TrialState

import autoctr
from autoctr.data.dataset import cached_dataset
from autoctr.errors import AutoCTRError
from autoctr.study import runner as trial_module
from autoctr.study.budget import Budget, parse_duration
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space

FRAME = simulated_frame()


def params(result):
    return [trial.params for trial in result.study.trials]


def test_one_seed_gives_the_same_trials_and_another_does_not(tmp_path):
    first, second, other = (
        autoctr.search(tiny_space(), FRAME, study=tmp_path / name, trials=3, seed=seed)
        for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert params(first) == params(second) != params(other)
    assert [entry.valid for entry in first.trials] == [entry.valid for entry in second.trials]


def test_a_rerun_resumes_with_new_configs_and_keeps_the_best_few(tmp_path):
    space = tiny_space(search={"baselines": ["lr"], "keep": 2, "finalists": 1, "ensemble": False})
    first = autoctr.search(space, FRAME, study=tmp_path, trials=3)
    second = autoctr.search(space, FRAME, study=tmp_path, trials=6)
    assert second.trials[:3] == first.trials and second.baselines == first.baselines
    assert len({str(drawn) for drawn in params(second)}) == len(second.study.trials) == 6
    best_two = sorted(second.trials, key=lambda entry: -entry.valid["auc"])[:2]
    kept = {path.name for path in (tmp_path / "trials").iterdir()}
    assert kept == {"baseline-lr", *(str(entry.trial) for entry in best_two)}
    folder = StudyFolder.open(tmp_path)
    assert folder.bundle(second.baselines[0]).metrics["valid"] == second.baselines[0].valid
    assert (folder.record.ending.stopped, folder.record.summary.best) == (second.stopped, second.best.metrics)
    assert len(cached_dataset(folder.record.fingerprint).valid) == len(folder.logits(second.winner))
    assert second.winner == best_two[0] and second.study.best_trial.number == second.winner.trial
    np.testing.assert_array_equal(autoctr.load(tmp_path / "best").predict(FRAME), second.best.predict(FRAME))


def test_test_rows_do_not_steer_the_search(tmp_path):
    train, valid, test = FRAME[:900], FRAME[900:1200], FRAME[1200:]
    plain, flipped = (
        autoctr.search(tiny_space(), train, valid=valid, test=rows, study=tmp_path / name, trials=3)
        for name, rows in [("a", test), ("b", test.assign(click=1 - test.click))]
    )
    assert [entry.valid for entry in plain.trials] == [entry.valid for entry in flipped.trials]
    assert plain.best.metrics["test"]["auc"] == pytest.approx(1 - flipped.best.metrics["test"]["auc"])


def test_presets_come_first_and_a_small_space_is_tried_once(tmp_path):
    space = {
        "model": {"preset": {"choice": ["fm", "fwfm"]}},
        "train": QUICK | {"batch_size": {"choice": [128, 256]}},
        "search": {"baselines": [], "start_from": ["fwfm"]},
    }
    result = autoctr.search(space, FRAME, study=tmp_path, trials=20)
    assert result.trials[0].name == "fwfm"
    trained = result.study.get_trials(states=[TrialState.COMPLETE])
    assert len(trained) == len({str(sorted(trial.params.items())) for trial in trained}) == 4
    assert "only 4 configs" in result.stopped
    assert len(autoctr.search(space, FRAME, study=tmp_path, trials=20).study.trials) == len(
        result.study.trials
    )


@pytest.mark.parametrize("pruner", ["percentile", "none"])
def test_slow_trials_are_pruned_on_a_grid_of_rows(tmp_path, pruner):
    train = QUICK | {
        "epochs": 5,
        "learning_rate": {"float": [1e-6, 0.05], "log": True},
        "batch_size": {"choice": [200, 300]},
    }
    space = tiny_space(train=train, search={"baselines": [], "pruner": pruner})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=14, seed=3)
    pruned = [entry for entry in result.trials if entry.outcome == "pruned"]
    assert bool(pruned) == (pruner == "percentile")
    assert all(entry.valid["auc"] < result.winner.valid["auc"] and entry.config for entry in pruned)
    for trial in result.study.trials:
        steps = list(trial.intermediate_values)
        assert steps and steps == [1200, 2400, 3600, 4800, 6000][: len(steps)]


def test_an_oversized_config_is_ruled_out_and_the_search_goes_on(tmp_path):
    huge = {"towers": {"implicit": {"block": "mlp", "width": 65_536, "depth": 60}}}
    space = tiny_space(model={"one_of": {"tiny": TINY_MODEL, "huge": huge}})
    result = autoctr.search(space, FRAME, study=tmp_path, trials=6)
    assert {entry.outcome for entry in result.trials} == {"finished", "ruled out"}
    assert all("GB" in entry.reason for entry in result.trials if entry.outcome == "ruled out")
    with pytest.raises(AutoCTRError, match=r"None of 20 trials gave a model.*GB"):
        autoctr.search(tiny_space(model=huge), FRAME, study=tmp_path / "hopeless", trials=40)


def test_a_trial_cut_short_by_time_is_kept_and_reproducible(tmp_path):
    result = autoctr.search(tiny_space(), FRAME, study=tmp_path, time=0.001)
    assert [entry.outcome for entry in result.trials] == ["cut short"]
    config = StudyFolder.open(tmp_path).config_of(None)[1]
    assert autoctr.train(config.to_document(), FRAME).metrics == result.best.metrics


def test_a_changed_space_or_log_is_refused_with_the_difference(tmp_path):
    def space(*sizes):
        return tiny_space(train=QUICK | {"batch_size": {"choice": list(sizes)}})

    autoctr.search(space(64, 128), FRAME, study=tmp_path, trials=1)
    with pytest.raises(AutoCTRError, match="batch_size: was one of 64, 128; now one of 64, 128, 256"):
        autoctr.search(space(64, 128, 256), FRAME, study=tmp_path, trials=2)
    with pytest.raises(AutoCTRError, match="data fingerprint"):
        autoctr.search(space(64, 128), FRAME[:-1], study=tmp_path, trials=2)
    assert len(StudyFolder.open(tmp_path).study.trials) == 1


def test_a_folder_of_other_files_is_not_made_a_study(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(AutoCTRError, match="not a study"):
        autoctr.search(tiny_space(), FRAME, study=tmp_path, trials=1)


def test_a_winner_no_better_than_the_click_rate_is_flagged(tmp_path):
    coin_flips = FRAME.assign(click=np.random.default_rng(5).integers(2, size=len(FRAME)))
    flagged = autoctr.search(tiny_space(), coin_flips, study=tmp_path / "a", trials=2).warnings
    assert "no better than the click rate" in flagged[0]
    assert not autoctr.search(tiny_space(), FRAME, study=tmp_path / "b", trials=4).warnings


def test_a_search_ends_with_a_report_but_does_not_depend_on_it(tmp_path, monkeypatch):
    result = autoctr.search(tiny_space(), FRAME, study=tmp_path / "a", trials=1)
    assert f"{result.winner.valid['auc']:.4f}" in result.report.read_text(encoding="utf-8")
    monkeypatch.setattr("autoctr.api.report.report_search", lambda *_: 1 / 0)
    with pytest.warns(autoctr.AutoCTRWarning, match=r"report was not written \(division"):
        result = autoctr.search(tiny_space(), FRAME, study=tmp_path / "b", trials=1)
    assert result.report is None
    assert autoctr.load(tmp_path / "b" / "best").metrics == result.best.metrics


def test_durations():
    assert [parse_duration(text) for text in ("90", "90s", "1.5M", "1h30m", "2 min", 5)] == [
        90,
        90,
        90,
        5400,
        120,
        5,
    ]
    for text in ("soon", "0", "-5m", "1h30", "5ms", ""):
        with pytest.raises(AutoCTRError, match="length of time"):
            parse_duration(text)


def test_a_suspected_leak_is_repeated_beside_the_final_score(tmp_path, capsys):
    leaking = FRAME.assign(purchase=FRAME.click * (FRAME.index % 3 == 0))
    with pytest.warns(autoctr.AutoCTRWarning) as caught:
        result = autoctr.search(tiny_space(), leaking, label="click", study=tmp_path, trials=1, verbose=True)
    assert "too good: 'purchase' may give the label away" in result.warnings[0]
    assert str(caught[-1].message) == result.warnings[0]
    assert "Next:" in capsys.readouterr().out


@pytest.mark.parametrize("configs", [1, 2])
def test_time_never_ends_a_search_that_has_no_model(configs, tmp_path, monkeypatch):
    """The clock jumps a minute whenever a trial begins."""
    skipped, fit = [0], trial_module.fit

    def slow_fit(*arguments):
        skipped[0] += 60
        return fit(*arguments)

    monkeypatch.setattr(trial_module, "fit", slow_fit)
    monkeypatch.setattr(
        Budget, "elapsed", property(lambda budget: time.perf_counter() - budget._started + skipped[0])
    )
    space = tiny_space(train=QUICK | {"batch_size": {"choice": [128, 256][:configs]}})
    for seconds in (20, 70):
        skipped[0] = 0
        result = autoctr.search(space, FRAME, study=tmp_path / str(seconds), time=seconds)
        assert result.winner.has_model and result.best.metrics["test"]["auc"] > 0.6
