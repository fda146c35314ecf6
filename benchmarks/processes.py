"""The time, peak memory and output size of a command. Linux only."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_SAMPLE_SECONDS, _LEAST_FREE_BYTES = 0.2, 1e9


class Usage(NamedTuple):
    status: int
    seconds: float
    peak_gb: float  # of all its processes together, without mapped files, which the system can drop


def _anonymous_bytes(process: psutil.Process) -> int:
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(status.partition("RssAnon:")[2].partition("kB")[0] or 0)
    return 0


def measured(command: list[Any], **options: Any) -> Usage:
    """From start to exit, or until it starves the machine. `options` are those of `subprocess.Popen`."""
    started, peak = time.monotonic(), 0
    child = subprocess.Popen(list(map(str, command)), **options)
    root = psutil.Process(child.pid)
    while child.returncode is None:
        with suppress(psutil.NoSuchProcess):
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(map(_anonymous_bytes, family)))
            for process in family if psutil.virtual_memory().available < _LEAST_FREE_BYTES else ():
                process.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_SAMPLE_SECONDS)
    return Usage(child.returncode, time.monotonic() - started, peak / 1e9)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
