"""From whole rows to those that a model under rules is given."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoctr.data.schema import Rows, Schema
from autoctr.data.store import check_room
from autoctr.data.training import TrainingData
from autoctr.features.storage import CELLS_PER_CHUNK, cached_folder
from autoctr.learners.rules.curves import Curves
from autoctr.metrics.scores import Floats

LARGEST = 1e30  # of `Rows.monotone`, which is float32
_VALUES = "values.npy"


class Rules:
    """`whole` has the columns under a rule among its numbers, and `schema` is what the model sees.

    With `shows_monotone` the model keeps the monotone columns' order itself, and gets `Rows.monotone`.
    """

    def __init__(self, curves: Curves, whole: Schema, *, shows_monotone: bool) -> None:
        self.curves, self.whole = curves, whole
        ruled = tuple(field for field in whole.numeric if field.has_rule)
        # Every model needs a field, so if there is no other, these stay and are empty.
        self.blanks = len(ruled) == len(whole.field_names)
        self.kept = [column for column, one in enumerate(whole.numeric) if self.blanks or not one.has_rule]
        self.shown = [column for column, one in enumerate(whole.numeric) if shows_monotone and one.monotone]
        self.has_monotone_curves = not shows_monotone and any(field.monotone for field in ruled)
        shown = tuple(whole.numeric[column] for column in self.shown)
        # Centred in float64, so that float32 keeps the differences between values near 1e9.
        self.medians = np.array([field.quantiles[len(field.quantiles) // 2] for field in shown])
        self.signs = np.array([field.direction for field in shown], np.float64)
        changes = {
            "numeric": tuple(whole.numeric[column] for column in self.kept),
            "ruled": tuple(field.name for field in ruled),
            "monotone": tuple(field.name for field in shown),
        }
        self.schema = whole.model_copy(update=changes)

    def only(self, names: Collection[str]) -> "Rules":
        """For rows with only these fields, among which are all that have a rule."""
        return Rules(self.curves, self.whole.only(names), shows_monotone=bool(self.shown))

    def applied_to(self, rows: Rows) -> Rows:
        return replace(self._with_own_arrays(rows), values=self._other_values(rows.values))

    def _other_values(self, values: Floats) -> Floats:
        return np.full(values.shape, np.nan) if self.blanks else values.take(self.kept, 1)

    def _with_own_arrays(self, rows: Rows) -> Rows:
        monotone = None
        if self.shown:
            with np.errstate(over="ignore"):
                centred = (rows.values[:, self.shown] - self.medians) * self.signs
            monotone = np.clip(centred, -LARGEST, LARGEST).astype(np.float32)
        return replace(rows, offsets=self.curves.offsets(rows, self.whole), monotone=monotone)

    def for_training(self, data: TrainingData) -> TrainingData:
        """The other numbers of the training rows are written once, and mapped by every trial."""
        rows = data.train

        def write(folder: Path) -> None:
            shape, step = (len(rows), len(self.kept)), CELLS_PER_CHUNK // len(self.whole.numeric)
            check_room(folder, 8 * math.prod(shape))
            values = np.lib.format.open_memmap(folder / _VALUES, "w+", np.float64, shape)
            for start in range(0, len(rows), step):
                values[start : start + step] = self._other_values(rows.values[start : start + step])
            values.flush()

        values = cached_folder(data, "unruled-v1", write, lambda folder: np.load(folder / _VALUES, "r"))
        return replace(
            data,
            schema=self.schema,
            train=replace(self._with_own_arrays(rows), values=values),
            valid=self.applied_to(data.valid[:]),
            cache=data.cache and data.cache / f"ruled-{len(self.shown)}",
        )
