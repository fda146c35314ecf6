"""Several workers on one machine."""

import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest
from optuna.trial import TrialState

import autoctr
from autoctr.config.train import TrainConfig
from autoctr.errors import AutoCTRError
from autoctr.study.budget import Budget
from autoctr.study.execution.live import LiveFolder
from autoctr.study.execution.local import default_workers, worker_environment
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.storage.trials import Discard
from tests.study.processes import TRAIN, mapped_files, until


def test_a_killed_worker_is_replaced_and_ctrl_c_ends_them_all(bench):
    bench.close_gate()
    search = bench.search("--trials 500 --workers 2 --seed 1")
    victim, other = bench.hold(2)
    cache = Path(os.environ["AUTOCTR_CACHE"])
    arrays = [{path for path in mapped_files(pid) if cache in path.parents} for pid in (victim, other)]
    assert arrays[0] and arrays[0] == arrays[1]
    os.kill(victim, signal.SIGKILL)
    search.says("will be tried again")
    bench.hold(3)
    bench.release()
    until(lambda: len(bench.finished()) >= 6)
    search.send(signal.SIGINT, to_group=True)  # as a terminal does
    assert "Winner" in search.ends(130)
    recorded = bench.check_whole(len(bench.finished()))
    (lost,) = (one for one in bench.trials() if one.user_attrs.get("reason") == Discard.LOST.value)
    assert lost.params in [one.params for one in recorded]
    assert recorded[0].number < 2 and recorded[0].user_attrs["worker"].endswith(f":{other}")


def test_no_worker_outlives_a_killed_search(bench):
    bench.close_gate()
    search = bench.search("--trials 4 --workers 2")
    bench.hold(2)
    family = psutil.Process(search.pid).children(recursive=True)
    search.send(signal.SIGKILL)
    search.ends(-signal.SIGKILL)
    assert len(family) >= 2
    until(lambda: all(map(has_ended, family)))
    bench.release()
    assert bench.search("--trials 4").ends().count("will be tried again") == 2
    assert [one.params for one in bench.check_whole(4)[:2]] == [one.params for one in bench.trials()[:2]]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_three_workers_with_one_seed_draw_different_configs_and_so_does_a_rerun(bench):
    for trials in (3, 6):
        bench.close_gate()
        commands = [bench.search(f"--trials {trials} --seed 1"), *(bench.run("worker study") for _ in "ab")]
        bench.hold(3)
        bench.release()
        for command in commands:
            command.ends()
    assert len(bench.check_whole(6)) == len(bench.trials())  # no draw had to be discarded as a repeat


def test_eight_searches_on_an_empty_folder_make_one_study(bench):
    bench.close_gate()
    searches = [bench.search("--trials 8") for _ in range(8)]
    bench.hold(8)
    bench.release()
    winners = {line for one in searches for line in one.ends().splitlines() if line.startswith("Winner")}
    assert len(winners) == 1
    assert len({trial.user_attrs["worker"] for trial in bench.check_whole(8)}) == 8


def test_forty_queued_configs_run_once_each_on_four_workers(bench):
    rates = [round(0.01 + n / 1000, 3) for n in range(40)]
    starts = [
        {f"at {rate}": {"model": bench.model("wait"), "train": {"learning_rate": rate}}} for rate in rates
    ]
    bench.write_space(bench.model("wait"), TRAIN | {"epochs": 1}, start_from=starts)
    bench.close_gate()
    commands = [bench.search("--trials 40"), *(bench.run("worker study") for _ in range(3))]
    bench.hold(4)
    bench.release()
    for command in commands:
        command.ends()
    runs = Counter((one.user_attrs["name"], *one.params.values(), one.state) for one in bench.trials())
    assert runs == {(f"at {rate}", rate, TrialState.COMPLETE): 1 for rate in rates}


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


def test_a_frozen_process_loses_its_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.study.execution.live.GRACE_SECONDS", 0.1)
    live, waits = LiveFolder(tmp_path), []
    with live.trial_lock(list), live.trial_lock(lambda: waits.append("for the database")):
        assert waits == ["for the database"]


def test_cores_and_cards_are_divided():
    shares = [worker_environment(place, 3, 8, ["4", "7"]) for place in range(3)]
    assert [share["OMP_NUM_THREADS"] for share in shares] == ["3", "3", "2"]
    assert [share["CUDA_VISIBLE_DEVICES"] for share in shares] == ["4", "7", "4"]
    assert set(worker_environment(3, 4, 2, []).values()) == {"1"}


@pytest.mark.parametrize(
    ("trials", "seconds", "train", "cards", "gigabytes", "wanted"),
    [
        (None, 3600, {}, 0, 100, 8),
        (500, None, {}, 0, 100, 8),
        (None, 120, {}, 0, 100, 1),
        (10, 3600, {}, 0, 100, 1),
        (None, 3600, {"threads": 4}, 0, 100, 2),
        (None, 3600, {}, 0, 10, 3),
        (None, 3600, {}, 2, 100, 2),
        (None, 3600, {"device": "cpu"}, 2, 100, 8),
    ],
)
def test_the_default_number_of_workers(trials, seconds, train, cards, gigabytes, wanted, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=gigabytes * 10**9)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr("autoctr.study.execution.local.thread_count", lambda: 8)
    monkeypatch.setattr("torch.cuda.device_count", lambda: cards)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert default_workers(Budget(trials, seconds), TrainConfig(**train)) == wanted


def test_workers_that_only_die_are_given_up():
    class Doomed(WorkerPool):
        size = 1

        def refill(self):
            return ["a broken library"]

        def close(self):
            pass

    pool = Doomed()
    for trials in range(20):
        pool.supervise(trials)
    with pytest.raises(AutoCTRError, match=r"died 6 times.*a broken library"):
        for _ in range(20):
            pool.supervise(19)


def test_no_workers_is_refused_before_the_data_is_read():
    with pytest.raises(AutoCTRError, match="--workers must be from 1"):
        autoctr.search(data="missing.csv", workers=0)
