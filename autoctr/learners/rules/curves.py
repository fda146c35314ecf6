"""What the columns of `data.offset` and `data.monotone` add to a logit."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.offsets import as_logits
from autoctr.data.schema import Rows, Schema
from autoctr.metrics.scores import Floats

_CURVES = "curves.json"


@dataclass(frozen=True)
class Curve:
    """Linear between its knots, and flat beyond them. K is the number of labels."""

    knots: Floats  # [n], rising
    heights: Floats  # [n,K]
    empty: Floats  # [K], for a missing number

    def __call__(self, values: Floats) -> Floats:
        """[N,K]. Each step keeps the order of its inputs when it rounds, which np.interp does not promise."""
        inside = np.fmin(np.fmax(values, self.knots[0]), self.knots[-1])
        left = np.searchsorted(self.knots[1:-1], inside, "right")
        share = (inside - self.knots[left]) / np.diff(self.knots)[left]
        start, end = self.heights[left], self.heights[left + 1]
        between = np.clip(
            start + share[:, None] * (end - start), np.minimum(start, end), np.maximum(start, end)
        )
        return np.where(np.isnan(values)[:, None], self.empty, between)


@dataclass(frozen=True)
class Curves:
    """By the name of a numeric field. That of the offset takes its logit."""

    by_field: dict[str, Curve]

    @property
    def parameter_count(self) -> int:
        return sum(curve.heights.size + curve.empty.size for curve in self.by_field.values())

    def offsets(self, rows: Rows, schema: Schema) -> NDArray[np.float32] | None:
        """Their sum, in the shape of the logits."""
        if not self.by_field:
            return None
        total = np.zeros((len(rows), len(schema.labels) or 1))
        for column, field in enumerate(schema.numeric):
            if curve := self.by_field.get(field.name):
                values = rows.values[:, column]
                total += curve(as_logits(values, field.offset) if field.offset else values)
        return (total if schema.labels else total[:, 0]).astype(np.float32)

    def save(self, folder: Path) -> None:
        stored = {name: vars(curve) for name, curve in self.by_field.items()}
        (folder / _CURVES).write_text(json.dumps(stored, default=np.ndarray.tolist), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / _CURVES).read_bytes())
        return cls({name: Curve(**{key: np.array(own[key]) for key in own}) for name, own in stored.items()})
