"""Batch norm, ReLU and dropout on the CPU, in two passes over the batch each way."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from autoctr.kernels import matmul
from autoctr.kernels.common import (
    PART_ROWS,
    Array,
    allocate,
    as_array,
    draw_dropout,
    kept,
    part_sums,
    read,
    row_key,
    write,
)
from autoctr.kernels.compiling import kernel

_NO_FLOOR = np.float32(-np.inf)


def normed_layer(x: Tensor, linear: nn.Linear, norm: nn.BatchNorm1d, *, relu: bool, rate: float) -> Tensor:
    """dropout(ReLU(BN(Wx + b))). The norm cancels b, so only the running mean needs it."""
    return _Norm.apply(matmul.linear(x, linear.weight), norm.weight, norm.bias, norm, linear, relu, rate)


def dropout(x: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(x, *draw_dropout(rate))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, seed: int, level: int) -> Tensor:
        context.draw, output = (seed, level), allocate(x)
        values, results = (as_array(one).reshape(len(x), -1) for one in (x, output))
        ones = np.ones(values.shape[1], np.float32)
        _forward(values, 0 * ones, ones, 0 * ones, _NO_FLOOR, seed, level, results)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _Dropout.apply(gradient, *context.draw), None, None


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, gain: Tensor, shift: Tensor, norm: Any, linear: Any, relu: bool, rate: float
    ) -> Tensor:
        rows, values, origin = len(x), as_array(x), as_array(x[0].float())
        _moments(values, origin, sums := part_sums(rows, 2, x.shape[1]))
        offset, square = sums.sum(0, np.float64) / rows
        mean, variance = (origin + offset).astype(np.float32), np.maximum(square - offset**2, 0)
        for running, now in (
            (as_array(norm.running_mean), mean + as_array(linear.bias)),
            (as_array(norm.running_var), variance * rows / (rows - 1)),
        ):
            running += norm.momentum * (now - running)
        norm.num_batches_tracked.add_(1)
        context.inverse = ((variance + norm.eps) ** -0.5).astype(np.float32)
        floor = np.float32(0) if relu else _NO_FLOOR
        context.settings = mean, as_array(gain) * context.inverse, as_array(shift), floor, *draw_dropout(rate)
        context.save_for_backward(x)
        _forward(values, *context.settings, as_array(output := allocate(x)))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (x,) = context.saved_tensors
        rows, values, to_x = len(x), as_array(x), allocate(x)
        sums = part_sums(rows, 2, x.shape[1])
        _through_activation(as_array(gradient), values, *context.settings, as_array(to_x), sums)
        to_shift, to_gain = sums.sum(0)
        to_gain *= context.inverse
        _through_norm(
            as_array(to_x), values, *context.settings[:2], to_shift / rows, to_gain * context.inverse / rows
        )
        return to_x, torch.from_numpy(to_gain), torch.from_numpy(to_shift), None, None, None, None


@kernel
def _moments(x: Array, origin: Array, sums: Array) -> None:
    """Sum deviations from one of the rows, so that a large mean does not cost the variance its precision."""
    for part in prange(len(sums)):
        for row in range(part * PART_ROWS, min((part + 1) * PART_ROWS, len(x))):
            for column in range(x.shape[1]):
                value = read(x[row, column]) - origin[column]
                sums[part, 0, column] += value
                sums[part, 1, column] += value * value


@kernel
def _forward(
    x: Array, mean: Array, scale: Array, shift: Array, floor: np.float32, seed: int, level: int, output: Array
) -> None:
    for row in prange(len(x)):
        key, results = row_key(seed, np.int64(row)), output[row]
        for column in range(x.shape[1]):
            value = (read(x[row, column]) - mean[column]) * scale[column] + shift[column]
            write(results, column, (floor if value < floor else value) * kept(key, column, level))


@kernel
def _through_activation(
    gradient: Array,
    x: Array,
    mean: Array,
    scale: Array,
    shift: Array,
    floor: np.float32,
    seed: int,
    level: int,
    output: Array,
    sums: Array,
) -> None:
    for part in prange(len(sums)):
        for row in range(part * PART_ROWS, min((part + 1) * PART_ROWS, len(x))):
            key, results = row_key(seed, np.int64(row)), output[row]
            for column in range(x.shape[1]):
                centred = read(x[row, column]) - mean[column]
                passed = read(gradient[row, column]) * kept(key, column, level)
                passed = np.float32(0) if centred * scale[column] + shift[column] <= floor else passed
                write(results, column, passed)
                sums[part, 0, column] += passed
                sums[part, 1, column] += passed * centred


@kernel
def _through_norm(gradient: Array, x: Array, mean: Array, scale: Array, offset: Array, slope: Array) -> None:
    for row in prange(len(x)):
        values = gradient[row]
        for column in range(x.shape[1]):
            fitted = offset[column] + (read(x[row, column]) - mean[column]) * slope[column]
            write(values, column, scale[column] * (read(values[column]) - fitted))
