"""`model.recency`: any model, given its values' ages and recent impressions and clicks beside its columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.config.recency import RecencyConfig
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.features.recency import RecencySelection
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.options import FitOptions


class RecencyModel(Model):
    """It stores nothing of its own: the events are the encoder's, so an ensemble has them once."""

    def __init__(self, inner: Model, selection: RecencySelection, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.inner, self.selection = inner, selection

    @property
    def parameter_count(self) -> int:
        return self.inner.parameter_count

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return self.inner.raw_logits(self.selection.added_to(rows))

    def save(self, folder: Path) -> None:
        self.inner.save(folder)


class RecencyLearner(Learner):
    def __init__(self, inner: Learner, recency: RecencyConfig) -> None:
        super().__init__(inner.config)
        self.inner, self.recency = inner, recency

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        if isinstance(options.start, RecencyModel):
            options = replace(options, start=options.start.inner)
        selection = RecencySelection(self.recency, data.schema)
        result = self.inner.fit(
            selection.for_training(data), monitor, options.with_features(selection.added_to)
        )
        return replace(result, model=RecencyModel(result.model, selection, data.negative_rate))

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        selection = RecencySelection(self.recency, schema)
        inner = self.inner.load(folder, selection.schema, negative_rate, device)
        return RecencyModel(inner, selection, negative_rate)

    def check_warm_start(self, model: Model) -> None:
        assert isinstance(model, RecencyModel)
        self.inner.check_warm_start(model.inner)

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(model, RecencyModel)
        selection = RecencySelection(self.recency, schema)
        inner = self.inner.warm_start(model.inner, selection.schema, ids, negative_rate)
        return RecencyModel(inner, selection, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        assert isinstance(model, RecencyModel)
        exporter.add_recency(model.selection.places)
        self.inner.export(model.inner, exporter)

    def count_parameters(self, data: TrainingData) -> int | None:
        schema = RecencySelection(self.recency, data.schema).schema
        return self.inner.count_parameters(replace(data, schema=schema))

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model | None:
        selection = RecencySelection(self.recency, data.schema)
        inner = self.inner.untrained_model(replace(data, schema=selection.schema), batch_size)
        return inner and RecencyModel(inner, selection, 1)

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        return self.inner.shortened(schedule, share)

    def within_seconds(self, seconds: float, rows: Rows) -> Config:
        return self.inner.within_seconds(seconds, rows)
