"""Running an export's graphs and trees on encoded rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from autoctr.data.schema import Rows

_INTEGER_INPUTS = ("ids", "sequences")


class ExportedModel:
    """`members` are as in `serving.json`."""

    def __init__(self, folder: Path, members: Sequence[Mapping[str, Any]]) -> None:
        self._members = [(member["weight"], _Member(folder, member)) for member in members]

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        return np.sum([weight * member.logits(rows) for weight, member in self._members], axis=0)


class _Member:
    def __init__(self, folder: Path, member: Mapping[str, Any]) -> None:
        self._graph = onnxruntime.InferenceSession(
            folder / member["graph"], providers=["CPUExecutionProvider"]
        )
        self._inputs = [one.name for one in self._graph.get_inputs()]
        self._trees = None
        if "trees" in member:
            from autoctr.learners.boosters import booster_from_bytes

            self._trees = booster_from_bytes((folder / member["trees"]).read_bytes())

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        feed = {name: getattr(rows, name) for name in self._inputs}
        feed |= {name: feed[name].astype(np.int64) for name in _INTEGER_INPUTS if name in feed}
        if self._trees is None:
            return self._graph.run(["logit"], feed)[0].astype(np.float64)
        features = self._graph.run(["features"], feed)[0]
        return self._trees.inplace_predict(features, predict_type="margin").astype(np.float64)
