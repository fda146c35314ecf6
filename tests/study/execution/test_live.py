import optuna
import pytest

from autoctr.study.execution.live import LiveFolder
from autoctr.study.storage.trials import Discard, discard_reason
from tests.study.fakes import rates
from tests.study.processes import TRAIN


def test_a_frozen_process_loses_the_trial_lock_and_can_tell(tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.study.execution.live.GRACE_SECONDS", 0.05)
    live, waits = LiveFolder(tmp_path), []
    with live.trial_lock(list) as first_holds:
        assert first_holds()
        with live.trial_lock(lambda: waits.append("for the database")) as second_holds:
            assert waits == ["for the database"] and second_holds() and not first_holds()


def test_the_trial_lock_is_not_broken_while_trials_keep_starting(tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.study.execution.live.GRACE_SECONDS", 0.02)
    live, reads = LiveFolder(tmp_path), []

    def start_three_trials():
        reads.append(len(reads))
        (live.path / f"{min(reads[-1], 2)}.beat").touch()

    with live.trial_lock(list), live.trial_lock(start_three_trials):
        assert len(reads) == 4


def test_a_config_that_was_drawn_without_the_trial_lock_is_not_trained(fake, monkeypatch):
    ask = optuna.Study.ask

    def lose_the_lock_once(study):
        if not study.trials[1:]:
            (fake.path / "live" / "trials.lock").unlink()
        return ask(study)

    monkeypatch.setattr(optuna.Study, "ask", lose_the_lock_once)
    fake(2, **rates(0.1, 0.2))
    assert [config.train.learning_rate for config in fake.fits] == [0.1, 0.2]
    assert [discard_reason(one) for one in fake.folder.study.trials] == [Discard.WORKER_STOPPED, None, None]


@pytest.mark.slow
def test_three_searches_on_an_empty_folder_make_one_study_and_run_each_config_once(bench):
    rates = [round(0.01 + n / 1000, 3) for n in range(9)]
    starts = [
        {f"at {rate}": {"model": bench.model("wait"), "train": {"learning_rate": rate}}} for rate in rates
    ]
    bench.write_space(bench.model("wait"), TRAIN | {"epochs": 1}, start_from=starts)
    bench.close_gate()
    searches = [bench.search("--trials 12") for _ in range(3)]
    bench.hold(3)
    bench.release()
    winners = {line for one in searches for line in one.ends().splitlines() if line.startswith("Winner")}
    trials = bench.check_whole(12)
    assert len(winners) == 1 and len({trial.user_attrs["worker"] for trial in trials}) == 3
    assert [one.user_attrs["name"] for one in trials[:9]] == [f"at {rate}" for rate in rates]
    assert len(bench.trials()) == 12  # no draw had to be discarded as a repeat


@pytest.mark.slow
def test_a_worker_needs_a_running_search_on_this_machine(bench):
    assert "is not a study" in bench.run("worker study --wait 0.1s").ends(1)
    bench.close_gate()
    search = bench.search("--trials 1")
    bench.hold(1)
    spec = LiveFolder(bench.study).spec()
    LiveFolder(bench.study).publish(spec.model_copy(update={"host": "elsewhere"}))
    assert "SQLite on elsewhere" in bench.run("worker study").ends(1)
    bench.release()
    search.ends()
    assert "Stopped: the study has 1 trials" in bench.run("worker study --wait 0.1s").ends()
