"""Cross layers on the CPU. Beside its matrix product, a layer takes one pass over the batch each way."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.kernels.common import (
    Array,
    allocate,
    as_array,
    draw_dropout,
    draw_dropouts,
    part_sums,
    parts_in,
    read,
    row_key,
    rows_of,
)
from autoctr.kernels.compiling import inner, kernel
from autoctr.kernels.matmul import product_of
from autoctr.kernels.simd import (
    LANES,
    Lanes,
    add_to,
    at_least,
    if_above,
    kept,
    load,
    only_first,
    repeated,
    store,
    total,
)

_EPSILON = np.float32(1e-5)  # LayerNorm's


def crossing(anchor: Tensor, x: Tensor, c: Tensor, vectors: Sequence[Tensor], rate: float = 0) -> Tensor:
    """dropout(x + a⊙(c + b)) for the `vectors` [b].

    With LN's gain and shift after b, it is dropout(x + a⊙([c; c⊙ReLU(LN(c))] + b)).
    """
    return _Crossing.apply(anchor, x, c, rate, *vectors)


def cross_stack(x: Tensor, layers: Sequence[Sequence[Tensor]], rate: float, *, exponential: bool) -> Tensor:
    """`crossing` with c = Wx, layer after layer. Each lists W and then its vectors."""
    return _Stack.apply(x, len(layers), rate, exponential, *chain.from_iterable(layers))


class _Layer:
    """One crossing, on `as_array` arrays."""

    def __init__(self, anchor: Array, c: Array, vectors: Sequence[Tensor], draw: tuple[int, int]) -> None:
        self.anchor, self.c, self.is_masked = anchor, c, len(vectors) > 1
        self.settings = [*draw, *map(as_array, vectors)]
        if self.is_masked:
            self.settings.append(np.empty((len(c), 2), np.float32))  # each row's mean and 1 / deviation

    def forward(self, x: Array, output: Array) -> None:
        run = _masked_forward if self.is_masked else _forward
        run(parts_in(len(x)), self.anchor, x, self.c, output, *self.settings)

    def backward(
        self, gradient: Array, to_anchor: Array, to_x: Array, to_c: Array, *, adds: bool
    ) -> list[Tensor]:
        """Returns the vectors' gradients. An empty `to_x` says that the anchor is x.

        `to_x`, or else `to_anchor`, may be `gradient` itself. With `adds`, `to_anchor` is added to.
        """
        sums = part_sums(1 + self.is_masked, *gradient.shape)
        run = _masked_backward if self.is_masked else _backward
        run(gradient, self.anchor, self.c, to_anchor, to_x, to_c, sums, adds, *self.settings)
        sums = sums.sum(1)
        return [*map(torch.from_numpy, (sums[0], *(sums[1].reshape(2, -1) if self.is_masked else ())))]


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, anchor: Tensor, x: Tensor, c: Tensor, rate: float, *vectors: Tensor) -> Tensor:
        context.save_for_backward(anchor, c)
        context.layer = _Layer(as_array(anchor), as_array(c), vectors, draw_dropout(rate))
        context.anchor_is_x = anchor is x
        context.layer.forward(as_array(x), as_array(output := allocate(x)))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        to_anchor, to_c = map(allocate, context.saved_tensors)
        to_x = gradient[:0] if context.anchor_is_x else allocate(gradient)
        to_vectors = context.layer.backward(*map(as_array, (gradient, to_anchor, to_x, to_c)), adds=False)
        return to_anchor, None if context.anchor_is_x else to_x, to_c, None, *to_vectors


class _Stack(torch.autograd.Function):
    """Backward sums the gradients of x in place, where autograd would make a tensor for each use."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, depth: int, rate: float, exponential: bool, *weights: Tensor
    ) -> Tensor:
        context.layers, context.exponential, size = [], exponential, len(weights) // depth
        first = values = as_array(x)
        for number, draw in enumerate(draw_dropouts(rate, depth)):
            matrix, *vectors = weights[number * size : (number + 1) * size]
            c = (product := product_of(x, matrix)).forward()
            layer = _Layer(values if exponential else first, as_array(c), vectors, draw)
            layer.forward(values, values := as_array(x := allocate(x)))
            context.layers.append((product, layer, c))
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        to_x, to_c, to_weights = allocate(gradient), allocate(context.layers[0][2]), list[Tensor]()
        to_first = to_x if context.exponential else allocate(gradient)
        passed, *results = map(as_array, (gradient, to_first, to_x, to_c))
        if context.exponential:
            results[1] = results[1][:0]
        for product, layer, _ in reversed(context.layers):
            to_vectors = layer.backward(passed, *results, adds=bool(to_weights) and not context.exponential)
            product.add_to_x(to_c, to_x)
            passed, to_weights[:0] = as_array(to_x), [product.to_weight(to_c), *to_vectors]
        return to_x if context.exponential else to_x.add_(to_first), None, None, None, *to_weights


@inner
def _put(array: Array, row: int, column: int, count: int, lanes: Lanes, adds: bool) -> None:
    store(array, row, column, count, lanes + load(array, row, column, count) if adds else lanes)


