"""One training step."""

from typing import Any

import torch
from torch import nn

from autoctr.config.model import TowerLoss
from autoctr.config.train import TrainConfig
from autoctr.kernels.common import fused, keep_freed_memory
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.optimiser import DeviceOptimiser, HostOptimiser, Optimiser
from autoctr.nn.loss import Listwise, training_loss
from autoctr.nn.network import Network

_CHECK_EVERY = 256  # steps; also keeps the host, which watches the clock, from running far ahead of a GPU


class Stepper:
    def __init__(self, network: Network, loss: TowerLoss, config: TrainConfig, steps_per_epoch: int) -> None:
        self.network, self.loss, self.listwise = network, loss, config.listwise
        device = network.head.bias.device
        kind = HostOptimiser if device.type == "cpu" else DeviceOptimiser
        self.optimiser: Optimiser[Any] = kind(network, config, steps_per_epoch)
        keep_freed_memory()
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=config.precision == "bf16")
        self.norms = {
            module: module.momentum
            for module in network.modules()
            if isinstance(module, nn.BatchNorm1d) and module.momentum
        }
        self.settled_after = max((1 / momentum + 1 for momentum in self.norms.values()), default=0)

    def begin(self) -> None:
        """What comes before a step's forward pass."""
        optimiser = self.optimiser
        optimiser.advance()
        if optimiser.steps <= self.settled_after:
            # A plain average at first: on a small log, the starting statistics would still dominate at
            # the first validations and trigger an early stop.
            for norm, momentum in self.norms.items():
                norm.momentum = max(momentum, 1 / optimiser.steps)

    def __call__(self, batch: TrainingBatch) -> None:
        optimiser = self.optimiser
        self.begin()
        with self.autocast, fused(isinstance(optimiser, HostOptimiser)):
            output = self.network(batch.ids, batch.scales, batch.positions, batch.offsets)
        listwise = None if batch.requests is None else Listwise(self.listwise, batch.requests)
        training_loss(self.loss, output, batch.labels, batch.weights, listwise).backward()
        optimiser.apply()
        if optimiser.steps % _CHECK_EVERY == 0:
            optimiser.check()
