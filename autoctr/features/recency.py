"""`model.recency`: the ages and recent impressions and clicks of a row's values.

The encoder computes them for every model, from its events. This picks those that one model uses.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.config.transforms import RecencyConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.transform import Fitted, Transform, Values, register_transform

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value


@register_transform(RecencyConfig)
class Recency(Transform):
    parameter_count = 0

    def __init__(self, settings: RecencyConfig, schema: Schema) -> None:
        if not schema.recency:
            raise UnsuitableModelError(
                "model.recency needs data.recency.delay: how old an event is when a deployed model has it, "
                "such as 10m."
            )
        self.places: list[int] = []  # in `Rows.recency`
        self.fields = []
        for number, field in enumerate(schema.recency[: settings.columns]):
            width = field.width_with(settings.windows)
            self.places += range(number * field.width, number * field.width + width)
            self.fields.append(DerivedField(name=f"recency of {field.name}", width=width))

    @classmethod
    def fit(
        cls,
        settings: RecencyConfig,
        data: TrainingData,
        check_time: Callable[[], None],
        earlier: Recency | None,
    ) -> Fitted:
        return Fitted(cls(settings, data.schema))

    def apply(self, rows: Rows) -> Values:
        assert rows.recency is not None
        return rows.recency.take(self.places, 1)

    def export(self, graph: Graph) -> Value:
        return graph("Gather", graph.recency, self.places, axis=1)

    def renumbered(self, schema: Schema, ids: Renumbering) -> Recency:
        return self

    def save(self, folder: Path) -> None:
        """The events are the encoder's."""

    @classmethod
    def load(cls, settings: RecencyConfig, folder: Path, schema: Schema) -> Recency:
        return cls(settings, schema)