@kernel
def _forward(
    parts: int, anchor: Array, x: Array, c: Array, output: Array, seed: int, level: int, bias: Array
) -> None:
    rows, width = x.shape
    for part in prange(parts):
        for row in rows_of(part, rows):
            key = row_key(seed, row)
            for i in range(0, width, LANES):
                n = width - i
                crossed = load(anchor, row, i, n) * (load(c, row, i, n) + load(bias, 0, i, n))
                store(output, row, i, n, (load(x, row, i, n) + crossed) * kept(key, i, level))


@kernel
def _backward(
    gradient: Array,
    anchor: Array,
    c: Array,
    to_anchor: Array,
    to_x: Array,
    to_c: Array,
    sums: Array,
    adds: bool,
    seed: int,
    level: int,
    bias: Array,
) -> None:
    (rows, width), anchor_is_x = c.shape, np.float32(len(to_x) == 0)
    for part in prange(sums.shape[1]):
        for row in rows_of(part, rows):
            key = row_key(seed, row)
            for i in range(0, width, LANES):
                n = width - i
                passed = load(gradient, row, i, n) * kept(key, i, level)
                _put(
                    to_anchor,
                    row,
                    i,
                    n,
                    passed * (load(c, row, i, n) + load(bias, 0, i, n) + anchor_is_x),
                    adds,
                )
                if len(to_x):
                    store(to_x, row, i, n, passed)
                passed *= load(anchor, row, i, n)
                store(to_c, row, i, n, passed)
                add_to(sums, part, i, n, passed)


@kernel
def _masked_forward(
    parts: int,
    anchor: Array,
    x: Array,
    c: Array,
    output: Array,
    seed: int,
    level: int,
    bias: Array,
    gain: Array,
    shift: Array,
    moments: Array,
) -> None:
    (rows, half), share = c.shape, np.float32(1 / c.shape[1])
    for part in prange(parts):
        for row in rows_of(part, rows):  # in a loop of their own, the rows' square roots overlap
            origin, sums, squares = read(c[row, 0]), repeated(0), repeated(0)
            for i in range(0, half, LANES):
                shifted = only_first(half - i, load(c, row, i, half - i) - origin)  # so that little cancels
                sums += shifted
                squares += shifted * shifted
            offset = total(sums) * share
            variance = total(squares) * share - offset * offset
            moments[row, 0], moments[row, 1] = origin + offset, np.float32(1) / np.sqrt(variance + _EPSILON)
        for row in rows_of(part, rows):
            key, mean, inverse = row_key(seed, row), moments[row, 0], moments[row, 1]
            for i in range(0, half, LANES):
                n, j = half - i, half + i
                plain = load(c, row, i, n)
                masked = plain * at_least(
                    0, (plain - mean) * inverse * load(gain, 0, i, n) + load(shift, 0, i, n)
                )
                plain = load(x, row, i, n) + load(anchor, row, i, n) * (plain + load(bias, 0, i, n))
                masked = load(x, row, j, n) + load(anchor, row, j, n) * (masked + load(bias, 0, j, n))
                store(output, row, i, n, plain * kept(key, i, level))
                store(output, row, j, n, masked * kept(key, j, level))


@kernel
def _masked_backward(
    gradient: Array,
    anchor: Array,
    c: Array,
    to_anchor: Array,
    to_x: Array,
    to_c: Array,
    sums: Array,
    adds: bool,
    seed: int,
    level: int,
    bias: Array,
    gain: Array,
    shift: Array,
    moments: Array,
) -> None:
    """`sums` are the gradients of the bias, and of the gain and the shift side by side."""
    (rows, half), to_bias, to_norm, anchor_is_x = c.shape, sums[0], sums[1], np.float32(len(to_x) == 0)
    for part in prange(len(to_bias)):
        for row in rows_of(part, rows):
            key, mean, inverse = row_key(seed, row), moments[row, 0], moments[row, 1]
            offsets, slopes = repeated(0), repeated(0)
            for i in range(0, half, LANES):
                n, j = half - i, half + i
                plain, gains = load(c, row, i, n), load(gain, 0, i, n)
                standard = (plain - mean) * inverse
                gate = at_least(0, standard * gains + load(shift, 0, i, n))
                to_plain = load(gradient, row, i, n) * kept(key, i, level)
                to_masked = load(gradient, row, j, n) * kept(key, j, level)
                _put(to_anchor, row, i, n, to_plain * (plain + load(bias, 0, i, n) + anchor_is_x), adds)
                _put(
                    to_anchor, row, j, n, to_masked * (plain * gate + load(bias, 0, j, n) + anchor_is_x), adds
                )
                if len(to_x):
                    store(to_x, row, i, n, to_plain)
                    store(to_x, row, j, n, to_masked)
                to_plain *= load(anchor, row, i, n)
                to_masked *= load(anchor, row, j, n)
                to_gate = if_above(gate, 0, to_masked * plain, 0)
                add_to(to_bias, part, i, n, to_plain)
                add_to(to_bias, part, j, n, to_masked)
                add_to(to_norm, part, i, n, to_gate * standard)
                add_to(to_norm, part, j, n, to_gate)
                to_centred = to_gate * gains * inverse
                offsets += to_centred
                slopes += to_centred * standard
                store(to_c, row, i, n, to_plain + to_masked * gate + to_centred)
            offset, slope = total(offsets) / np.float32(half), total(slopes) * inverse / np.float32(half)
            for i in range(0, half, LANES):
                add_to(to_c, row, i, half - i, (mean - load(c, row, i, half - i)) * slope - offset)
