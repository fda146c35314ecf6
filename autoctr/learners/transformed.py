"""Any model, given the values of its feature transforms beside its columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.features.transform import Transforms, fit_transforms
from autoctr.kernels.compiling import without_compiling
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.level import newest_rows
from autoctr.learners.options import FitOptions


class TransformedModel(Model):
    def __init__(self, inner: Model, transforms: Transforms, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.inner, self.transforms = inner, transforms

    @property
    def parameter_count(self) -> int:
        return self.inner.parameter_count + self.transforms.parameter_count

    def cells_per_row(self, rows: Rows) -> int:
        return rows.width + self.transforms.width

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return self.inner.raw_logits(self.transforms.added_to(rows))

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        self.transforms.save(folder)


class _NoModel(Model):
    """Stands for a model of which nothing is known yet, so that its transforms alone can be measured."""

    parameter_count = 0

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return np.zeros(len(rows))

    def save(self, folder: Path) -> None:
        pass


class TransformedLearner(Learner):
    def __init__(self, inner: Learner) -> None:
        super().__init__(inner.config)
        self.inner, self.settings = inner, inner.config.model.transforms

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        earlier, started = None, without_compiling()
        if isinstance(options.start, TransformedModel):
            earlier, options = options.start.transforms, replace(options, start=options.start.inner)
        transforms, transformed = fit_transforms(self.settings, data, monitor.check_time, earlier)
        seconds = without_compiling() - started
        if options.start and transforms.moves:
            ids = transforms.completed(*transforms.moves)
            start = self.inner.warm_start(options.start, transforms.schema, ids, data.negative_rate)
            options = replace(options, start=start)
        if options.synthetic is not None:  # these get their values as new rows do
            options = replace(options, synthetic=transforms.added_to(options.synthetic))
        result = self.inner.fit(with_values := transformed(), monitor, options)
        if options.schedule and data.split_by == "time":
            newest = result.model.logits(newest_rows(with_values)) - result.model.calibrator.intercept
            result = replace(result, newest_logits=newest)
        model = TransformedModel(result.model, transforms, data.negative_rate)
        return replace(result, model=model, statistics_seconds=seconds)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        transforms = Transforms.load(self.settings, folder, schema)
        inner = self.inner.load(folder, transforms.schema, negative_rate, device)
        return TransformedModel(inner, transforms, negative_rate)

    def check_warm_start(self, model: Model) -> None:
        assert isinstance(model, TransformedModel)
        self.inner.check_warm_start(model.inner)

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(model, TransformedModel)
        transforms = model.transforms.renumbered(schema, ids)
        inner = self.inner.warm_start(
            model.inner, transforms.schema, transforms.completed(ids), negative_rate
        )
        return TransformedModel(inner, transforms, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        assert isinstance(model, TransformedModel)
        exporter.add_transforms(model.transforms)
        self.inner.export(model.inner, exporter)

    def count_parameters(self, data: TrainingData) -> int:
        """This fits the transforms, and training then finds in the cache what they keep there."""
        transforms = fit_transforms(self.settings, data)[0]
        inner = self.inner.count_parameters(replace(data, schema=transforms.schema))
        return transforms.parameter_count + (inner or 0)

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model:
        transforms = fit_transforms(self.settings, data)[0]
        inner = self.inner.untrained_model(replace(data, schema=transforms.schema), batch_size)
        return TransformedModel(inner or _NoModel(1), transforms, 1)

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        return self.inner.shortened(schedule, share)
