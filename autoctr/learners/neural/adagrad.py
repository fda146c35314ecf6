"""`train.optimizer: adagrad`: a shallow network's weights, stepped for every row by a compiled loop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from autoctr.config.train import LARGE_LOG, AdaGradConfig
from autoctr.errors import DivergedError
from autoctr.kernels import adagrad
from autoctr.kernels.common import Array
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.nn.blocks.basic import Linear
from autoctr.nn.blocks.factorisation import FM, FwFM
from autoctr.nn.blocks.pair_tables import FFM
from autoctr.nn.network import Network

_CALLS_PER_EPOCH = 32  # at least. Between two calls the rate is annealed
_SHRINKS_PER_EPOCH = 64  # at most, since `l2` shrinks the whole table
_MOST_FIXED_WIDTH = 32
_MOST_ROWS_PER_CALL = 16_384
_CACHED_ROWS = 2048  # a vocabulary of this size stays in the processor's cache
_PAIRS = {Linear: adagrad.LINEAR, FM: adagrad.FM, FwFM: adagrad.FWFM, FFM: adagrad.FFM}


def rows_per_call(rows: int) -> int:
    return min(max(math.ceil(rows / _CALLS_PER_EPOCH), 2), _MOST_ROWS_PER_CALL)


class ShallowWeights:
    """A network's own memory, as the kernel takes it. `rows` are those of its training log."""

    def __init__(self, network: Network, rows: int) -> None:
        blocks: dict[type, Any] = {type(block): block for block in network.modules() if type(block) in _PAIRS}
        self.pairs = max(_PAIRS[kind] for kind in blocks)
        linear = blocks[Linear].weights
        owner = blocks.get(FFM) or network.embedding
        vectors = owner.vectors.table.weight if owner else torch.empty(len(linear.table.weight), 0)
        strengths = blocks[FwFM].strengths if FwFM in blocks else torch.empty(0)
        tensors = network.head.bias, linear.table.weight.flatten(), vectors, strengths
        self.weights = tuple(tensor.detach().numpy() for tensor in tensors)
        effects = network.position_effects
        self.effects = None if effects is None else effects.detach().numpy()[:, 0]

        fields = network.layout.fields
        is_worth_compiling = rows >= LARGE_LOG and vectors.shape[1] <= _MOST_FIXED_WIDTH
        self.fixed = (0,) * (vectors.shape[1] + 1) if is_worth_compiling else ()
        sizes = network.layout.sizes
        self.slots = (
            np.array([linear.offsets[field.vocabulary] for field in fields for _ in field.slots], np.int64),
            np.array([0, *(field.slots.stop for field in fields)], np.uint32),
            np.array(
                [
                    0
                    if field in linear.sequences
                    else len(field.slots) ** (-0.5 * (field in linear.projected))
                    for field in fields
                ],
                np.float32,
            ),
            np.array(
                [slot for one in fields if sizes[one.vocabulary] > _CACHED_ROWS for slot in one.slots],
                np.uint32,
            ),
        )

    def logits(self, ids: Array, scales: Array, positions: Array | None) -> Array:
        """Several times as fast as the network itself."""
        logits, nothing = np.zeros(len(ids), np.float32), np.empty(0, np.float32)
        if self.effects is not None:
            logits += self.effects[0 if positions is None else positions]
        rows, zero = (ids, scales, nothing, nothing, logits), np.float32(0)
        adagrad.adagrad_rows(
            rows, self.slots, self.weights, (nothing,) * 4, self.pairs, zero, zero, self.fixed
        )
        return logits


class AdaGrad(ShallowWeights):
    """After a warm start, `l2` pulls towards the starting weights."""

    def __init__(self, network: Network, config: AdaGradConfig, rows: int, *, is_warm_start: bool) -> None:
        super().__init__(network, rows)
        self.config, self.rows = config, rows
        self.learning_rate, self.annealing, self.steps = config.learning_rate, 1.0, 0
        self.shrunk_at = 0  # steps
        self.squares = tuple(np.ones(len(array), np.float32) for array in self.weights)
        if self.effects is not None:
            self.squares = (np.ones(len(self.effects), np.float32), *self.squares[1:])
        self.anchors = [table.copy() for table in self.weights[1:3]] if is_warm_start else None

    def step(self, batch: TrainingBatch) -> None:
        count, rate = len(batch.ids), np.float32(self.learning_rate * self.annealing)
        row_weights = np.ones(count, np.float32) if batch.weights is None else batch.weights.numpy()
        offsets = np.zeros(count, np.float32) if batch.offsets is None else batch.offsets.numpy()
        rows = batch.ids.numpy(), batch.scales.numpy(), batch.labels.numpy(), row_weights, offsets
        l2 = np.float32(self.config.occurrence_l2)
        if batch.positions is None:
            squared_logits = adagrad.adagrad_rows(
                rows, self.slots, self.weights, self.squares, self.pairs, rate, l2, self.fixed
            )
        else:
            squared_logits = self._step_by_position(rows, batch.positions.numpy(), rate, l2)
        self.steps += count
        if not math.isfinite(squared_logits):
            raise DivergedError(
                f"training diverged within {self.steps:,} rows. Lower train.optimizer.learning_rate."
            )
        if self.config.l2 and (due := self.steps - self.shrunk_at) * _SHRINKS_PER_EPOCH >= self.rows:
            self._shrink(rate * np.float32(self.config.l2 * due / self.rows))
            self.shrunk_at = self.steps

    def _step_by_position(
        self, rows: Sequence[Array], positions: Array, rate: np.float32, l2: np.float32
    ) -> float:
        """Each position's rows in turn, with the bias plus its effect as the bias that they train."""
        assert self.effects is not None
        total, (bias, *others), order = 0.0, self.weights, np.argsort(positions, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(positions[order])) + 1):
            own = slice(positions[places[0]], positions[places[0]] + 1)
            weights, squares = (bias + self.effects[own], *others), (self.squares[0][own], *self.squares[1:])
            picked = tuple(part[places] for part in rows)
            total += adagrad.adagrad_rows(
                picked, self.slots, weights, squares, self.pairs, rate, l2, self.fixed
            )
            self.effects[own] = weights[0] - bias
        return total

    def _shrink(self, amount: np.float32) -> None:
        """The proximal step of L2, so that no amount can overshoot."""
        for number, (table, squares) in enumerate(zip(self.weights[1:3], self.squares[1:3], strict=True)):
            kept: Array = 1 / (1 + amount / np.sqrt(squares))
            kept = kept if table.ndim == 1 else kept[:, None]
            table *= kept
            if self.anchors:
                table += (1 - kept) * self.anchors[number]

    def check(self) -> None:
        """Every step has already checked."""

    def release(self) -> None:
        """The network was never changed for training."""

    def tensors(self) -> dict[str, Tensor]:
        return {
            str(number): torch.from_numpy(array) for number, array in enumerate(self.squares) if array.size
        }

    def facts(self) -> dict[str, Any]:
        return {"steps": self.steps, "learning_rate": self.learning_rate, "shrunk_at": self.shrunk_at}

    def restore(self, facts: dict[str, Any]) -> None:
        self.steps, self.learning_rate = facts["steps"], facts["learning_rate"]
        self.shrunk_at = facts.get("shrunk_at", self.steps)
