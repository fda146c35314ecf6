import gc
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.cache import make_room
from autoctr.data.dataset import cached_dataset, dataset_folder, load_dataset
from autoctr.errors import AutoCTRError
from autoctr.features.storage import cached_array
from tests.data.logs import save
from tests.logs import simulated_frame, tiny_space


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(tmp_path):
    def load(name):
        log = save(tmp_path, {"site": [f"{name}{n % 3}" for n in range(12)], "click": [0, 1] * 6}, name)
        return load_dataset(DataConfig(path=log, valid=log, find_copies=False))

    return load


def kept(*fingerprints):
    return [dataset_folder(one).is_dir() for one in fingerprints]


def test_the_least_recently_used_go_first_and_statistics_count(load, cache, monkeypatch):
    def with_a_megabyte(name):
        dataset = load(name)
        cached_array(dataset.training, "statistics", lambda: np.zeros(10**6, np.uint8))
        return dataset.fingerprint

    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", "2.5MB")
    own = save(cache / "datasets", "the user's", "notes.txt")
    first, second = with_a_megabyte("a"), with_a_megabyte("b")
    gc.collect()
    for fingerprint, time in ((first, 1), (second, 2)):
        os.utime(dataset_folder(fingerprint), (time, time))
    load("a")
    third = with_a_megabyte("c")
    assert kept(first, second, third) == [True, False, True]
    assert cached_dataset(second) is None
    assert load("b").fingerprint == second
    assert os.path.exists(own)  # noqa: PTH110


def test_what_is_in_use_stays_even_over_the_limit(load, cache, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", "0")
    dataset = load("a")
    first, training = dataset.fingerprint, dataset.training
    del dataset
    second = load("b").fingerprint
    assert kept(first, second) == [True, True]
    del training
    gc.collect()
    make_room()
    assert kept(first, second) == [False, False]
    assert not list((cache / "leases").glob("*.*"))


def test_another_process_keeps_its_rows_until_it_is_killed(cache, monkeypatch):
    (entry := dataset_folder("theirs")).mkdir(parents=True)
    program = "import sys, pathlib, autoctr.data.cache as c; l = c.Lease([pathlib.Path(sys.argv[1])])"
    command = [sys.executable, "-c", f"{program}; print(flush=True); input()", entry]
    (entry / "rows").write_text("x")
    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", "0")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        make_room()
        assert entry.exists()
        other.kill()
    make_room()
    assert not entry.exists()


def test_room_is_made_on_a_full_disk(load):
    fingerprint = load("a").fingerprint
    gc.collect()
    make_room(1000)
    assert kept(fingerprint) == [True]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"total": 10**12, "free": 999}))
        make_room(1000)
    assert kept(fingerprint) == [False]


@pytest.mark.parametrize("limit", ["20", "lots", "-1GB"])
def test_a_limit_needs_a_size_and_a_unit(load, monkeypatch, limit):
    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", limit)
    with pytest.raises(AutoCTRError, match=f"AUTOCTR_CACHE_LIMIT is '{limit}'.*20GB"):
        load("a")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
def test_a_study_whose_rows_were_evicted_resumes_and_reports(cache, tmp_path, monkeypatch):
    def evict():
        shutil.rmtree(cache / "leases")  # as if this process had ended
        make_room()
        assert not list(cache.glob("datasets-*/*"))

    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", "0")
    simulated_frame().to_csv(log := tmp_path / "log.csv", index=False)
    space, study = tiny_space(search={"baselines": [], "seeds": 1}), tmp_path / "study"
    for trials in (1, 2):
        assert len(autoctr.search(space, log, study=study, trials=trials).study.trials) >= trials
        evict()
    assert "Permutation importance" in autoctr.write_report(study).read_text("utf-8")
