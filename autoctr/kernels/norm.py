"""Batch norm, ReLU and dropout on the CPU, in two passes over the batch each way."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from autoctr.kernels.common import Array, allocate, as_array, draw_dropout, part_sums, row_key, rows_of
from autoctr.kernels.compiling import kernel
from autoctr.kernels.matmul import product_of
from autoctr.kernels.simd import LANES, add_to, at_least, if_above, kept, load, store

_NO_FLOOR = np.float32(-np.inf)
MEAN, SCALE, SHIFT, INVERSE = range(4)  # the rows of a `norm_table`


def normed_layer(
    x: Tensor, linear: nn.Linear, norm: nn.BatchNorm1d, *, relus: tuple[bool, bool], rate: float
) -> Tensor:
    """dropout(ReLU(BN(ReLU(Wx + b)))), with either ReLU or none."""
    floors = [np.float32(0) if relu else _NO_FLOOR for relu in relus]
    return _Norm.apply(x, linear.weight, linear.bias, norm.weight, norm.bias, norm, floors, rate)


def dropout(x: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(x, *draw_dropout(rate))


def norm_table(x: Array, bias: Array, norm: Any, floor: np.float32 = _NO_FLOOR) -> Array:
    """Update the norm's running statistics with v = max(x + bias, floor), for x's first n columns.

    Returns [4,n], such that BN(v) = (v - MEAN)·SCALE + SHIFT. INVERSE is 1 / the deviation.
    """
    rows, origin = len(x), np.empty(len(bias), np.float32)
    _moments(x, bias, floor, origin, sums := part_sums(2, rows, len(bias)))
    offset, square = sums.sum(1, np.float64) / rows
    mean, variance = origin + offset, np.maximum(square - offset**2, 0)
    for running, now in ((norm.running_mean, mean), (norm.running_var, variance * (rows / (rows - 1)))):
        running = running.numpy()
        running += norm.momentum * (now - running)
    norm.num_batches_tracked.add_(1)
    inverse = (variance + norm.eps) ** -0.5
    return np.array([mean, as_array(norm.weight) * inverse, as_array(norm.bias), inverse], np.float32)


def through_norm(
    gradient: Array, x: Array, bias: Array, table: Array, sums: Array, floor: np.float32 = _NO_FLOOR
) -> tuple[Tensor | None, Tensor, Tensor]:
    """Turn the gradient g of BN(v) into that of x, in place. `sums` [2,parts,n] are Σg and Σg·(v - MEAN).

    Returns the gradients of the bias, which the norm cancels unless there is a floor, the gain and the shift.
    """
    to_shift, to_gain = sums.sum(1)
    to_gain *= table[INVERSE]
    offset, slope = to_shift / len(x), to_gain * table[INVERSE] / len(x)
    _through_norm(gradient, x, bias, floor, table, offset, slope, to_bias := np.zeros_like(sums[0]))
    return (
        None if floor == _NO_FLOOR else torch.from_numpy(to_bias.sum(0)),
        torch.from_numpy(to_gain),
        torch.from_numpy(to_shift),
    )


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, seed: int, level: int) -> Tensor:
        context.draw, output = (seed, level), allocate(x)
        _dropout(as_array(x).reshape(len(x), -1), seed, level, as_array(output).reshape(len(x), -1))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _Dropout.apply(gradient, *context.draw), None, None


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, *rest: Any) -> Tensor:
        (*_, norm, floors, rate), context.product = rest, product_of(x, weight)
        context.save_for_backward(projected := context.product.forward())
        values, biases = as_array(projected), as_array(bias)
        context.settings = biases, norm_table(values, biases, norm, floors[0]), *floors, *draw_dropout(rate)
        _forward(values, *context.settings, as_array(output := allocate(projected)))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (projected,), (bias, table, floor, *_), product = (
            context.saved_tensors,
            context.settings,
            context.product,
        )
        values, results = as_array(projected), as_array(passed := allocate(projected))
        sums = part_sums(2, *values.shape)
        _through_activation(as_array(gradient), values, *context.settings, results, sums)
        to_vectors = through_norm(results, values, bias, table, sums, floor)
        return product.to_x(passed), product.to_weight(passed), *to_vectors, None, None, None


@kernel
def _dropout(x: Array, seed: int, level: int, output: Array) -> None:
    rows, width = x.shape
    for row in prange(rows):
        key = row_key(seed, np.int64(row))
        for i in range(0, width, LANES):
            store(output, row, i, width - i, load(x, row, i, width - i) * kept(key, i, level))


@kernel
def _moments(x: Array, bias: Array, floor: np.float32, origin: Array, sums: Array) -> None:
    """Sum deviations from the first row, so that a large mean does not cost the variance its precision."""
    width, parts = len(bias), sums.shape[1]
    for i in range(0, width, LANES):
        store(
            origin, 0, i, width - i, at_least(floor, load(x, 0, i, width - i) + load(bias, 0, i, width - i))
        )
    for part in prange(parts):
        for row in rows_of(part, len(x)):
            for i in range(0, width, LANES):
                n = width - i
                v = at_least(floor, load(x, row, i, n) + load(bias, 0, i, n)) - load(origin, 0, i, n)
                add_to(sums, part, i, n, v)
                add_to(sums, parts + np.int64(part), i, n, v * v)


@kernel
def _forward(
    x: Array, bias: Array, table: Array, floor: float, last_floor: float, seed: int, level: int, output: Array
) -> None:
    rows, width = x.shape
    for row in prange(rows):
        key = row_key(seed, np.int64(row))
        for i in range(0, width, LANES):
            n = width - i
            centred = at_least(floor, load(x, row, i, n) + load(bias, 0, i, n)) - load(table, MEAN, i, n)
            normed = centred * load(table, SCALE, i, n) + load(table, SHIFT, i, n)
            store(output, row, i, n, at_least(last_floor, normed) * kept(key, i, level))


@kernel
def _through_activation(
    gradient: Array,
    x: Array,
    bias: Array,
    table: Array,
    floor: float,
    last_floor: float,
    seed: int,
    level: int,
    output: Array,
    sums: Array,
) -> None:
    (rows, width), parts = x.shape, sums.shape[1]
    for part in prange(parts):
        for row in rows_of(part, rows):
            key = row_key(seed, row)
            for i in range(0, width, LANES):
                n = width - i
                centred = at_least(floor, load(x, row, i, n) + load(bias, 0, i, n)) - load(table, MEAN, i, n)
                normed = centred * load(table, SCALE, i, n) + load(table, SHIFT, i, n)
                passed = if_above(normed, last_floor, load(gradient, row, i, n) * kept(key, i, level), 0)
                store(output, row, i, n, passed)
                add_to(sums, part, i, n, passed)
                add_to(sums, parts + np.int64(part), i, n, passed * centred)


@kernel
def _through_norm(
    gradient: Array,
    x: Array,
    bias: Array,
    floor: float,
    table: Array,
    offset: Array,
    slope: Array,
    sums: Array,
) -> None:
    width = len(bias)
    for part in prange(len(sums)):
        for row in rows_of(part, len(x)):
            for i in range(0, width, LANES):
                n = width - i
                v = load(x, row, i, n) + load(bias, 0, i, n)
                fitted = load(offset, 0, i, n) + (v - load(table, MEAN, i, n)) * load(slope, 0, i, n)
                passed = load(table, SCALE, i, n) * (load(gradient, row, i, n) - fitted)
                if floor > _NO_FLOOR:
                    passed = if_above(v, floor, passed, 0)
                    add_to(sums, part, i, n, passed)
                store(gradient, row, i, n, passed)
