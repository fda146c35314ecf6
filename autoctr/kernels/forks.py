"""OpenMP's threads do not survive a fork: a child that asks for them hangs, or is ended by Numba.

So a process that is forked after a model has been trained or loaded computes on one thread.
"""

import os
import sys

from threadpoolctl import threadpool_limits


class _Process:
    has_used_threads = has_lost_threads = False


def note_thread_use() -> None:
    _Process.has_used_threads = True


def has_lost_threads() -> bool:
    return _Process.has_lost_threads


def _after_fork() -> None:
    if _Process.has_used_threads:
        _Process.has_lost_threads = True
        if torch := sys.modules.get("torch"):  # an ONNX export is scored without torch
            torch.set_num_threads(1)
        threadpool_limits(1, user_api="openmp")  # XGBoost and scikit-learn bring runtimes of their own


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
