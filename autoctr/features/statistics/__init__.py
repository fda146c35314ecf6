"""`model.statistics`: the click rates and counts of columns and of pairs of columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from autoctr.config.transforms import StatisticsConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.prepare import Counted, count_statistics
from autoctr.features.statistics.table import StatisticsTable
from autoctr.features.storage import computed
from autoctr.features.transform import Fitted, Transform, Values, register_transform
from autoctr.metrics.scores import weights_of

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value


@register_transform(StatisticsConfig)
class ClickStatistics(Transform):
    """Each label has a table of its own."""

    def __init__(self, schema: Schema, tables: Sequence[StatisticsTable]) -> None:
        self.schema, self.tables = schema, tables
        suffixes = [f" for {label.name}" for label in schema.labels] or [""]
        self.fields = [
            field.model_copy(update={"name": field.name + suffix})
            for table, suffix in zip(tables, suffixes, strict=True)
            for field in table.fields
        ]

    @classmethod
    def fit(
        cls,
        settings: StatisticsConfig,
        data: TrainingData,
        check_time: Callable[[], None],
        earlier: ClickStatistics | None,
    ) -> Fitted:
        before = dict(enumerate(earlier.tables)) if earlier else {}
        if not data.schema.labels:
            table, train = count_statistics(settings, data, check_time, before.get(0))
            return Fitted(cls(data.schema, [table]), train)
        each = [
            _count_label(label, settings, data, check_time, before.get(label))
            for label in range(len(data.schema.labels))
        ]
        tables, trains = zip(*each, strict=True)
        width = sum(train.shape[1] for train in trains)
        train = computed(lambda index: [one[index] for one in trains], len(data.train), width)
        return Fitted(cls(data.schema, tables), train)

    def apply(self, rows: Rows) -> Values:
        parts = [table.features(rows) for table in self.tables]
        return np.hstack(parts) if parts[1:] else parts[0]

    def export(self, graph: Graph) -> Value:
        return graph.join([table.export(graph) for table in self.tables])

    def renumbered(self, schema: Schema, ids: Renumbering) -> ClickStatistics:
        return ClickStatistics(schema, [table.renumbered(schema, ids) for table in self.tables])

    def save(self, folder: Path) -> None:
        for table, own in zip(self.tables, _folders(folder, self.schema), strict=True):
            own.mkdir(exist_ok=True)
            table.save(own)

    @classmethod
    def load(cls, settings: StatisticsConfig, folder: Path, schema: Schema) -> ClickStatistics:
        return cls(schema, [StatisticsTable.load(own, schema) for own in _folders(folder, schema)])

    @property
    def parameter_count(self) -> int:
        return sum(table.arrays["known"].size for table in self.tables)


def _folders(folder: Path, schema: Schema) -> list[Path]:
    return [folder / f"label-{label}" for label in range(len(schema.labels))] or [folder]


def _count_label(
    label: int,
    settings: StatisticsConfig,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: StatisticsTable | None,
) -> Counted:
    """A row adds nothing to the rates of a label that is not known for it."""
    masked = replace(
        data, train=data.train.masked(label), cache=data.cache and data.cache / f"masked-{label}"
    )
    # Smoothing counts in rows of the mean weight, which the masked rows have lowered.
    smoothing = settings.smoothing * len(data.train) / len(data.train.clicks[data.train.known(label)])
    if earlier:  # weights are still divided by the first log's mean, where another share was masked
        smoothing *= float(weights_of(at_mean_position(masked).train).mean() / earlier.totals.weight_unit)
    return count_statistics(settings.model_copy(update={"smoothing": smoothing}), masked, check_time, earlier)
