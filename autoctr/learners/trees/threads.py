"""The threads that XGBoost may use. Exports are scored through this too, so it needs no torch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import xgboost  # noqa: F401  # so that its runtime is among those found
from threadpoolctl import ThreadpoolController

from autoctr.kernels.forks import has_lost_threads, note_thread_use
from autoctr.resources import usable_cores

_OPENMP = ThreadpoolController().select(user_api="openmp")


@contextmanager
def tree_threads(wanted: int | None = None) -> Iterator[None]:
    """Set in OpenMP itself, because XGBoost's `nthread` does not reach loading and copying a model.

    On macOS the threads of two runtimes call into each other and crash (dmlc/xgboost#11500).
    """
    note_thread_use()
    if has_lost_threads() or (sys.platform == "darwin" and len(_OPENMP) > 1):
        wanted = 1
    callers = [runtime.num_threads for runtime in _OPENMP.lib_controllers]
    with _OPENMP.limit(limits=wanted or min([usable_cores(), *callers])):
        yield
