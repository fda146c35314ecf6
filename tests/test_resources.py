"""A container's and a job's limits. The cgroup files are made up; affinity and ulimit are real."""

import os
import sys
from pathlib import Path
from unittest.mock import Mock

import onnxruntime
import psutil
import pytest
import torch
import xgboost
from threadpoolctl import ThreadpoolController

import autoctr
from autoctr import resources
from autoctr.config.train import TrainConfig
from autoctr.errors import UnsuitableModelError
from autoctr.nn.network import Network
from autoctr.study.budget import Budget
from autoctr.study.execution.local import default_workers
from tests.learners.simulated import additive, simulated, train

DATA = simulated(additive, count=600)
GIB = 2**30
TREES = {"preset": "gbdt", "rounds": 3}
OPENMP = ThreadpoolController().select(user_api="openmp")  # before Numba loads one that trees never use
V2_MOUNT = "1 0 0:1 / {}/v2 rw shared:4 - cgroup2 cgroup2 rw"
V1_MOUNTS = """1 0 0:1 /docker/a {0}/cpu ro - cgroup cgroup rw,cpu,cpuacct
2 0 0:2 /docker/a {0}/memory ro - cgroup cgroup rw,memory"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores and 512 GiB. Call it to put this process in control groups."""
    memory = psutil.virtual_memory()._replace(available=512 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(resources, "cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "_OWN_PROCESS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def confine(groups, mounts, files):
        for name, text in ({"cgroup": groups, "mountinfo": mounts.format(tmp_path)} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    resources.usable_cores.cache_clear()
    yield confine
    resources.usable_cores.cache_clear()


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores", "gibibytes"),
    [
        ("0::/", V2_MOUNT, {"v2/cpu.max": "max 100000", "v2/memory.max": "max"}, 64, 512),
        (
            "0::/",
            V2_MOUNT,
            {
                "v2/cpu.max": "250000 100000",
                "v2/memory.max": 8 * GIB,
                "v2/memory.current": 7 * GIB,
                "v2/memory.stat": f"anon {GIB}\nactive_file {2 * GIB}\ninactive_file {4 * GIB}",
            },
            3,
            7,
        ),
        (
            "0::/job/step",
            V2_MOUNT,
            {
                "v2/job/cpu.max": "400000 100000",
                "v2/job/memory.high": 4 * GIB,
                "v2/job/memory.current": GIB,
                "v2/job/step/cpu.max": "max 100000",
                "v2/job/step/memory.max": 16 * GIB,
                "v2/job/step/memory.current": 0,
            },
            4,
            3,
        ),
        (
            "3:cpu,cpuacct:/docker/a\n2:memory:/docker/a",
            V1_MOUNTS,
            {
                "cpu/cpu.cfs_quota_us": 50000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 4 * GIB,
                "memory/memory.usage_in_bytes": 3 * GIB,
                "memory/memory.stat": f"total_active_file 0\ntotal_inactive_file {GIB}",
            },
            1,
            2,
        ),
        (
            "3:cpu,cpuacct:/docker/a",
            V1_MOUNTS,
            {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1},
            64,
            512,
        ),
    ],
    ids=["v2 unlimited", "v2 container", "v2 nested", "v1 container", "v1 unlimited"],
)
def test_the_tightest_control_group_counts(groups, mounts, files, cores, gibibytes, machine):
    machine(groups, mounts, files)
    assert (resources.usable_cores(), resources.available_memory()) == (cores, gibibytes * GIB)


@pytest.mark.parametrize(
    ("job", "cores", "gibibytes"),
    [
        ({"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 16384}, 4, 16),
        ({"CPUS_ON_NODE": 8, "MEM_PER_CPU": 4096}, 8, 32),
        ({"CPUS_PER_TASK": "", "MEM_PER_NODE": 0}, 64, 512),
    ],
)
def test_a_slurm_job_keeps_to_its_share(job, cores, gibibytes, machine, monkeypatch):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert resources.usable_cores() == cores
    assert gibibytes - 8 < resources.available_memory() / GIB <= gibibytes


@linux_only
def test_affinity_and_ulimit_count():
    process = psutil.Process()
    cores, limits = process.cpu_affinity(), process.rlimit(psutil.RLIMIT_AS)
    try:
        process.cpu_affinity(cores[:1])
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + GIB // 2, limits[1]))
        assert resources.usable_cores.__wrapped__() == 1
        assert resources.available_memory() / GIB == pytest.approx(0.5, abs=0.1)
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
        process.cpu_affinity(cores)


@pytest.fixture
def threads_seen(monkeypatch):
    """While networks and trees compute, in a process whose own setting is 2."""
    seen, forward, predict, callers = set(), Network.forward, xgboost.Booster.predict, torch.get_num_threads()

    def note_torch(*given):
        if len(given[1]) > 3:  # not the sizing
            seen.add(torch.get_num_threads())
        return forward(*given)

    def note_openmp(*given, **named):
        seen.update(runtime.num_threads for runtime in OPENMP.lib_controllers)
        return predict(*given, **named)

    monkeypatch.setattr(Network, "forward", note_torch)
    monkeypatch.setattr(xgboost.Booster, "predict", note_openmp)
    torch.set_num_threads(2)
    with OPENMP.limit(limits=2):  # XGBoost may have a runtime of its own
        yield seen
        assert torch.get_num_threads() == 2
    torch.set_num_threads(callers)


@pytest.mark.parametrize("model", ["lr", TREES], ids=["lr", "gbdt"])
@pytest.mark.parametrize("cores", [1, 2])
def test_training_and_scoring_keep_to_the_cores(model, cores, machine, threads_seen):
    machine("0::/", V2_MOUNT, {"v2/cpu.max": f"{cores}00 100"})
    result = train(model, DATA, threads=None, **({"epochs": 1} if model == "lr" else {}))
    result.model.logits(DATA.valid)
    assert result.config.train.threads == cores and threads_seen == {cores}


def test_trees_take_one_thread_on_macos_beside_another_openmp(threads_seen, monkeypatch):
    train(TREES, DATA, threads=2)  # so that everything is imported
    threads_seen.clear()
    monkeypatch.setattr("autoctr.learners.trees.threads.sys", type("Mac", (), {"platform": "darwin"}))
    train(TREES, DATA, threads=2).model.logits(DATA.valid)
    assert threads_seen == {1}


@pytest.mark.parametrize("model", ["dnn", "gbdt"])
def test_models_and_workers_are_sized_by_the_limit(model, machine):
    machine("0::/", V2_MOUNT, {"v2/memory.max": GIB, "v2/memory.current": GIB - 10_000})
    with pytest.raises(UnsuitableModelError, match="GB are free"):
        train(model, DATA)
    assert default_workers(Budget(500, None), TrainConfig(device="cpu")) == 1


def test_an_export_is_scored_within_the_cores(machine, threads_seen, tmp_path, monkeypatch):
    predict = xgboost.Booster.inplace_predict

    def note_openmp(*given, **named):
        threads_seen.update(runtime.num_threads for runtime in OPENMP.lib_controllers)
        return predict(*given, **named)

    monkeypatch.setattr(xgboost.Booster, "inplace_predict", note_openmp)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session := Mock(wraps=onnxruntime.InferenceSession))
    machine("0::/", V2_MOUNT, {"v2/cpu.max": "100 100"})
    autoctr.export_onnx(Path(__file__).parent / "formats" / "v1" / "bundles" / "gbdt", tmp_path / "out")
    assert threads_seen == {1} and session.call_args.args[1].intra_op_num_threads == 1
