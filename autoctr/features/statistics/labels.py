"""Statistics for a model of any number of labels. Each label has a table of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.config.model import StatisticsConfig
from autoctr.data.cache import cannot_write, scratch_folder
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.prepare import with_statistics
from autoctr.features.statistics.table import StatisticsTable
from autoctr.metrics.scores import weights_of

_CELLS_PER_CHUNK = 4_000_000
_MOST_CELLS_IN_MEMORY = 100_000_000


class LabelStatistics:
    """The features of the labels' tables, side by side."""

    def __init__(self, schema: Schema, tables: Sequence[StatisticsTable]) -> None:
        self.tables, self.width = tables, sum(table.width for table in tables)
        suffixes = [f" for {label.name}" for label in schema.labels] or [""]
        fields = [
            field.model_copy(update={"name": field.name + suffix})
            for table, suffix in zip(tables, suffixes, strict=True)
            for field in table.schema.statistics
        ]
        self.schema = schema.model_copy(update={"statistics": tuple(fields)})  # as a model sees it

    def features(self, rows: Rows) -> NDArray[np.float32]:
        parts = [table.features(rows) for table in self.tables]
        return np.hstack(parts) if parts[1:] else parts[0]

    def renumbered(self, schema: Schema, ids: Renumbering) -> LabelStatistics:
        return LabelStatistics(schema, [table.renumbered(schema, ids) for table in self.tables])

    def save(self, folder: Path) -> None:
        for table, own in zip(self.tables, _folders(folder, self.schema), strict=True):
            own.mkdir(exist_ok=True)
            table.save(own)

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> LabelStatistics:
        return cls(schema, [StatisticsTable.load(own, schema) for own in _folders(folder, schema)])


def _folders(folder: Path, schema: Schema) -> list[Path]:
    return [folder / f"label-{label}" for label in range(len(schema.labels))] or [folder]


def with_label_statistics(
    config: StatisticsConfig,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: LabelStatistics | None = None,
) -> tuple[TrainingData, LabelStatistics]:
    """As `with_statistics`. A row adds nothing to the rates of a label that is not known for it."""
    if not data.schema.labels:
        data, table = with_statistics(config, data, check_time, earlier.tables[0] if earlier else None)
        return data, LabelStatistics(data.schema, [table])
    each, tables = [], []
    for label in range(len(data.schema.labels)):
        masked = replace(
            data, train=data.train.masked(label), cache=data.cache and data.cache / f"masked-{label}"
        )
        # Smoothing counts in rows of the mean weight, which the masked rows have lowered.
        smoothing = config.smoothing * len(data.train) / len(data.train.clicks[data.train.known(label)])
        if earlier:  # weights are still divided by the first log's mean, where another share was masked
            mean_weight = weights_of(at_mean_position(masked).train).mean()
            smoothing *= float(mean_weight / earlier.tables[label].totals.weight_unit)
        settings = config.model_copy(update={"smoothing": smoothing})
        own, table = with_statistics(settings, masked, check_time, earlier.tables[label] if earlier else None)
        each.append(own)
        tables.append(table)
    statistics = LabelStatistics(data.schema, tables)
    train = replace(data.train, statistics=_side_by_side([own.train.statistics for own in each]))
    valid = replace(data.valid, statistics=_side_by_side([own.valid.statistics for own in each]))
    return replace(data, schema=statistics.schema, train=train, valid=valid), statistics


def _side_by_side(arrays: Sequence[Any]) -> NDArray[np.float32]:
    """Many rows are mapped from a file."""
    rows, width = len(arrays[0]), sum(array.shape[1] for array in arrays)
    if rows * width <= _MOST_CELLS_IN_MEMORY:
        return np.hstack(arrays)
    step = _CELLS_PER_CHUNK // width
    try:
        with scratch_folder() as scratch:  # a mapped file stays readable after it is deleted
            with (scratch / "statistics").open("wb") as file:
                for start in range(0, rows, step):
                    file.write(np.hstack([array[start : start + step] for array in arrays]).tobytes())
            return np.memmap(scratch / "statistics", np.float32, "r", shape=(rows, width))
    except OSError as error:
        raise cannot_write(error.strerror or error) from None
