"""Kills, signals, failing trials and a full disk, with real processes."""

import re
import resource
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from optuna.trial import TrialState

from autoctr.study.storage.trials import Discard
from tests.study.processes import TRAIN, until

pytestmark = pytest.mark.slow
KILLED = -signal.SIGKILL


def outcomes(bench):
    return [trial.user_attrs.get("outcome") or trial.user_attrs["reason"] for trial in bench.trials()]


def test_a_kill_at_each_delicate_step_loses_no_finished_trial(bench):
    steps = [
        ("autoctr.study.storage.folder.replacing", 1),  # the database is there, and study.json not yet
        ("optuna.Study.ask", 2),
        ("autoctr.bundle.bundle.write_manifest", 1),  # in the middle of saving a model
        ("autoctr.study.execution.live.LiveFolder.save_result", 2),  # the model is saved, and its score not
        ("optuna.Study.tell", 3),  # the score is half recorded
        ("autoctr.study.stages.saving.quality_warnings", 1),
    ]
    bench.write_space(bench.model("nothing"), keep=20)
    finished = {}
    for step in steps:
        bench.search("--trials 6", dies_at=step).ends(KILLED)
        assert bench.finished().items() >= finished.items()
        finished = bench.finished()
    bench.search("--trials 6").ends()
    recorded = bench.check_whole(6)
    lost = bench.trials(TrialState.FAIL)
    assert [trial.user_attrs["reason"] for trial in lost] == [
        Discard.LOST.value
    ] * 2  # the half-recorded one is not
    assert all(trial.params in [one.params for one in recorded] for trial in lost)
    assert {path.name for path in (bench.study / "trials").iterdir()} == {str(n) for n in bench.finished()}


def test_a_config_that_kills_its_process_is_retried_once(bench):
    bench.write_grid("die", "nothing")
    for _ in range(2):
        bench.search("--trials 2").ends(KILLED)
    assert "killed twice" in bench.search("--trials 2").ends()
    assert outcomes(bench) == [Discard.LOST.value, "failed", "finished"]


def test_sigterm_leaves_a_usable_best_and_stops_the_workers(bench):
    search = bench.search("--trials 500", reports=True)
    worker = bench.run("worker study")
    worker.says("finished")
    bench.hold(2)
    search.send(signal.SIGTERM)
    search.send(signal.SIGTERM)  # as `timeout` does
    assert "Winner" in search.ends(143) and "Stopped: terminated" in worker.ends()
    assert outcomes(bench).count("terminated") == 2 and (bench.study / "report.html").is_file()
    bench.check_whole(len(bench.finished()))
    assert "1,000 probabilities" in bench.run("predict study/best log.csv -o scores.csv").ends()


def test_a_stopped_worker_hands_its_trial_back_and_an_orphaned_one_leaves(bench):
    bench.close_gate()
    search = bench.search("--trials 3")
    leaving, orphan = bench.run("worker study"), bench.run("worker study")
    bench.hold(3)
    leaving.send(signal.SIGTERM)
    leaving.ends(143)
    search.send(signal.SIGKILL)
    assert "was killed" in orphan.ends(1)
    bench.release()
    bench.search("--trials 3").ends()
    assert sorted(outcomes(bench)[:3]) == sorted(
        [Discard.LOST.value, Discard.WORKER_STOPPED.value, Discard.WORKER_STOPPED.value]
    )
    assert [one.params for one in bench.check_whole(3)] == [one.params for one in bench.trials()[:3]]


