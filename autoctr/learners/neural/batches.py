"""Shuffled training batches, sliced from arrays a chunk at a time so that rows can stay on disk."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autoctr.config.train import LARGE_LOG, TrainConfig
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.features.layout import Layout
from autoctr.learners.base import CELLS_PER_CHUNK
from autoctr.resources import available_memory

_MOST_KEPT_BYTES, _MOST_KEPT_SHARE = 600_000_000, 0.1
_RUNS = 250_000  # larger logs are shuffled as about this many runs of neighbouring rows, to read less
_MIXED_RUNS = 64  # so few stay in the processor's cache while their rows are mixed


class TrainingBatch(NamedTuple):
    ids: Tensor  # [B,S]
    scales: Tensor  # [B,S]
    labels: Tensor  # [B], or [B,K] for several
    weights: Tensor | None  # [B], with mean 1 over the training rows
    positions: Tensor | None = None  # [B]
    requests: Tensor | None = None  # [B], for a listwise loss; the rows of a request are neighbours
    offsets: Tensor | None = None  # like `labels`; added to the logits

    def at(self, index: slice | Tensor) -> "TrainingBatch":
        return self.changed(lambda part: part[index])

    def to(self, device: torch.device) -> "TrainingBatch":
        return self.changed(lambda part: part.to(device))

    def changed(self, change: Callable[[Tensor], Tensor]) -> "TrainingBatch":
        parts: list[Any] = [None if part is None else change(part) for part in self]
        return TrainingBatch(*parts)


def even_batches(chunk: TrainingBatch, config: TrainConfig) -> Iterator[TrainingBatch]:
    """A last batch of a few rows would be noisy, and batch norm cannot train on one."""
    rows = len(chunk.ids)
    count = min(math.ceil(rows / config.rows_per_batch), rows // 2)
    for batch in range(count):
        yield chunk.at(slice(batch * rows // count, (batch + 1) * rows // count))


def _ahead(chunks: Iterator[TrainingBatch]) -> Iterator[TrainingBatch]:
    """Another thread prepares each chunk while the one before it trains."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk


