"""Stepping one network through the batches that it is handed.

An engine neither draws batches nor decides when to stop, so several could share one pass over the rows.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.config.train import AdaGradConfig, TrainConfig
from autoctr.learners.checkpoints import Checkpoint, prefixed, under
from autoctr.learners.hardware import pick_device
from autoctr.learners.neural.adagrad import AdaGrad, rows_per_call
from autoctr.learners.neural.anchor import anchor_tables, merge_anchors
from autoctr.learners.neural.averaging import RunningAverage
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.optimiser import Optimiser
from autoctr.learners.neural.step import Stepper
from autoctr.nn.network import Network


def intervals_in(epochs: float, per_epoch: int) -> int:
    return math.ceil(epochs * per_epoch * (1 - 1e-12))


class Engine:
    """For a log of `rows` rows, whose epochs are cut into `per_epoch` intervals.

    `scored` is the network to validate and keep. A subclass sets `optimiser` and `step`.
    """

    optimiser: Optimiser[Any] | AdaGrad
    step: Callable[[TrainingBatch], None]
    grace_steps = 0  # within which a stall in validation means nothing

    def __init__(self, network: Network, config: Config, rows: int, per_epoch: int, *, is_warm: bool) -> None:
        self.network, self.settings = network, config.train
        batch_size, annealed = min(self.settings.rows_per_batch, rows), self.settings.anneal_epochs
        self.steps_per_epoch = math.ceil(rows / batch_size)
        span = self.settings.average * self.steps_per_epoch / per_epoch
        self.average = RunningAverage(network, span, batch_size) if span else None
        self.scored = self.average.network if self.average else network
        # The rate reaches 0 at the end of an interval.
        self._annealed_rows = intervals_in(annealed, per_epoch) * rows / per_epoch if annealed else math.inf
        self.rows_seen = 0

    @staticmethod
    def device(settings: TrainConfig) -> torch.device:
        return pick_device(settings.device)

    @staticmethod
    def batching(settings: TrainConfig, rows: int) -> TrainConfig:
        """The settings by which its batches are to be drawn."""
        return settings

    def train_on(self, batch: TrainingBatch) -> None:
        self.optimiser.annealing = max(0.0, 1 - (self.rows_seen + len(batch.ids) / 2) / self._annealed_rows)
        self.step(batch)
        self.rows_seen += len(batch.ids)
        if self.average:
            self.average.note_step(batch)

    def settle(self) -> None:
        """Make `scored` ready to score rows."""
        self.optimiser.check()
        if self.average:
            self.average.settle()

    def decay(self) -> None:
        self.optimiser.learning_rate *= self.settings.decay
        if self.average and self.settings.decay < 1:
            self.average.restart()

    def finish(self, weights: dict[str, Tensor]) -> None:
        """Leave `scored` a plain network, with these of its earlier weights."""
        self.optimiser.release()
        self.scored.load_state_dict(weights)
        merge_anchors(self.scored)

    def state(self) -> Checkpoint:
        """Nothing large is copied, so it must be saved before the next step."""
        self.optimiser.check()
        device, average = self.network.head.bias.device, self.average
        facts = {"optimiser": self.optimiser.facts()}
        tensors = self._live_tensors() | {"random.cpu": torch.get_rng_state()}
        if device.type == "cuda":
            tensors["random.cuda"] = torch.cuda.get_rng_state(device)
        if average:
            facts["average"] = {
                "steps": average.steps,
                "updated_at": average.updated_at,
                "recent": len(average.recent),
            }
            for number, batch in enumerate(average.recent):
                parts = {name: one.clone() for name, one in batch._asdict().items() if one is not None}
                tensors |= prefixed(f"recent.{number}", parts)
        return Checkpoint(facts, tensors)

    def restore(self, saved: Checkpoint, rows_seen: int) -> None:
        device, average, self.rows_seen = self.network.head.bias.device, self.average, rows_seen
        for name, tensor in self._live_tensors().items():
            tensor.copy_(saved.tensors[name])
        self.optimiser.restore(saved.facts["optimiser"])
        torch.set_rng_state(saved.tensors["random.cpu"].clone())
        if device.type == "cuda":
            torch.cuda.set_rng_state(saved.tensors["random.cuda"].clone(), device)
        if average:
            facts = saved.facts["average"]
            average.steps, average.updated_at = facts["steps"], facts["updated_at"]
            for number in range(facts["recent"]):
                parts = under(f"recent.{number}", saved.tensors)
                batch = TrainingBatch(parts["ids"], parts["scales"], parts["labels"], parts.get("weights"))
                average.recent.append(batch.changed(lambda part: part.to(device, copy=True)))

    def _live_tensors(self) -> dict[str, Tensor]:
        tensors = prefixed("network", self.network.state_dict()) | prefixed(
            "optimiser", self.optimiser.tensors()
        )
        return tensors | (prefixed("average", self.scored.state_dict()) if self.average else {})


class AdamEngine(Engine):
    def __init__(self, network: Network, config: Config, rows: int, per_epoch: int, *, is_warm: bool) -> None:
        assert isinstance(config.model, NetworkConfig)
        if is_warm:
            anchor_tables(network)
        super().__init__(network, config, rows, per_epoch, is_warm=is_warm)
        self.step = stepper = Stepper(network, config.model.loss, config.train, self.steps_per_epoch)
        self.optimiser, self.grace_steps = stepper.optimiser, config.train.grace_steps


class AdaGradEngine(Engine):
    def __init__(self, network: Network, config: Config, rows: int, per_epoch: int, *, is_warm: bool) -> None:
        assert isinstance(config.train.optimizer, AdaGradConfig)
        super().__init__(network, config, rows, per_epoch, is_warm=is_warm)
        self.optimiser = adagrad = AdaGrad(network, config.train.optimizer, rows, is_warm_start=is_warm)
        self.step = adagrad.step

    @staticmethod
    def device(settings: TrainConfig) -> torch.device:
        return pick_device("cpu")

    @staticmethod
    def batching(settings: TrainConfig, rows: int) -> TrainConfig:
        return settings.model_copy(update={"batch_size": rows_per_call(rows)})


ENGINES: dict[str, type[Engine]] = {"adam": AdamEngine, "adagrad": AdaGradEngine}  # by `train.optimizer`