def test_a_suspended_worker_drops_its_trial_and_takes_the_next(bench):
    bench.close_gate()
    search = bench.search("--trials 2", constants={"autoctr.study.execution.live.GRACE_SECONDS": 3})
    worker = bench.run("worker study")
    bench.hold(2)
    worker.send(signal.SIGSTOP)
    (own,) = (one for one in bench.trials() if one.user_attrs["worker"].endswith(f":{worker.pid}"))
    until(lambda: not (bench.study / "live" / f"{own.number}.beat").exists())
    worker.send(signal.SIGCONT)
    until(lambda: len(bench.trials()) == 3 and "config" in bench.trials()[2].user_attrs)
    bench.release()
    search.ends(), worker.ends()
    retry = bench.check_whole(2)[-1]
    assert outcomes(bench)[own.number] == Discard.LOST.value
    assert (retry.params, retry.user_attrs["worker"]) == (own.params, own.user_attrs["worker"])


def test_a_kill_while_bagging_loses_only_the_running_fit(bench):
    bench.write_space(bench.model("nothing"), finish="bag", folds=3)
    dies_at = ("autoctr.study.finishing.tasks.store_fit", 3)
    bench.search("--trials 1", dies_at=dies_at).ends(KILLED)
    stored = {path: path.stat().st_ino for path in (bench.study / "finishing").iterdir()}
    assert "bagged over 3 folds" in bench.search("--trials 1").ends()
    assert len(stored) == 2 and all(path.stat().st_ino == inode for path, inode in stored.items())
    bench.check_whole(1)


def test_failing_trials_are_recorded_and_their_memory_comes_back(bench):
    bench.write_grid("diverge", "raise", "hoard", "wait")
    bench.close_gate()
    search = bench.search("--trials 4")
    bench.hold(1)
    status = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path(f"/proc/{search.pid}/status").read_text()))
    assert int(status["VmHWM"]) - int(status["VmRSS"]) > 300_000  # kB
    bench.release()
    output = search.ends()
    assert outcomes(bench) == ["diverged", "failed", "ruled out", "finished"]
    assert "IndexError: a slip in the block (trouble.py, line" in output and "ran out of memory" in output


def test_time_ends_a_step_that_would_take_an_hour(bench):
    bench.write_grid("nothing", "hang")
    bench.search("--trials 1").ends()  # apart, so that the first trial need not beat the clock
    assert "Winner" in bench.search("--time 5s").ends()
    assert outcomes(bench)[:2] == ["finished", Discard.OUT_OF_TIME.value]


def test_time_ends_a_first_trial_that_hangs(bench):
    bench.write_grid("hang")
    search = bench.search("--time 0.1s", constants={"autoctr.study.execution.supervisor.OVERTIME": 0})
    assert "no trial has reached its first validation" in search.ends(1)


@pytest.mark.parametrize(("room", "message"), [(1000, "Cannot use"), (5_000_000, "Cannot write to")])
def test_a_full_disk_loses_nothing_and_says_so(room, message, bench):
    """A limit on the size of files fails the database's next write, or only that of a large model."""
    model = bench.model("wait")
    model["towers"]["large"] = {"block": "mlp", "width": 1200, "depth": 2}
    bench.write_space(model, TRAIN | {"epochs": 1})
    bench.search("--trials 1").ends()
    before = bench.finished()
    bench.close_gate()
    search = bench.search("--trials 2")
    bench.hold(1)
    psutil.Process(search.pid).rlimit(resource.RLIMIT_FSIZE, (room, room))
    bench.release()
    assert re.search(f"Error: {message} study.*disk. Every finished trial is kept", search.ends(1))
    assert bench.finished() == before and [path.name for path in bench.study.glob("trials/*")] == ["0"]
    bench.search("--trials 2").ends()
    assert bench.check_whole(2)[1].params == bench.trials()[1].params


def test_a_reader_does_not_hold_up_the_search(bench):
    bench.close_gate()
    search = bench.search("--trials 3")
    bench.hold(1)
    with closing(sqlite3.connect(bench.study / "study.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM trials").fetchone() == (1,)
        bench.release()
        assert "Waiting" not in search.ends()
        assert reader.execute("SELECT count(*) FROM trials").fetchone() == (1,)  # it was open throughout
    bench.check_whole(3)
