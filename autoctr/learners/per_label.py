"""Several labels for a learner that takes one: a model for each, on the rows where it is known."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.learners.base import Fit, Model, Monitor, OutOfTimeError, Schedule
from autoctr.learners.learner import Learner
from autoctr.learners.options import FitOptions
from autoctr.metrics.scores import measure_rows


def _label_folder(folder: Path, label: int) -> Path:
    return folder / f"label-{label}"


class PerLabelModel(Model):
    def __init__(self, models: Sequence[Model]) -> None:
        super().__init__(negative_rate=1)  # several labels are never downsampled
        self.models = models

    @property
    def parameter_count(self) -> int:
        return sum(model.parameter_count for model in self.models)

    def cells_per_row(self, rows: Rows) -> int:
        return max(model.cells_per_row(rows) for model in self.models)

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return np.column_stack([model.raw_logits(rows) for model in self.models])

    def save(self, folder: Path) -> None:
        for label, model in enumerate(self.models):
            _label_folder(folder, label).mkdir()
            model.save(_label_folder(folder, label))


class PerLabelLearner(Learner):
    """`inner` is the learner of `config.for_one_label()`. An export takes the models one by one."""

    def __init__(self, config: Config, inner: Learner) -> None:
        super().__init__(config)
        self.inner = inner

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        starts = dict(enumerate(options.start.models)) if isinstance(options.start, PerLabelModel) else {}
        fits = []
        for label in range(len(data.schema.labels)):
            watching = _monitor_of(label, data.schema, monitor)
            fits.append(
                self.inner.fit(data.for_label(label), watching, options.part(label, starts.get(label)))
            )
            if fits[-1].is_cut_short:  # no config could give the labels' models these unequal lengths
                raise OutOfTimeError
        model = PerLabelModel([one.model for one in fits])
        if all(len(one.logits) == len(data.valid) for one in fits):
            logits = np.column_stack([one.logits for one in fits])
        else:
            logits = model.logits(data.valid)
        schedule = Schedule(parts=tuple(one.schedule for one in fits))
        return Fit(model, self.config, measure_rows(logits, data.valid), logits, schedule)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        folders = [_label_folder(folder, label) for label in range(len(schema.labels))]
        return PerLabelModel([self.inner.load(one, schema.for_one_label(), 1, device) for one in folders])

    def check_warm_start(self, model: Model) -> None:
        assert isinstance(model, PerLabelModel)
        self.inner.check_warm_start(model.models[0])

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(model, PerLabelModel)
        return PerLabelModel(
            [self.inner.warm_start(one, schema.for_one_label(), ids, 1) for one in model.models]
        )

    def count_parameters(self, data: TrainingData) -> int | None:
        views = map(data.for_label, range(len(data.schema.labels)))
        return sum(self.inner.count_parameters(view) or 0 for view in views) or None

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model | None:
        views = map(data.for_label, range(len(data.schema.labels)))
        models = [model for view in views if (model := self.inner.untrained_model(view, batch_size))]
        return PerLabelModel(models) if models else None

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        config = self.inner.shortened(max(schedule.parts, key=lambda part: part.length), share)
        return config and config.model_copy(update={"data": self.config.data})


def _monitor_of(label: int, schema: Schema, monitor: Monitor) -> Monitor:
    """A label's own scores are reported only if they are the whole metric."""
    whole = monitor
    if any(field.metric_weight for other, field in enumerate(schema.labels) if other != label):
        monitor = Monitor(out_of_time=monitor.out_of_time, may_keep_partial=monitor.may_keep_partial)
    return replace(monitor, on_progress=lambda share: whole.on_progress((label + share) / len(schema.labels)))
