"""The CPU loops of the one-pass embedding update. Numba compiles them once and keeps them on disk."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

Array = NDArray[Any]
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_SPAN = 4096  # elements that one thread takes at a time


@njit(cache=True, nogil=True)
def sum_by_row(rows: Array, gradients: Array, place_of: Array) -> tuple[Array, Array, Array]:
    """The distinct rows [U], their summed gradients [U,w] and their counts [U]. Negative rows are padding.

    `place_of` has one entry per table row, all -1 before and after.
    """
    distinct = np.empty(len(rows), np.int64)
    found = 0
    for row in rows:
        if row >= 0 and place_of[row] < 0:
            place_of[row], distinct[found] = found, row
            found += 1
    sums = np.zeros((found, gradients.shape[1]), gradients.dtype)
    counts = np.zeros(found, gradients.dtype)
    for lookup, row in enumerate(rows):
        if row >= 0:
            place = place_of[row]
            counts[place] += 1
            for column in range(gradients.shape[1]):
                sums[place, column] += gradients[lookup, column]
    for row in distinct[:found]:
        place_of[row] = -1
    return distinct[:found], sums, counts


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _adam_span(
    weight: Array, mean: Array, square: Array, source: Array, scale: float, step: float, root: float
) -> float:
    single = np.float32
    factor, step_size, inverse_root = single(scale), single(step), single(1 / root)
    zero = squared_norm = single(0)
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
        squared_norm += moved * moved
    return float(squared_norm)


@njit(cache=True, nogil=True, parallel=True)
def adam(
    weight: Array, mean: Array, square: Array, source: Array, scale: float, step: float, root: float
) -> float:
    """One Adam step on flat arrays, with gradient scale·source. Returns the new Σ weight².

    An empty `source` stands for the weights themselves, which is the L2 term alone.
    """
    spans = (len(weight) + _SPAN - 1) // _SPAN
    norms = np.empty(spans)
    for span in prange(spans):
        first, last = span * _SPAN, (span + 1) * _SPAN
        # The copy stays in cache, and an aliased argument would stop the loop from being vectorised.
        here = source[first:last] if len(source) else weight[first:last].copy()
        norms[span] = _adam_span(
            weight[first:last], mean[first:last], square[first:last], here, scale, step, root
        )
    total = 0.0
    for norm in norms:
        total += norm
    return total
