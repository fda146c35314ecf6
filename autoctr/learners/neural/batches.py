"""Shuffled training batches, sliced from arrays a chunk at a time so that rows can stay on disk."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autoctr.config.train import TrainConfig
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.features.layout import Layout
from autoctr.learners.base import CELLS_PER_CHUNK

_RUNS = 250_000  # larger logs are shuffled as about this many runs of neighbouring rows, to read less


class TrainingBatch(NamedTuple):
    ids: Tensor  # [B,S]
    scales: Tensor  # [B,S]
    labels: Tensor  # [B]
    weights: Tensor | None  # [B], with mean 1 over the training rows

    def at(self, index: slice | Tensor) -> "TrainingBatch":
        weights = None if self.weights is None else self.weights[index]
        return TrainingBatch(self.ids[index], self.scales[index], self.labels[index], weights)


def even_batches(chunk: TrainingBatch, config: TrainConfig) -> Iterator[TrainingBatch]:
    """A last batch of a few rows would be noisy, and batch norm cannot train on one."""
    rows = len(chunk.ids)
    count = min(math.ceil(rows / config.batch_size), rows // 2)
    for batch in range(count):
        yield chunk.at(slice(batch * rows // count, (batch + 1) * rows // count))


class Batches:
    """Cuts each epoch into equal validation intervals."""

    def __init__(self, rows: Rows, layout: Layout, config: TrainConfig, device: torch.device) -> None:
        self.rows, self.layout, self.config, self.device = rows, layout, config, device
        self.random = np.random.default_rng(config.seed)
        self.run_length = max(1, len(rows) // _RUNS)
        self.run_count = math.ceil(len(rows) / self.run_length)
        self.intervals_per_epoch = min(math.ceil(len(rows) / config.validate_every), self.run_count // 2)
        self.mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean(dtype=np.float64))

    def random_state(self) -> dict[str, Any]:
        return {"host": self.random.bit_generator.state}

    def set_random_state(self, state: dict[str, Any]) -> None:
        self.random.bit_generator.state = state["host"]

    def intervals(self) -> Iterator[Iterator[TrainingBatch]]:
        while True:
            for runs in np.array_split(self.random.permutation(self.run_count), self.intervals_per_epoch):
                yield self._batches(runs)

    def _batches(self, runs: NDArray[np.int64]) -> Iterator[TrainingBatch]:
        size = self.config.batch_size
        chunk_rows = max(4 * size, 4 * self.run_length, CELLS_PER_CHUNK // self.layout.slot_count)
        for chunk in np.array_split(runs, math.ceil(len(runs) * self.run_length / chunk_rows)):
            index = (chunk[:, None] * self.run_length + np.arange(self.run_length)).ravel()
            rows = self._hide_cells(self.rows[self.random.permutation(index[index < len(self.rows)])])
            yield from even_batches(self.on_device(rows), self.config)

    def on_device(self, rows: Rows) -> TrainingBatch:
        ids, scales = (torch.from_numpy(array).to(self.device) for array in self.layout.lookup(rows))
        labels = torch.from_numpy(rows.clicks.astype(np.float32)).to(self.device)
        if rows.weights is None:
            return TrainingBatch(ids, scales, labels, None)
        weights = torch.from_numpy(rows.weights / self.mean_weight).to(self.device)
        return TrainingBatch(ids, scales, labels, weights)

    def _hide_cells(self, rows: Rows) -> Rows:
        """Blank a few cells of these copied rows. Otherwise a column with no rare or missing value would
        meet its first one at prediction time, with a slot that was never trained."""
        ids, values = np.ascontiguousarray(rows.ids), np.ascontiguousarray(rows.values)
        sequences = np.ascontiguousarray(rows.sequences)

        def pick(cells: int) -> NDArray[np.int64]:
            return self.random.integers(
                max(cells, 1), size=self.random.binomial(cells, self.config.unknown_rate)
            )

        ids.ravel()[pick(ids.size)] = UNKNOWN
        values.ravel()[pick(values.size)] = np.nan
        steps = pick(sequences.size)
        sequences.ravel()[steps] = np.minimum(sequences.ravel()[steps], UNKNOWN)  # padding stays padding
        return replace(rows, ids=ids, values=values, sequences=sequences)
