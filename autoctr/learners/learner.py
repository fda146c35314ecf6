"""The Learner interface, which hides the kind of a model from the rest of the package."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Protocol

from autoctr.config.config import Config
from autoctr.config.embedding import FeaturesConfig
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.transform import Transforms
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.options import FitOptions
from autoctr.learners.rules.rules import Rules
from autoctr.nn.network import Network


class Exporter(Protocol):
    """What `serving` can write of one model."""

    def add_rules(self, rules: Rules) -> None: ...

    def add_transforms(self, transforms: Transforms) -> None: ...

    def add_network(self, network: Network, features: FeaturesConfig) -> None: ...

    def add_trees(self, model: Any) -> None: ...


class Learner(ABC):
    """Trains and loads the models of one config. Only `fit` and `load` are required.

    `negative_rate` is the share of the training negatives that downsampling kept.
    """

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit: ...

    @abstractmethod
    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        """The inverse of `Model.save`. `device` overrides the config's for scoring."""

    def check_warm_start(self, model: Model) -> None:
        """Raises unless training can continue from `model`."""
        raise self._unsupported("continued")

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        """`model` for the grown vocabularies of `schema`. A new id starts as the unknown value."""
        raise self._unsupported("continued")

    def export(self, model: Model, exporter: Exporter) -> None:
        raise self._unsupported("exported")

    def count_parameters(self, data: TrainingData) -> int | None:
        """A lower bound, if one is known before training."""
        return None

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model | None:
        """A model no larger and no slower than the trained one, if there is one before training."""
        return None

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        """For a model that grows as it trains: the config that stops at this share of the schedule."""
        return None

    def _unsupported(self, action: str) -> UnsuitableModelError:
        return UnsuitableModelError(f"A model of kind {self.config.model.kind} cannot be {action}.")
