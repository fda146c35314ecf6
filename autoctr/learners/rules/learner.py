"""Any model, under the rules of `data.offset` and `data.monotone`.

The model and its transforms get rows without those columns, so that they have no other road to the score.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.options import FitOptions
from autoctr.learners.rules.curves import Curves
from autoctr.learners.rules.fitting import fit_curves
from autoctr.learners.rules.rules import Rules


class RuledModel(Model):
    def __init__(self, inner: Model, rules: Rules, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.inner, self.rules = inner, rules

    @property
    def parameter_count(self) -> int:
        return self.inner.parameter_count + self.rules.curves.parameter_count

    def cells_per_row(self, rows: Rows) -> int:
        return self.inner.cells_per_row(rows)

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        rows = self.rules.applied_to(rows)
        if not self.rules.has_monotone_curves:
            return self.inner.with_offsets(rows)
        # Torch rounds a row's score by its place in the batch, which could reverse two close prices.
        assert rows.offsets is not None
        return np.add(self.inner.raw_logits(rows)[_first_alike(rows)], rows.offsets, dtype=np.float64)

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        self.rules.curves.save(folder)


def _first_alike(rows: Rows) -> NDArray[np.intp]:
    """For each row, the first that has the same inputs."""
    inputs = (
        rows.ids,
        rows.values,
        rows.sequences,
        rows.vectors,
        rows.entry_weights,
        rows.recency,
        rows.positions,
    )
    cells = np.ascontiguousarray(np.column_stack([one for one in inputs if one is not None]), np.float64)
    _, firsts, numbers = np.unique(
        cells.view(f"V{cells[0].nbytes}")[:, 0], return_index=True, return_inverse=True
    )
    return firsts[numbers]


def without_rules(model: Model) -> Model:
    return model.inner if isinstance(model, RuledModel) else model


class RuledLearner(Learner):
    def __init__(self, inner: Learner) -> None:
        super().__init__(inner.config)
        self.inner, model = inner, inner.config.model
        if not (model.learns_offset or (model.keeps_monotone and not self.config.data.offset)):
            key = "data.offset" if self.config.data.offset else "data.monotone"
            raise UnsuitableModelError(
                f"A model of kind {model.kind} cannot train from an offset to its logit, which {key} needs. "
                "Choose another model, or remove the key."
            )

    def _rules(self, curves: Curves, schema: Schema) -> Rules:
        return Rules(curves, schema, shows_monotone=self.config.model.keeps_monotone)

    def fitted_rules(self, data: TrainingData) -> Rules:
        return self._rules(fit_curves(data, of_monotone=not self.config.model.keeps_monotone), data.schema)

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        if isinstance(options.start, RuledModel):  # its weights were learnt beside these curves
            rules, options = options.start.rules, replace(options, start=options.start.inner)
        else:
            rules = self.fitted_rules(data)
        if options.synthetic is not None:
            options = replace(options, synthetic=rules.applied_to(options.synthetic))
        result = self.inner.fit(rules.for_training(data), monitor, options)
        return replace(result, model=RuledModel(result.model, rules, data.negative_rate))

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        rules = self._rules(Curves.load(folder), schema)
        return RuledModel(self.inner.load(folder, rules.schema, negative_rate, device), rules, negative_rate)

    def check_warm_start(self, model: Model) -> None:
        self.inner.check_warm_start(without_rules(model))

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(model, RuledModel)
        rules = self._rules(model.rules.curves, schema)
        inner = self.inner.warm_start(model.inner, rules.schema, ids, negative_rate)
        return RuledModel(inner, rules, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        assert isinstance(model, RuledModel)
        exporter.add_rules(model.rules)
        self.inner.export(model.inner, exporter)

    def count_parameters(self, data: TrainingData) -> int | None:
        return self.inner.count_parameters(self.fitted_rules(data).for_training(data))

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model | None:
        rules = self.fitted_rules(data)
        inner = self.inner.untrained_model(rules.for_training(data), batch_size)
        return inner and RuledModel(inner, rules, 1)

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        return self.inner.shortened(schedule, share)
