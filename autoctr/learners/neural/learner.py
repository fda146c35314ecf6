"""The learner of `kind: network`."""

from pathlib import Path

import torch

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.data.training import TrainingData
from autoctr.learners.base import Fit, Model, Monitor
from autoctr.learners.hardware import pick_device, scoring_device
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.sizing import build_if_it_fits, count_parameters
from autoctr.learners.neural.trainer import fit_network
from autoctr.learners.neural.warm_start import check_renumberable, copy_weights
from autoctr.learners.options import FitOptions
from autoctr.learners.registry import register_learner
from autoctr.learners.training_rows import as_learnt
from autoctr.nn.network import Network


@register_learner("network")
class NetworkLearner(Learner):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        assert isinstance(config.model, NetworkConfig)
        self.settings = config.model

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        data = as_learnt(data, self.config.train, is_warm_start=options.start is not None)
        return fit_network(self.config, data, monitor, options)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        return NetworkModel.load(
            folder, self.config, schema, negative_rate, scoring_device(self.config, device)
        )

    def check_warm_start(self, model: Model) -> None:
        check_renumberable(_network(model))

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        with torch.random.fork_rng(devices=[]):
            network = Network(self.settings, schema)
        copy_weights(_network(model), network, ids)
        return NetworkModel(network, self.config.train.rows_per_batch, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        exporter.add_network(_network(model), self.settings.features)

    def count_parameters(self, data: TrainingData) -> int:
        return count_parameters(self.settings, data.schema)

    def untrained_model(self, data: TrainingData, batch_size: int) -> Model:
        with torch.random.fork_rng(devices=[]):
            network = build_if_it_fits(
                self.settings, data.schema, batch_size, pick_device(self.config.train.device)
            )
        return NetworkModel(network, batch_size, 1)


def _network(model: Model) -> Network:
    assert isinstance(model, NetworkModel)
    return model.network
