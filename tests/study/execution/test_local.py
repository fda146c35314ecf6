"""Several workers on one machine."""

import os
import signal
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import autoctr
from autoctr.config.train import TrainConfig
from autoctr.errors import AutoCTRError
from autoctr.study.budget import Budget
from autoctr.study.execution.joining import WorkerSpec
from autoctr.study.execution.local import LocalPool, default_workers, worker_environment
from autoctr.study.storage.trials import Discard
from tests.study.processes import mapped_files, until


@pytest.mark.slow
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


@pytest.mark.slow
def test_map_uses_every_worker_and_survives_their_deaths(tmp_path, monkeypatch):
    (tmp_path / "live").mkdir()
    pool, here = LocalPool(2, WorkerSpec(tmp_path)), os.getpid()

    def meet():
        (tmp_path / f"{os.getpid()}.pid").touch()
        while len(list(tmp_path.glob("*.pid"))) < 2:
            time.sleep(0.01)
        return os.getpid()

    with closing(pool):
        monkeypatch.setattr("autoctr.study.execution.local._SECONDS_TO_RETURN", 200)
        assert len(set(pool.map([meet, meet], Budget(None, 200))) - {here}) == 2
        monkeypatch.setattr("autoctr.study.execution.local._SECONDS_TO_RETURN", 0.5)
        fatal = [lambda n=n: n if os.getpid() == here else os._exit(1) for n in range(3)]
        assert sorted(pool.map(fatal, Budget(None, 200))) == [0, 1, 2]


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
        (None, 120, {}, 0, 100, 8),
        (None, 120, {}, 2, 100, 1),
        (None, 20, {}, 0, 100, 1),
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
    monkeypatch.setattr("torch.cuda.device_count", lambda: cards or 1)  # it counts an unusable card too
    monkeypatch.setattr("torch.cuda.is_available", lambda: cards > 0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert default_workers(Budget(trials, seconds), TrainConfig(**train)) == wanted


@pytest.mark.slow
def test_no_workers_is_refused_before_the_data_is_read():
    with pytest.raises(AutoCTRError, match="--workers must be from 1"):
        autoctr.search(data="missing.csv", workers=0)
