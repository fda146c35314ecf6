"""All of a cross layer but its matrix product, in one pass over the batch each way, on the CPU."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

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
from autoctr.kernels.compiling import inner, kernel

_EPSILON = 1e-5  # LayerNorm's


def crossing(
    anchor: Tensor, x: Tensor, c: Tensor, bias: Tensor, norm: nn.LayerNorm | None = None, rate: float = 0
) -> Tensor:
    """dropout(x + a⊙(c + b)), or with a norm dropout(x + a⊙([c; c⊙ReLU(LN(c))] + b))."""
    weights = torch.stack([bias, bias if norm is None else torch.cat([norm.weight, norm.bias])])  # [2,D]
    return _Crossing.apply(anchor, x, c, weights, *draw_dropout(rate))


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, anchor: Tensor, x: Tensor, c: Tensor, weights: Tensor, seed: int, level: int
    ) -> Tensor:
        context.save_for_backward(anchor, c, weights)
        context.draw, context.anchor_is_x = (seed, level), anchor is x
        _forward(
            as_array(anchor),
            as_array(x),
            as_array(c),
            as_array(weights),
            seed,
            level,
            as_array(output := allocate(x)),
        )
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        anchor, c, weights = context.saved_tensors
        to_anchor, to_c, sums = allocate(anchor), allocate(c), part_sums(len(c), *weights.shape)
        needs_x = context.draw[1] < 256 and not context.anchor_is_x
        to_x = allocate(gradient) if needs_x else gradient
        _backward(
            *map(as_array, (gradient, anchor, c, weights)),
            *context.draw,
            np.float32(context.anchor_is_x),
            *map(as_array, (to_anchor, to_x if needs_x else gradient[:0], to_c)),
            sums,
        )
        return (
            to_anchor,
            None if context.anchor_is_x else to_x,
            to_c,
            torch.from_numpy(sums.sum(0)),
            None,
            None,
        )


@inner
def _factors(c: Array, weights: Array, factors: Array, standard: Array) -> np.float32:
    """One row's c + b or [c; mask(c)] + b. The latter also gives c standardised, and 1 / its deviation."""
    width, bias, zero = len(c), weights[0], np.float32(0)
    mean = variance = zero
    for i in range(width):
        factors[i] = read(c[i]) + bias[i]
        mean += read(c[i])
    if width == len(factors):
        return zero
    mean /= np.float32(width)
    for i in range(width):
        variance += (read(c[i]) - mean) ** 2
    inverse = np.float32(1 / np.sqrt(variance / width + _EPSILON))
    gain, shift, masked, masked_bias = weights[1, :width], weights[1, width:], factors[width:], bias[width:]
    for i in range(width):
        standard[i] = (read(c[i]) - mean) * inverse
        gate = standard[i] * gain[i] + shift[i]
        masked[i] = read(c[i]) * (zero if gate < zero else gate) + masked_bias[i]
    return inverse


@kernel
def _forward(anchor: Array, x: Array, c: Array, weights: Array, seed: int, level: int, output: Array) -> None:
    for part in prange((len(x) + PART_ROWS - 1) // PART_ROWS):
        _forward_part(part * PART_ROWS, anchor, x, c, weights, seed, level, output)


@inner
def _forward_part(
    first: int, anchor: Array, x: Array, c: Array, weights: Array, seed: int, level: int, output: Array
) -> None:
    factors, standard = np.empty(x.shape[1], np.float32), np.empty(x.shape[1], np.float32)
    for row in range(first, min(first + PART_ROWS, len(x))):
        _factors(c[row], weights, factors, standard)
        key, results = row_key(seed, row), output[row]
        for i in range(len(factors)):
            write(results, i, (read(x[row, i]) + read(anchor[row, i]) * factors[i]) * kept(key, i, level))


@kernel
def _backward(*arguments: Any) -> None:
    for part in prange(len(arguments[-1])):
        _backward_part(np.int64(part), *arguments)


@inner
def _backward_part(
    part: int,
    gradient: Array,
    anchor: Array,
    c: Array,
    weights: Array,
    seed: int,
    level: int,
    anchor_is_x: np.float32,
    to_anchor: Array,
    to_x: Array,
    to_c: Array,
    sums: Array,
) -> None:
    width, to_bias = anchor.shape[1], sums[part, 0]
    factors, standard, passed = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for row in range(part * PART_ROWS, min((part + 1) * PART_ROWS, len(c))):
        inverse = _factors(c[row], weights, factors, standard)
        key, results = row_key(seed, row), to_anchor[row]
        for i in range(width):
            passed[i] = read(gradient[row, i]) * kept(key, i, level)
            write(results, i, passed[i] * (factors[i] + anchor_is_x))
        if len(to_x):
            _write_row(to_x[row], passed)
        for i in range(width):
            passed[i] *= read(anchor[row, i])
            to_bias[i] += passed[i]
        if c.shape[1] < width:
            _through_mask(passed, c[row], standard, inverse, weights[1], sums[part, 1])
        _write_row(to_c[row], passed)


@inner
def _through_mask(
    passed: Array, c: Array, standard: Array, inverse: np.float32, norm: Array, to_norm: Array
) -> None:
    """From the gradient of [c; mask(c)] to that of c, which takes the place of its first half."""
    width, zero = len(c), np.float32(0)
    to_mask, shift, to_shift = passed[width:], norm[width:], to_norm[width:]
    offset = slope = zero
    for i in range(width):
        gate = standard[i] * norm[i] + shift[i]
        passed[i] += to_mask[i] * (zero if gate < zero else gate)
        to_mask[i] *= zero if gate <= zero else read(c[i])  # from here on, the gradient of the gate
    for i in range(width):
        to_norm[i] += to_mask[i] * standard[i]
        to_shift[i] += to_mask[i]
    for i in range(width):
        offset += to_mask[i] * norm[i]
        slope += to_mask[i] * norm[i] * standard[i]
    for i in range(width):
        passed[i] += inverse * (to_mask[i] * norm[i] - (offset + standard[i] * slope) / np.float32(width))


@inner
def _write_row(row: Array, values: Array) -> None:
    for i in range(len(row)):
        write(row, i, values[i])
