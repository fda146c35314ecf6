"""Numba's settings and its cache. No other module compiles anything.

Python calls a `kernel` or a `serial_kernel`, and those call `inner` functions.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any

import joblib
import numba
from numba.core import event

from autoctr.data.cache import cache_folder
from autoctr.kernels.forks import has_lost_threads

_IN_ORDER = {"contract"}
_ANY_ORDER = {"arcp", "contract", "nsz", "reassoc"}  # not "nnan": a NaN must reach the check for divergence

# Compiled into the kernels that call them, so they need no cache. Sums along a row need reordering.
inner: Callable[[Any], Any] = numba.njit(fastmath=_ANY_ORDER, error_model="numpy")
inner_in_order: Callable[[Any], Any] = numba.njit(fastmath=_IN_ORDER, error_model="numpy")

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def without_compiling(clock: Callable[[], float] = time.monotonic) -> float:
    """A clock that stands still while kernels are compiled or loaded, which a process pays for only once."""
    return clock() - float(_compiling.duration if _compiling.done else 0)


class Kernel:
    """A function that is compiled on its first call, and cached on disk if some folder is writable."""

    def __init__(self, function: Any, *, parallel: bool) -> None:
        self._function, self._parallel = function, parallel
        self.name = function.__name__
        self._version = _version_of(Path(function.__code__.co_filename).parent)
        self.compiled: dict[bool, Any] = {}  # by whether it is parallel

    def __call__(self, *arguments: Any) -> Any:
        # The serial form compiles several times as fast, which matters to workers on a cold install.
        parallel = self._parallel and _has_threads()
        if parallel not in self.compiled:
            self.compiled[parallel] = self._dispatcher(parallel)
            _enable_caching(self.compiled[parallel])
        try:
            return self.compiled[parallel](*arguments)
        except (OSError, EOFError, UnpicklingError):  # the cache's disk is full, or its file is damaged
            self.compiled[parallel] = self._dispatcher(parallel)
            return self.compiled[parallel](*arguments)

    def _dispatcher(self, parallel: bool) -> Any:
        """Numba keys its cache by name, so the name includes everything that the compiled code depends on."""
        own = self._function
        named = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
        named.__qualname__ = f"{self.name}_{'parallel' if parallel else 'serial'}_{self._version}"
        return numba.njit(fastmath=_IN_ORDER, error_model="numpy", nogil=True, parallel=parallel)(named)


def _has_threads() -> bool:
    """Asking Numba takes locks, which a worker that was started with one thread can spare itself."""
    settings: Any = numba.config
    return settings.NUMBA_NUM_THREADS > 1 and not has_lost_threads() and numba.get_num_threads() > 1


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorator for a kernel whose `prange` loops run on several threads."""
    return Kernel(function, parallel=True)


def serial_kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function, parallel=False)


@cache
def _version_of(folder: Path) -> str:
    """A hash of the folder's source. Numba itself notices changes only in a kernel's own file."""
    return joblib.hash([path.read_bytes() for path in sorted(folder.glob("*.py"))])[:16]


def _enable_caching(dispatcher: Any) -> None:
    """Numba tries NUMBA_CACHE_DIR, the installed package and the home folder. Our own cache comes last."""
    with suppress(RuntimeError):  # raised if none of them is writable
        dispatcher.enable_caching()
        return
    settings: Any = numba.config
    chosen = settings.CACHE_DIR
    try:
        with suppress(OSError, RuntimeError):
            settings.CACHE_DIR = str(_private(cache_folder() / "kernels"))
            dispatcher.enable_caching()
    finally:
        settings.CACHE_DIR = chosen


def _private(folder: Path) -> Path:
    """Create a folder that only this user can write to, since Numba runs the code in its cache."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(folder)
    return folder
