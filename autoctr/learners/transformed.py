"""`model.statistics`: any model, given target encodings and counts beside its columns."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.config.model import StatisticsConfig
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.features.statistics.labels import LabelStatistics, with_label_statistics
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.options import FitOptions


class TargetEncodedModel(Model):
    def __init__(self, inner: Model, table: LabelStatistics, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.inner, self.table = inner, table

    @property
    def parameter_count(self) -> int:
        """Stored rates and counts take room like weights, so they count."""
        return self.inner.parameter_count + sum(one.arrays["known"].size for one in self.table.tables)

    def cells_per_row(self, rows: Rows) -> int:
        return rows.width + self.table.width

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return self.inner.raw_logits(replace(rows, statistics=self.table.features(rows)))

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        self.table.save(folder)


class _NoModel(Model):
    """Stands for a model of which nothing is known yet, so that the table alone can be measured."""

    @property
    def parameter_count(self) -> int:
        return 0

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return np.zeros(len(rows))

    def save(self, folder: Path) -> None:
        pass


class TargetEncodedLearner(Learner):
    def __init__(self, inner: Learner, statistics: StatisticsConfig) -> None:
        super().__init__(inner.config)
        self.inner, self.statistics = inner, statistics

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        earlier = None
        if isinstance(options.start, TargetEncodedModel):
            earlier, options = options.start.table, replace(options, start=options.start.inner)
        started = time.monotonic()
        data, table = with_label_statistics(self.statistics, data, monitor.check_time, earlier)
        seconds = time.monotonic() - started
        options = options.with_features(lambda rows: replace(rows, statistics=table.features(rows)))
        result = self.inner.fit(data, monitor, options)
        model = TargetEncodedModel(result.model, table, data.negative_rate)
        return replace(result, model=model, statistics_seconds=seconds)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        table = LabelStatistics.load(folder, schema)
        inner = self.inner.load(folder, table.schema, negative_rate, device)
        return TargetEncodedModel(inner, table, negative_rate)

    def check_warm_start(self, model: Model) -> None:
        assert isinstance(model, TargetEncodedModel)
        self.inner.check_warm_start(model.inner)

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(model, TargetEncodedModel)
        table = model.table.renumbered(schema, ids)
        inner = self.inner.warm_start(model.inner, table.schema, ids, negative_rate)
        return TargetEncodedModel(inner, table, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        assert isinstance(model, TargetEncodedModel)
        for table in model.table.tables:
            exporter.add_target_encoding(table)
        self.inner.export(model.inner, exporter)

    def count_parameters(self, data: TrainingData) -> int:
        """This computes the statistics, which training then finds in the cache."""
        data, table = with_label_statistics(self.statistics, data, lambda: None)
        return TargetEncodedModel(_NoModel(1), table, 1).parameter_count + (
            self.inner.count_parameters(data) or 0
        )

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model:
        data, table = with_label_statistics(self.statistics, data, lambda: None)
        return TargetEncodedModel(self.inner.untrained_model(data, batch_size) or _NoModel(1), table, 1)

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        return self.inner.shortened(schedule, share)

    def within_seconds(self, seconds: float, rows: Rows) -> Config:
        return self.inner.within_seconds(seconds, rows)
