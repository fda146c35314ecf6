"""The learner for each `model.kind`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.data.schema import Schema
from autoctr.learners.base import Model
from autoctr.learners.learner import Learner
from autoctr.learners.recency import RecencyLearner
from autoctr.learners.target_encoded import TargetEncodedLearner

LearnerType = TypeVar("LearnerType", bound=type[Learner])
LEARNERS: dict[str, type[Learner]] = {}
# Imported on first use, so that only trees load XGBoost, whose OpenMP runtime can clash with torch's.
_BUILT_IN = {
    "network": "neural.learner",
    "gbdt": "trees.learner",
    "gbdt_lr": "trees.learner",
    "ensemble": "ensemble",
}


def register_learner(*kinds: str) -> Callable[[LearnerType], LearnerType]:
    """Class decorator."""

    def register(learner: LearnerType) -> LearnerType:
        LEARNERS.update(dict.fromkeys(kinds, learner))
        return learner

    return register


def learner_for(config: Config) -> Learner:
    model = config.model
    if model.kind not in LEARNERS:
        import_module(f"autoctr.learners.{_BUILT_IN[model.kind]}")
    learner = LEARNERS[model.kind](config)
    if model.kind != "ensemble" and model.recency:
        learner = RecencyLearner(learner, model.recency)
    if model.kind == "ensemble" or model.statistics is None:
        return learner
    return TargetEncodedLearner(learner, model.statistics)


def load_model(
    folder: Path, config: Config, schema: Schema, negative_rate: float, device: Device | None = None
) -> Model:
    return learner_for(config).load(folder, schema, negative_rate, device)