class _Requests:
    """The rows of each request. One of over `most` rows counts as several."""

    def __init__(self, requests: NDArray[np.int64], most: int) -> None:
        self.order = np.argsort(requests, kind="stable")
        ordered = requests[self.order]
        ranks = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        self.starts = np.flatnonzero(ranks % most == 0)
        self.sizes = np.diff(self.starts, append=len(ordered))

    def rows_of(self, picked: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Their row numbers, and where in those each request ends."""
        sizes = self.sizes[picked]
        ends = sizes.cumsum()
        return self.order[np.repeat(self.starts[picked] - (ends - sizes), sizes) + np.arange(ends[-1])], ends


def _cuts(ends: NDArray[np.int64], size: int) -> list[int]:
    """The bounds of nearly even parts of about `size` rows, and at least 2, that keep requests whole."""
    rows, cuts = int(ends[-1]), [0]
    count = math.ceil(rows / size)
    for end in ends[np.searchsorted(ends, np.arange(1, count) * rows // count)].tolist():
        if cuts[-1] + 2 <= end <= rows - 2:
            cuts.append(end)
    return [*cuts, rows]


class Batches:
    """Cuts each epoch into equal validation intervals. For a listwise loss, it shuffles whole requests."""

    def __init__(self, rows: Rows, layout: Layout, config: TrainConfig, device: torch.device) -> None:
        self.rows, self.layout, self.config, self.device = rows, layout, config, device
        self.random = np.random.default_rng(config.seed)
        self.run_length = max(1, len(rows) // _RUNS)
        self.run_count = math.ceil(len(rows) / self.run_length)
        self.chunk_rows = max(4 * config.rows_per_batch, CELLS_PER_CHUNK // layout.slot_count)
        # Its loop is so quick that fetching the rows takes as long, and it leaves further threads idle.
        self._is_long_adagrad = config.optimizer.kind == "adagrad" and len(rows) >= LARGE_LOG
        self.requests = None
        if config.listwise:
            assert rows.requests is not None
            self.requests = _Requests(rows.requests, min(config.rows_per_batch, len(rows) // 2))
            self.run_count = len(self.requests.sizes)
        self.intervals_per_epoch = min(config.validations_per_epoch(len(rows)), self.run_count // 2)
        self.mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean(dtype=np.float64))

    def random_state(self) -> dict[str, Any]:
        return {"host": self.random.bit_generator.state}

    def set_random_state(self, state: dict[str, Any]) -> None:
        self.random.bit_generator.state = state["host"]

    def intervals(self) -> Iterator[Iterator[TrainingBatch]]:
        while True:
            for runs in np.array_split(self._order_of_runs(), self.intervals_per_epoch):
                yield (
                    self._of_requests(*self.requests.rows_of(runs)) if self.requests else self._batches(runs)
                )

    def _order_of_runs(self) -> NDArray[np.int64]:
        if self.config.shuffle:
            return self.random.permutation(self.run_count)
        requests = self.requests
        return np.argsort(requests.order[requests.starts]) if requests else np.arange(self.run_count)

    def _batches(self, runs: NDArray[np.int64]) -> Iterator[TrainingBatch]:
        chunk_rows = max(self.chunk_rows, 4 * self.run_length)
        parts = np.array_split(runs, math.ceil(len(runs) * self.run_length / chunk_rows))
        chunks: Iterator[TrainingBatch] = map(self._chunk_of_runs, parts)
        for chunk in _ahead(chunks) if self._is_long_adagrad and (self.config.threads or 1) > 1 else chunks:
            yield from even_batches(chunk, self.config)

    def _chunk_of_runs(self, runs: NDArray[np.int64]) -> TrainingBatch:
        index = (runs[:, None] * self.run_length + np.arange(self.run_length)).ravel()
        index = index[index < len(self.rows)]
        if self.config.shuffle:
            count = math.ceil(len(runs) / _MIXED_RUNS) if self._is_long_adagrad else 1
            index = np.concatenate([self.random.permutation(part) for part in np.array_split(index, count)])
        return self.chunk(index)

    def _of_requests(self, index: NDArray[np.int64], ends: NDArray[np.int64]) -> Iterator[TrainingBatch]:
        cuts = _cuts(ends, self.config.rows_per_batch)
        per_chunk = self.chunk_rows // self.config.rows_per_batch
        for first in range(0, len(cuts) - 1, per_chunk):
            own = cuts[first : first + per_chunk + 1]
            chunk = self.chunk(index[own[0] : own[-1]])
            yield from (chunk.at(slice(start - own[0], end - own[0])) for start, end in pairwise(own))

    def chunk(self, index: NDArray[np.int64]) -> TrainingBatch:
        """These rows on the device, with a few cells hidden."""
        batch = self._take_rows(index)
        self._hide_cells(batch.ids.numpy(), batch.scales.numpy())
        return batch.to(self.device)

    def _take_rows(self, index: NDArray[np.int64]) -> TrainingBatch:
        if self._all_rows is None:
            is_run = not (self.config.shuffle or self.requests)  # which a slice reads without a copy
            return self.looked_up(self.rows[index[0] : index[-1] + 1] if is_run else self.rows[index])
        # NumPy asks the system for huge pages, so this is twice as quick as torch.
        return self._all_rows.changed(lambda part: torch.from_numpy(part.numpy().take(index, 0)))

    @cached_property
    def _all_rows(self) -> TrainingBatch | None:
        """Looked up once for all epochs, if there are several and that takes little of the memory."""
        size = 8 * len(self.rows) * self.layout.slot_count
        fits = size < min(_MOST_KEPT_BYTES, _MOST_KEPT_SHARE * available_memory())
        is_one_pass = min(self.config.epochs, self.config.anneal_epochs or math.inf) <= 1
        return self.looked_up(self.rows) if fits and not is_one_pass else None

    def looked_up(self, rows: Rows) -> TrainingBatch:
        weights = None if rows.weights is None else torch.from_numpy(rows.weights / self.mean_weight)
        ids, scales = map(torch.from_numpy, self.layout.lookup(rows))
        positions = None if rows.positions is None else torch.tensor(rows.positions)
        requests = torch.tensor(rows.requests) if self.requests else None
        labels = torch.from_numpy(rows.targets.astype(np.float32))
        offsets = None if rows.offsets is None else torch.tensor(rows.offsets[:])
        return TrainingBatch(ids, scales, labels, weights, positions, requests, offsets)

    def _hide_cells(self, ids: NDArray[np.int32], scales: NDArray[np.float32]) -> None:
        """Blank a few cells of these copied rows [B,S]. Otherwise a column with no rare or missing value
        would meet its first one at prediction time, with a slot that was never trained."""

        def pick(columns: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
            cells = len(ids) * columns
            count = self.random.binomial(cells, self.config.hidden_share)
            return np.divmod(self.random.integers(max(cells, 1), size=count), max(columns, 1))

        categories, steps = self.rows.ids.shape[1], self.rows.sequences.shape[1]
        ids[pick(categories)] = UNKNOWN
        numbers = [field.slots for field in self.layout.fields if field.kind == "numeric"]
        rows, columns = pick(len(numbers))
        width = len(numbers[0]) if numbers else 0
        for slot in range(width):
            place = rows, categories + columns * width + slot
            ids[place], scales[place] = UNKNOWN, 1 / width
        rows, columns = pick(steps)
        ids[rows, ids.shape[1] - steps + columns] = UNKNOWN  # padding keeps its scale of 0
