"""The one entry to training, which `search` and `train` share."""

import time
from dataclasses import replace
from pathlib import Path

import torch

from autoctr.config.config import Config
from autoctr.data.schema import Schema
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Fit, Model, Monitor, TrainingData
from autoctr.learners.hardware import resolve_hardware
from autoctr.learners.network import fit_network
from autoctr.learners.network_model import NetworkModel
from autoctr.learners.trees import TreeModel, fit_trees


def fit(config: Config, data: TrainingData, monitor: Monitor | None = None) -> Fit:
    started = time.monotonic()
    learner = fit_network if config.model.kind == "network" else fit_trees
    try:
        result = learner(resolve_hardware(config), data, monitor or Monitor())
    except (MemoryError, RuntimeError) as error:
        # On the CPU, torch reports a failed allocation as a plain RuntimeError.
        if not (
            isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
        ):
            raise
        raise UnsuitableModelError("ran out of memory. Lower train.batch_size or the model's size.") from None
    return replace(result, seconds=time.monotonic() - started)


def load_model(folder: Path, config: Config, schema: Schema, negative_rate: float) -> Model:
    kind = NetworkModel if config.model.kind == "network" else TreeModel
    return kind.load(folder, config, schema, negative_rate)
