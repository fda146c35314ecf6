"""Moving short vectors about on the CPU, which torch does one number at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.kernels.common import Array, allocate, as_array, parts_in, rows_of
from autoctr.kernels.compiling import kernel
from autoctr.kernels.simd import LANES, load, repeated, store


class Pool(torch.autograd.Function):
    """Each field's Σ scale·vector over its slots. [B,S,w], [B,S] -> [B,F,w].

    `starts` [F+1] are the fields' first slots. The last `means` fields are divided by their count of scales
    that are not 0.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor, scales: Tensor, starts: Array, means: int) -> Tensor:
        context.weights, context.starts = as_array(scales).copy(), starts
        output = allocate(vectors, len(vectors), len(starts) - 1, vectors.shape[2])
        _pool(as_array(vectors), context.weights, starts, means, as_array(output))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        to_vectors = allocate(gradient, *context.weights.shape, gradient.shape[2])
        _spread(as_array(gradient), context.weights, context.starts, as_array(to_vectors))
        return to_vectors, None, None, None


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
def _pool(vectors: Array, weights: Array, starts: Array, means: int, output: Array) -> None:
    """Also divides the `weights` of the means by their counts."""
    (rows, slots, width), fields = vectors.shape, output.shape[1]
    for row in prange(rows):
        for field in range(fields - means, fields):
            count = 0
            for slot in range(starts[field], starts[field + 1]):
                count += weights[row, slot] != 0
            share = np.float32(1) / np.float32(max(count, 1))
            for slot in range(starts[field], starts[field + 1]):
                weights[row, slot] *= share
        for field in range(fields):
            for i in range(0, width, LANES):
                pooled = repeated(0)
                for slot in range(starts[field], starts[field + 1]):
                    pooled += load(vectors, np.int64(row) * slots + slot, i, width - i) * weights[row, slot]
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
