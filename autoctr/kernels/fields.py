"""Moving short vectors about on the CPU, which torch does one number at a time."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.kernels.common import Array, allocate, as_array, parts_in, rows_of
from autoctr.kernels.compiling import kernel
from autoctr.kernels.simd import LANES, load, repeated, store


class Slots(NamedTuple):
    offsets: Array  # [S], the first table row of each slot's vocabulary
    starts: Array  # [F+1], each field's first slot
    lists: int  # the last so many fields are lists, where a scale of 0 is padding


class Pool(torch.autograd.Function):
    """Each field's Σ scale·vector over its slots, divided for a list by its length. [B,F,w].

    They are read straight from the table. `vectors` [B,S,w] only stands for them, to get their gradient.
    Also gives their rows [B,S], with -1 for padding.
    """

    @staticmethod
    def forward(
        context: Any, vectors: Tensor | None, table: Tensor, ids: Tensor, scales: Tensor, slots: Slots
    ) -> Any:
        context.weights, context.starts = as_array(scales).copy(), slots.starts
        output = allocate(table, len(ids), len(slots.starts) - 1, table.shape[1])
        rows = np.empty(ids.shape, np.int64)
        _pool(as_array(table), as_array(ids), *slots, context.weights, rows, as_array(output))
        return output, rows

    @staticmethod
    def backward(context: Any, gradient: Tensor, _: None) -> Any:
        to_vectors = allocate(gradient, *context.weights.shape, gradient.shape[2])
        _spread(as_array(gradient), context.weights, context.starts, as_array(to_vectors))
        return to_vectors, None, None, None, None


class Swap(torch.autograd.Function):
    """[B,m,n,w] -> [B,n,m,w], contiguous."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        _swap(parts_in(len(x)), as_array(x), as_array(output := allocate(x.transpose(1, 2))))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return Swap.apply(gradient)


@kernel
def _pool(
    table: Array,
    ids: Array,
    offsets: Array,
    starts: Array,
    lists: int,
    weights: Array,
    places: Array,
    output: Array,
) -> None:
    """`weights` come as the scales, and those of lists are divided in place."""
    rows, fields, width = output.shape
    for row in prange(rows):
        for slot in range(len(offsets)):
            places[row, slot] = ids[row, slot] + offsets[slot]
        for field in range(fields - lists, fields):
            count = 0
            for slot in range(starts[field], starts[field + 1]):
                count += weights[row, slot] != 0
            share = np.float32(1) / np.float32(max(count, 1))
            for slot in range(starts[field], starts[field + 1]):
                places[row, slot] = places[row, slot] if weights[row, slot] != 0 else -1
                weights[row, slot] *= share
    for row in prange(rows):  # in a loop of their own, the table's cache misses overlap
        for field in range(fields):
            for i in range(0, width, LANES):
                pooled = repeated(0)
                for slot in range(starts[field], starts[field + 1]):
                    pooled += load(table, max(places[row, slot], 0), i, width - i) * weights[row, slot]
                store(output, np.int64(row) * fields + field, i, width - i, pooled)


@kernel
def _spread(gradient: Array, weights: Array, starts: Array, to_vectors: Array) -> None:
    (rows, fields, width), slots = gradient.shape, weights.shape[1]
    for row in prange(rows):
        for field in range(fields):
            for i in range(0, width, LANES):
                passed = load(gradient, np.int64(row) * fields + field, i, width - i)
                for slot in range(starts[field], starts[field + 1]):
                    store(to_vectors, np.int64(row) * slots + slot, i, width - i, passed * weights[row, slot])


@kernel
def _swap(parts: int, x: Array, output: Array) -> None:
    rows, outer, inner, width = x.shape
    places = outer * inner
    for part in prange(parts):
        sources = np.empty(places, np.int64)
        for place in range(places):
            sources[place] = place % outer * inner + place // outer
        for i in range(0, width, LANES):
            for row in rows_of(part, rows):
                for place in range(places):
                    lanes = load(x, row * places + sources[place], i, width - i)
                    store(output, row * places + place, i, width - i, lanes)
