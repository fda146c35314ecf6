"""The learner for each `model.kind`, and a model's way through it together with its calibrator."""

import json
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.learners.base import Model
from autoctr.learners.calibration import Calibrator
from autoctr.learners.custom import CustomAdapter, CustomLearner
from autoctr.learners.learner import Learner
from autoctr.learners.per_label import PerLabelLearner
from autoctr.learners.rules.learner import RuledLearner
from autoctr.learners.transformed import TransformedLearner

LearnerType = TypeVar("LearnerType", bound=type[Learner])
LEARNERS: dict[str, type[Learner]] = {}
# Imported on first use, so that only trees load XGBoost, whose OpenMP runtime can clash with torch's.
_BUILT_IN = {
    "network": "neural.learner",
    "gbdt": "trees.learner",
    "gbdt_lr": "trees.learner",
    "ensemble": "ensemble",
}
_CALIBRATOR = "calibrator.json"


def register_learner(*kinds: str) -> Callable[[LearnerType], LearnerType]:
    """Class decorator."""

    def register(learner: LearnerType) -> LearnerType:
        LEARNERS.update(dict.fromkeys(kinds, learner))
        return learner

    return register


def learner_for(config: Config) -> Learner:
    if config.has_model_per_label:
        return PerLabelLearner(config, learner_for(config.for_one_label()))
    model = config.model
    if model.kind in _BUILT_IN and model.kind not in LEARNERS:
        import_module(f"autoctr.learners.{_BUILT_IN[model.kind]}")
    learner = (CustomAdapter if isinstance(model, CustomLearner) else LEARNERS[model.kind])(config)
    learner = TransformedLearner(learner) if model.transforms else learner
    return RuledLearner(learner) if config.data.has_rules and model.kind != "ensemble" else learner


def save_model(model: Model, folder: Path) -> None:
    model.save(folder)
    (folder / _CALIBRATOR).write_text(json.dumps(asdict(model.calibrator)), encoding="utf-8")


def load_model(
    folder: Path, config: Config, schema: Schema, negative_rate: float, device: Device | None = None
) -> Model:
    model = learner_for(config.with_folds_as_members()).load(folder, schema, negative_rate, device)
    if (folder / _CALIBRATOR).exists():
        model.calibrator = Calibrator(**json.loads((folder / _CALIBRATOR).read_bytes()))
    return model


def warm_start_model(
    model: Model, config: Config, schema: Schema, ids: Renumbering, negative_rate: float
) -> Model:
    renumbered = learner_for(config).warm_start(model, schema, ids, negative_rate)
    renumbered.calibrator = model.calibrator
    return renumbered
