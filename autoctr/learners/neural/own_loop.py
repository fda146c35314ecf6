"""Training as `train` does it, where the user runs each forward and backward pass."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.train import AdaGradConfig, TrainConfig
from autoctr.errors import AutoCTRError, DivergedError
from autoctr.learners.neural.adagrad import AdaGrad, rows_per_call
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.engine import AdamEngine, Engine
from autoctr.learners.neural.step import Stepper
from autoctr.learners.neural.trainer import NetworkTrainer
from autoctr.nn.network import Network
from autoctr.nn.table import Table

_ADAGRAD_ROWS = 64  # in a batch. Larger ones stray from the compiled loop, which steps for every row


def _tables(network: Network) -> list[Table]:
    return [module for module in network.modules() if isinstance(module, Table)]


class _OwnAdam(AdamEngine):
    def __init__(self, network: Network, config: Config, rows: int, per_epoch: int, *, is_warm: bool) -> None:
        super().__init__(network, config, rows, per_epoch, is_warm=is_warm)
        stepper = self.step
        assert isinstance(stepper, Stepper)
        optimiser = stepper.optimiser
        pairs = zip(optimiser.tables, optimiser.updates, strict=True)
        optimiser.updates = [update for table, update in pairs if table.weight.requires_grad]

        def step(batch: TrainingBatch) -> None:
            stepper.begin()  # late only for the batch norms' momentum in the first few steps
            optimiser.apply()

        self.step = step


class _BatchAdaGrad(AdaGrad):
    """The compiled loop's update, from the summed gradient that backward left for a batch."""

    def __init__(self, network: Network, config: AdaGradConfig, rows: int) -> None:
        super().__init__(network, config, rows, is_warm_start=False)
        self.tables = [table for table in _tables(network) if table.weight.requires_grad]
        self.sums = {weight: torch.ones(len(weight)) for weight in (table.weight for table in self.tables)}
        others = {*network.parameters()} - {table.weight for table in _tables(network)}
        self.dense = {weight: torch.ones_like(weight) for weight in others}
        for table in self.tables:
            table.lookups = []

    @torch.no_grad()
    def step(self, batch: TrainingBatch) -> None:
        count, rate = len(batch.ids), self.learning_rate * self.annealing
        for weight, sums in self.dense.items():
            if weight.grad is not None:
                gradient, weight.grad = count * weight.grad, None
                weight.addcdiv_(gradient, sums.add_(gradient.square()).sqrt(), value=-rate)
                if not weight.isfinite().all():
                    raise DivergedError("training diverged. Lower train.optimizer.learning_rate.")
        places, uses = self._uses(batch)
        for table in self.tables:
            self._step_table(table, places, self.config.occurrence_l2 * uses, count, rate)
        self.steps += count
        if (due := self.steps - self.shrunk_at) >= rows_per_call(self.rows):
            for weight, sums in self.sums.items():
                weight.div_(1 + rate * self.config.l2 * due / self.rows / sums.sqrt()[:, None])
            self.shrunk_at = self.steps

    def _uses(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """The table row of each slot [B·S], and its share of its field times its row's weight."""
        offsets, starts, factors = self.slots[:3]
        scales, starts = batch.scales.numpy(), starts.astype(np.intp)
        means = 1 / np.add.reduceat(scales != 0, starts[:-1], 1, np.float32).clip(min=1)  # [B,F]
        uses = torch.from_numpy(abs(scales) * np.where(factors, factors, means).repeat(np.diff(starts), 1))
        uses = uses if batch.weights is None else uses * batch.weights[:, None]
        return (batch.ids + torch.from_numpy(offsets)).flatten(), uses.flatten()

    def _step_table(self, table: Table, places: Tensor, decays: Tensor, count: int, rate: float) -> None:
        assert table.lookups is not None
        weight, sums, width = table.weight, self.sums[table.weight], table.weight.shape[1]
        used = [
            (rows.flatten(), one.grad.reshape(-1, width))
            for rows, one in table.lookups
            if one.grad is not None
        ]
        table.lookups.clear()
        rows, gradients = torch.cat([one for one, _ in used]), torch.cat([one for _, one in used])
        rows, gradients = rows[rows >= 0], count * gradients[rows >= 0]
        touched, index = torch.cat([rows, places]).unique(return_inverse=True)
        gradient = weight.new_zeros(len(touched), width).index_add_(0, index[: len(rows)], gradients)
        decay = weight.new_zeros(len(touched)).index_add_(0, index[len(rows) :], decays)
        sums[touched] += gradient.square().mean(1)
        size = rate / sums[touched].sqrt()[:, None]
        weight[touched] = (weight[touched] - size * gradient) / (1 + size * decay[:, None])

    def release(self) -> None:
        for table in self.tables:
            table.lookups = None


class _OwnAdaGrad(Engine):
    def __init__(self, network: Network, config: Config, rows: int, per_epoch: int, *, is_warm: bool) -> None:
        assert isinstance(config.train.optimizer, AdaGradConfig)
        if network.head.bias.device.type != "cpu":
            raise AutoCTRError("AdaGrad trains on the CPU. Leave parts.module there, or use adam.")
        super().__init__(network, config, rows, per_epoch, is_warm=is_warm)
        self.optimiser = adagrad = _BatchAdaGrad(network, config.train.optimizer, rows)
        self.step = adagrad.step

    @staticmethod
    def batching(settings: TrainConfig, rows: int) -> TrainConfig:
        return settings.model_copy(update={"batch_size": min(_ADAGRAD_ROWS, rows_per_call(rows))})


class OwnLoop(NetworkTrainer):
    engines: ClassVar[dict[str, type[Engine]]] = {"adam": _OwnAdam, "adagrad": _OwnAdaGrad}
    waiting: TrainingBatch | None = None  # for its step

    def __iter__(self) -> Iterator[TrainingBatch]:
        """However the loop ends, the network is left plain, with its best validated weights if it has any."""
        intervals = self.batches.intervals()
        for table in _tables(self.network):
            table.lookups = table.lookups if table.weight.requires_grad else None
        try:
            while self._goes_on():
                for self.waiting in next(intervals):
                    if not self.network.training:
                        self.network.train()
                    yield self.waiting
                    if self.waiting is not None:
                        raise AutoCTRError("Call parts.step() for every batch of parts.batches().")
                self.engine.settle()
                self.progress.intervals += 1
                self._validate()
        finally:
            self.waiting = None
            self.engine.optimiser.release()
            last = self.engine.scored if self.stopping.best else self.network
            self.network.eval().load_state_dict(self.best_weights or last.state_dict())

    def step(self) -> None:
        if self.waiting is None:
            raise AutoCTRError("Call parts.step() once for each batch of parts.batches().")
        tables = [table for table in _tables(self.network) if table.lookups is not None]
        if not all(any(one.grad is not None for _, one in table.lookups or ()) for table in tables):
            raise AutoCTRError("There are no gradients to apply. Call loss.backward() before parts.step().")
        for table in tables:
            if table.weight.grad is not None:  # from a term of the user's that reads the table itself
                assert table.lookups is not None
                table.lookups.append(
                    (torch.arange(len(table.weight), device=table.weight.device), table.weight)
                )
        batch, self.waiting = self.waiting, None
        self.engine.train_on(batch)
        for table in tables:
            table.weight.grad = None
