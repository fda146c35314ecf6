"""The features of recency that one model uses, appended to the rows' statistics."""

from dataclasses import replace

import numpy as np

from autoctr.config.recency import RecencyConfig
from autoctr.data.cache import cannot_write, scratch_folder
from autoctr.data.schema import Rows, Schema, StatisticsField
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError

_CELLS_PER_CHUNK = 4_000_000
_MOST_CELLS_IN_MEMORY = 100_000_000


class RecencySelection:
    def __init__(self, config: RecencyConfig, schema: Schema) -> None:
        if not schema.recency:
            raise UnsuitableModelError(
                "model.recency needs data.recency.delay: how old an event is when a deployed model has it, "
                "such as 10m."
            )
        self.places: list[int] = []  # in `Rows.recency`
        fields = []
        for number, field in enumerate(schema.recency[: config.columns]):
            width = field.width_with(config.windows)
            self.places += range(number * field.width, number * field.width + width)
            fields.append(StatisticsField(name=f"recency of {field.name}", width=width))
        self.schema = schema.model_copy(update={"statistics": (*schema.statistics, *fields)})

    def added_to(self, rows: Rows) -> Rows:
        assert rows.recency is not None
        own = rows.recency.take(self.places, 1)
        statistics = own if rows.statistics is None else np.hstack([rows.statistics, own])
        return replace(rows, statistics=statistics, recency=None)

    def for_training(self, data: TrainingData) -> TrainingData:
        return replace(data, schema=self.schema, train=self._whole(data.train), valid=self._whole(data.valid))

    def _whole(self, rows: Rows) -> Rows:
        """As `added_to`, but many rows are mapped from a file."""
        width = sum(field.width for field in self.schema.statistics)
        if len(rows) * width <= _MOST_CELLS_IN_MEMORY:
            return self.added_to(rows)
        step = _CELLS_PER_CHUNK // width
        try:
            with scratch_folder() as scratch:  # a mapped file stays readable after it is deleted
                with (scratch / "statistics").open("wb") as file:
                    for start in range(0, len(rows), step):
                        file.write(np.asarray(self.added_to(rows[start : start + step]).statistics).tobytes())
                mapped = np.memmap(scratch / "statistics", np.float32, "r", shape=(len(rows), width))
        except OSError as error:
            raise cannot_write(error.strerror or error) from None
        return replace(rows, statistics=mapped, recency=None)
