"""The threads that XGBoost may use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import xgboost  # noqa: F401  # so that its runtime is among those found
from threadpoolctl import ThreadpoolController

from autoctr.fast.forks import note_thread_use
from autoctr.learners.hardware import thread_count

_OPENMP = ThreadpoolController().select(user_api="openmp")


@contextmanager
def tree_threads(wanted: int | None = None) -> Iterator[None]:
    """Set in OpenMP itself, because XGBoost's `nthread` does not reach loading and copying a model.

    On macOS the threads of two runtimes call into each other and crash (dmlc/xgboost#11500).
    """
    note_thread_use()
    is_unsafe = sys.platform == "darwin" and len(_OPENMP) > 1
    with _OPENMP.limit(limits=1 if is_unsafe else thread_count(wanted)):
        yield
