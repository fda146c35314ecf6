"""The CPU loops of the one-pass embedding update. Numba compiles them once and keeps them on disk.

`place_of` [V] holds each table row's place among the U rows that the batch touched, or -1.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from autoctr.kernels.compiling import inner, inner_in_order, kernel, serial_kernel
from autoctr.kernels.simd import LANES, add_to, load, repeated, store, total

Array = NDArray[Any]
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_SPAN = 4096  # elements that one thread takes at a time


@serial_kernel
def sum_by_row(rows: Array, gradients: Array, place_of: Array) -> tuple[Array, Array, Array]:
    """The distinct rows [U], their summed gradients [U,w] and their counts [U]. Negative rows are padding."""
    distinct = np.empty(len(rows), np.int64)
    found, width = 0, gradients.shape[1]
    for row in rows:
        if row >= 0 and place_of[row] < 0:
            place_of[row], distinct[found] = found, row
            found += 1
    sums = np.zeros((found, width), gradients.dtype)
    counts = np.zeros(found, gradients.dtype)
    for lookup, row in enumerate(rows):
        if row >= 0:
            place = place_of[row]
            counts[place] += 1
            if width == 1:  # a linear table
                sums[place, 0] += gradients[lookup, 0]
                continue
            for i in range(0, width, LANES):
                add_to(sums, place, i, width - i, load(gradients, lookup, i, width - i))
    return distinct[:found], sums, counts


@serial_kernel
def add_l2(gradients: Array, weight: Array, rows: Array, l2: np.float32) -> tuple[float, float]:
    """Adds l2·weight[rows] to the gradients [U,w]. Returns the squared norms of those rows and the sum."""
    width, of_weights, of_sums = weight.shape[1], repeated(0), repeated(0)
    for place, row in enumerate(rows):
        for i in range(0, width, LANES):
            own = load(weight, row, i, width - i)
            summed = load(gradients, place, i, width - i) + l2 * own
            store(gradients, place, i, width - i, summed)
            of_weights += own * own
            of_sums += summed * summed
    return total(of_weights), total(of_sums)


# No reordering: with it, the process that compiles this rounds differently from those that load it.
@inner_in_order
def _adam_span(
    weight: Array, mean: Array, square: Array, source: Array, scale: float, step: float, root: float
) -> None:
    """One Adam step on flat arrays, with gradient scale·source."""
    single = np.float32
    factor, step_size, inverse_root = single(scale), single(step), single(1 / root)
    zero = single(0)
    for i in range(len(weight)):
        # Strong L2 shrinks unused rows towards denormals, which are many times slower. Values this small
        # vanish beside Adam's epsilon, so they are flushed to zero here, on any processor and thread.
        gradient = factor * source[i]
        gradient = gradient if abs(gradient) > single(1e-17) else zero
        first = single(BETA1) * mean[i] + single(1 - BETA1) * gradient
        second = single(BETA2) * square[i] + single(1 - BETA2) * gradient * gradient
        first = first if abs(first) > single(1e-24) else zero
        second = second if second > single(1e-36) else zero
        moved = weight[i] - step_size * first / (np.sqrt(second) * inverse_root + single(EPSILON))
        moved = moved if abs(moved) > single(1e-12) else zero
        weight[i], mean[i], square[i] = moved, first, second


@inner
def _squared_sum(values: Array) -> float:
    squares = np.float32(0)
    for i in range(len(values)):
        squares += values[i] * values[i]
    return float(squares)


@kernel
def adam(
    weight: Array,
    mean: Array,
    square: Array,
    place_of: Array,
    gradients: Array,
    l2: float,
    clip: float,
    step: float,
    root: float,
) -> Array:
    """Steps every row of the flat arrays: by its gradient [U,w] if it has a place, or else by l2·weight.

    Returns the new Σ weight² in parts, which are the same for any number of threads.
    """
    width = gradients.shape[1]
    span_rows = max(1, _SPAN // width)
    norms = np.empty((len(place_of) + span_rows - 1) // span_rows)
    for span in prange(len(norms)):
        places = place_of[span * span_rows : (span + 1) * span_rows]
        first = span * span_rows * width
        last = first + len(places) * width
        source = _span_gradient(weight[first:last], places, gradients, np.float32(l2))
        _adam_span(weight[first:last], mean[first:last], square[first:last], source, clip, step, root)
        norms[span] = _squared_sum(weight[first:last])
    return norms


@inner_in_order
def _span_gradient(weight: Array, places: Array, gradients: Array, l2: np.float32) -> Array:
    source, width = np.empty_like(weight), gradients.shape[1]
    for i in range(len(weight)):
        source[i] = l2 * weight[i]
    for row, place in enumerate(places):
        if place >= 0:
            for column in range(width):
                source[np.uint64(row * width + column)] = gradients[place, column]
    return source


@kernel
def adam_on_rows(
    weight: Array,
    mean: Array,
    square: Array,
    rows: Array,
    gradients: Array,
    clip: float,
    step: float,
    root: float,
) -> None:
    """Steps only these distinct rows [U] of the arrays [V,w], by their gradients [U,w]."""
    span_rows = max(1, _SPAN // weight.shape[1])
    for span in prange((len(rows) + span_rows - 1) // span_rows):
        here = slice(span * span_rows, (span + 1) * span_rows)
        own = rows[here]
        weights, means, squares = _rows_of(weight, own), _rows_of(mean, own), _rows_of(square, own)
        _adam_span(weights, means, squares, gradients[here].ravel(), clip, step, root)
        _put_rows(weight, own, weights)
        _put_rows(mean, own, means)
        _put_rows(square, own, squares)


@inner_in_order
def _rows_of(table: Array, rows: Array) -> Array:
    """[V,w], [n] -> [n·w]."""
    width = table.shape[1]
    held = np.empty((len(rows), width), table.dtype)
    for place, row in enumerate(rows):  # a short loop lets the cache misses of several rows overlap
        held[place, 0], held[place, width - 1] = table[row, 0], table[row, width - 1]
    for place, row in enumerate(rows):
        for column in range(width):
            held[place, column] = table[row, column]
    return held.reshape(-1)


@inner_in_order
def _put_rows(table: Array, rows: Array, held: Array) -> None:
    by_row = held.reshape(len(rows), table.shape[1])
    for place, row in enumerate(rows):
        for column in range(table.shape[1]):
            table[row, column] = by_row[place, column]
