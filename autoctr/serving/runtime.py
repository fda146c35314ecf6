"""Running an export's graphs and trees on encoded rows."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.serving.damage import reading_export

_INTEGER_INPUTS = ("ids", "sequences")
_ROWS_PER_RUN = 4096  # onnxruntime keeps the memory of its largest run
_THREADED_SESSIONS = WeakSet[Any]()


def _never_free_inherited_sessions() -> None:
    """Freeing a session waits for its threads, and a forked process does not have them."""
    for session in _THREADED_SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_sessions)


class ExportedModel:
    """`members` are as in `serving.json`. With several `labels`, logits are [N,labels]."""

    def __init__(
        self,
        folder: Path,
        members: Sequence[Mapping[str, Any]],
        threads: int = 1,
        labels: int = 1,
        position_changes: Sequence[Any] = (),
    ) -> None:
        if not members:
            raise ValueError("it lists no members")
        self._position_changes = np.array(position_changes, np.float64)
        self._widths = (labels,) if labels > 1 else ()
        self._members = [
            (member["weight"], member.get("label", ...), _MemberSession(folder, member, threads))
            for member in members
        ]

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        logits = np.zeros((len(rows), *self._widths))
        for start in range(0, len(rows), _ROWS_PER_RUN):
            span = slice(start, start + _ROWS_PER_RUN)
            for weight, columns, member in self._members:
                logits[span, columns] += weight * member.logits(rows, span)
        return logits if rows.positions is None else logits + self._position_changes[rows.positions]


class _MemberSession:
    def __init__(self, folder: Path, member: Mapping[str, Any], threads: int) -> None:
        _require("onnxruntime", "Scoring an export")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        with reading_export(folder / member["graph"]) as path:
            self._graph = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        if threads > 1:
            _THREADED_SESSIONS.add(self._graph)
        self._inputs = [one.name for one in self._graph.get_inputs()]
        self._trees = _load_trees(folder / member["trees"], threads) if "trees" in member else None

    def logits(self, rows: Rows, span: slice) -> NDArray[np.float64]:
        feed = {name: getattr(rows, name)[span] for name in self._inputs}
        feed |= {name: feed[name].astype(np.int64) for name in _INTEGER_INPUTS if name in feed}
        if self._trees is None:
            return self._graph.run(["logit"], feed)[0].astype(np.float64)
        features, *base_margin = self._graph.run(None, feed)
        return sum(base_margin, self._trees(features).astype(np.float64))


def _require(library: str, purpose: str) -> None:
    if not find_spec(library):
        raise AutoCTRError(f"{purpose} needs {library}, which cannot be found. Run: pip install {library}")


def _load_trees(path: Path, threads: int) -> Callable[[Any], NDArray[np.float32]]:
    """A function from features to logits. Only trees load XGBoost."""
    _require("xgboost", "An export with trees")
    from autoctr.learners.trees.serialisation import booster_from_bytes
    from autoctr.learners.trees.threads import tree_threads

    with tree_threads(threads), reading_export(path):
        booster = booster_from_bytes(path.read_bytes())
    return tree_threads(threads)(partial(booster.inplace_predict, predict_type="margin"))
