"""Running an export's graphs and trees on encoded rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.resources import usable_cores

_INTEGER_INPUTS = ("ids", "sequences")


class ExportedModel:
    """`members` are as in `serving.json`."""

    def __init__(self, folder: Path, members: Sequence[Mapping[str, Any]]) -> None:
        self._members = [(member["weight"], _MemberSession(folder, member)) for member in members]

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        return np.sum([weight * member.logits(rows) for weight, member in self._members], axis=0)


class _MemberSession:
    def __init__(self, folder: Path, member: Mapping[str, Any]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()  # the default ignores a container's limit
        self._graph = onnxruntime.InferenceSession(
            folder / member["graph"], options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [one.name for one in self._graph.get_inputs()]
        self._trees = _load_trees(folder / member["trees"]) if "trees" in member else None

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        feed = {name: getattr(rows, name) for name in self._inputs}
        feed |= {name: feed[name].astype(np.int64) for name in _INTEGER_INPUTS if name in feed}
        if self._trees is None:
            return self._graph.run(["logit"], feed)[0].astype(np.float64)
        features = self._graph.run(["features"], feed)[0]
        return self._trees(features).astype(np.float64)


def _load_trees(path: Path) -> Callable[[Any], NDArray[np.float32]]:
    """A function from features to logits. Only trees load XGBoost."""
    from autoctr.learners.trees.serialisation import booster_from_bytes
    from autoctr.learners.trees.threads import tree_threads

    with tree_threads():
        booster = booster_from_bytes(path.read_bytes())
    return tree_threads()(partial(booster.inplace_predict, predict_type="margin"))
