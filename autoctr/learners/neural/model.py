"""A trained network: scoring in float32, saving and loading."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.config.train import LARGE_LOG
from autoctr.data.schema import Rows, Schema
from autoctr.learners.base import Model
from autoctr.learners.hardware import torch_threads
from autoctr.learners.neural.adagrad import ShallowWeights
from autoctr.learners.neural.sizing import most_rows_to_score
from autoctr.nn.network import Network

_WEIGHTS = "network.safetensors"
_FEWEST_COMPILED_ROWS = 10_000


class NetworkModel(Model):
    def __init__(self, network: Network, batch_size: int, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.network = network
        self.batch_size = min(2 * batch_size, 4096)  # what trained at one size can score at twice that
        if network.head.bias.is_cpu:
            self.batch_size = min(self.batch_size, most_rows_to_score(network))
        self.is_compiled = False

    @classmethod
    def of(cls, network: Network, config: Config, schema: Schema, negative_rate: float) -> "NetworkModel":
        """What AdaGrad has learnt from a large log is also scored by its kernel, given many rows at once."""
        model = cls(network, config.train.rows_per_batch, negative_rate)
        is_large = any(words.total_count >= LARGE_LOG for words in schema.vocabularies.values())
        model.is_compiled = is_large and config.train.optimizer.kind == "adagrad" and network.head.bias.is_cpu
        return model

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    @torch.no_grad()
    @torch_threads()
    def raw_logits(self, rows: Rows) -> NDArray[np.float32]:
        if self.is_compiled and len(rows) >= _FEWEST_COMPILED_ROWS:
            weights = ShallowWeights(self.network, LARGE_LOG)
            return weights.logits(*self.network.layout.lookup(rows), rows.positions)
        if self.network.training:
            self.network.eval()
        device = self.network.head.bias.device
        arrays = [
            *self.network.layout.lookup(rows),
            *([] if rows.positions is None else [rows.positions.copy()]),
        ]
        batches = zip(
            *(torch.from_numpy(one).to(device).split(self.batch_size) for one in arrays), strict=True
        )
        return torch.cat([self.network(*batch).logit for batch in batches]).cpu().numpy()

    def save(self, folder: Path) -> None:
        weights = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        (folder / _WEIGHTS).write_bytes(save(weights))

    @classmethod
    @torch_threads()
    def load(
        cls, folder: Path, config: Config, schema: Schema, negative_rate: float, device: torch.device
    ) -> "NetworkModel":
        assert isinstance(config.model, NetworkConfig)
        with torch.random.fork_rng(devices=[]):  # loading should not move the caller's random state
            network = Network(config.model, schema)
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return cls.of(network.to(device), config, schema, negative_rate)
