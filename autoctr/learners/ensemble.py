"""A weighted mean of several models' logits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config, ensemble_of
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.calibration import Calibrator
from autoctr.learners.fit import fit
from autoctr.learners.learner import Learner
from autoctr.learners.options import FitOptions
from autoctr.learners.per_label import PerLabelModel
from autoctr.learners.registry import learner_for, load_model, register_learner, save_model, warm_start_model
from autoctr.learners.rules.learner import without_rules
from autoctr.learners.transformed import TransformedModel
from autoctr.metrics.scores import measure_rows


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number}"


class EnsembleModel(Model):
    def __init__(self, members: Sequence[Model], weights: Sequence[float]) -> None:
        super().__init__(negative_rate=1)  # each member corrects for downsampling itself
        self.members, self.weights = members, weights

    @property
    def parameter_count(self) -> int:
        return sum(member.parameter_count for member in self.members)

    def raw_logits(self, rows: Rows) -> NDArray[np.float64]:
        return np.average([member.logits(rows) for member in self.members], axis=0, weights=self.weights)

    def save(self, folder: Path) -> None:
        for number, member in enumerate(self.members):
            member_folder(folder, number).mkdir()
            save_model(member, member_folder(folder, number))


@register_learner("ensemble")
class EnsembleLearner(Learner):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.members, self.weights = zip(*config.members(), strict=True)

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        starts = dict(enumerate(options.start.members)) if isinstance(options.start, EnsembleModel) else {}
        fits = [fit(one, data, monitor, options.part(n, starts.get(n))) for n, one in enumerate(self.members)]
        model = EnsembleModel([member.model for member in fits], self.weights)
        if all(len(member.logits) == len(data.valid) for member in fits):
            logits = np.average([member.logits for member in fits], axis=0, weights=self.weights)
        else:
            logits = model.logits(data.valid)
        resolved = ensemble_of([member.config for member in fits], self.weights)
        schedule = Schedule(parts=tuple(member.schedule for member in fits))
        valid, is_cut_short = measure_rows(logits, data.valid), any(one.is_cut_short for one in fits)
        return Fit(model, resolved, valid, logits, schedule, is_cut_short=is_cut_short)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        models = [
            load_model(member_folder(folder, number), one, schema, negative_rate, device)
            for number, one in enumerate(self.members)
        ]
        return EnsembleModel(models, self.weights)

    def check_warm_start(self, model: Model) -> None:
        for config, member in self._paired(model):
            learner_for(config).check_warm_start(member)

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        members = [
            warm_start_model(one, config, schema, ids, negative_rate) for config, one in self._paired(model)
        ]
        return EnsembleModel(members, self.weights)

    def _paired(self, model: Model) -> list[tuple[Config, Model]]:
        assert isinstance(model, EnsembleModel)
        return list(zip(self.members, model.members, strict=True))


def members_of(config: Config, model: Model) -> list[tuple[Config, Model, float, Calibrator]]:
    """The single models inside `model`, each with a weight and the map from its raw logits.

    The weights sum to 1, and the weighted sum of the mapped logits is the model's.
    """
    if not isinstance(model, EnsembleModel):
        return [(config, model, 1.0, model.calibrator)]
    listed = zip(config.with_folds_as_members().members(), model.members, strict=True)
    return [
        (own, member, weight / sum(model.weights), member.calibrator.then(model.calibrator))
        for (own, weight), member in listed
    ]


def single_models(model: Model) -> list[Model]:
    """The models inside blends, bags, models for each label and rules."""
    if isinstance(model, EnsembleModel | PerLabelModel):
        inside = model.members if isinstance(model, EnsembleModel) else model.models
        return [single for one in inside for single in single_models(one)]
    return [without_rules(model)]


def fields_read(model: Model) -> set[str] | None:
    """Those that any of its models reads, or None if one reads them all."""
    names = set[str]()
    for one in single_models(model):
        if not (isinstance(one, TransformedModel) and one.transforms.selection):
            return None
        names |= one.transforms.selection.names | set(one.transforms.schema.ruled)
    return names
