"""The cores and memory that this process may use: the machine's, within a container's or a job's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
from joblib import cpu_count

_OWN_PROCESS = Path("/proc/self")
_MEMORY_FILES = (  # a limit, its use, and the prefix of the keys in memory.stat
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


@cache
def usable_cores() -> int:
    """joblib covers CPU affinity but only the topmost cgroup, so nested ones and Slurm are added."""
    limits = [cpu_count(), _slurm_cores(), *map(_quota, _cgroups("cpu"))]
    return max(1, math.ceil(min(limits)))


def available_memory() -> int:
    """The bytes that can still be allocated under the tightest limit."""
    limits = [psutil.virtual_memory().available, _slurm_memory() - psutil.Process().memory_info().rss]
    limits += _left_under_ulimit()
    for group in _cgroups("memory"):
        limits += _memory_left(group)
    return max(0, int(min(limits)))


def _left_under_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in cgroup v1 and v2."""
    try:
        groups, mounts = (
            (_OWN_PROCESS / name).read_text(errors="replace") for name in ("cgroup", "mountinfo")
        )
    except OSError:  # not Linux
        return
    lines = (line.split(":", 2) for line in groups.splitlines())
    own = {name: PurePosixPath(path) for _, names, path in lines for name in names.split(",")}
    for mount in mounts.splitlines():
        fields = mount.split(" ")
        root, point, (kind, _, options) = fields[3], fields[4], fields[-3:]
        is_v1 = kind == "cgroup" and controller in options.split(",")
        path = own.get(controller) if is_v1 else own.get("") if kind == "cgroup2" else None
        if path and path.is_relative_to(root):  # a container sees only its own part of the tree
            inside = path.relative_to(root)
            yield from (Path(point, level) for level in (inside, *inside.parents))


def _quota(group: Path) -> float:
    """A cgroup's CPU quota, in cores. No limit is written as `max` in v2 and as -1 in v1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (group / name).read_text().split())
            if quota > 0:
                return quota / period
    return math.inf


def _memory_left(group: Path) -> Iterator[int]:
    for limit_file, use_file, prefix in _MEMORY_FILES:
        with suppress(OSError, ValueError):
            limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
            # Cached files, such as the mapped rows, count as used until their memory is needed.
            with suppress(OSError, KeyError):
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                used -= int(counts[f"{prefix}active_file"]) + int(counts[f"{prefix}inactive_file"])
            yield limit - used


def _slurm(name: str) -> float:
    """A Slurm job's limit, which many clusters do not enforce with cgroups. 0 means no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) or math.inf if value.isdecimal() else math.inf


def _slurm_cores() -> float:
    return min(_slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE"))


def _slurm_memory() -> float:
    return 2**20 * min(_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))


if hasattr(os, "register_at_fork"):  # a child may be given other limits
    os.register_at_fork(after_in_child=usable_cores.cache_clear)
