"""AdaGrad, one row at a time, for a linear term and perhaps one sum over pairs of fields.

With x the weight of a slot in its field, a row's logit is

    z = b + Σ_s x_s·w[id_s] + ½ Σ_f <e_f, p_f>,   e_f = Σ_{s in f} x_s·V[id_s]

where the partner p_f = ∂z/∂e_f is Σ_{g≠f} e_g for FM, Σ_g r_fg·e_g for FwFM, and the e_{g→f} for FFM.
Each weight, and each vector as a whole, sums its mean squared gradients in G and then moves by

    step = rate / √G,   V ← (V - step·gradient) / (1 + step·l2·|x|·row weight)
"""

import math

import numpy as np

from autoctr.kernels.common import Array
from autoctr.kernels.compiling import inner, serial_kernel
from autoctr.kernels.lanes import combine, dot, mix, prefetch

LINEAR, FM, FWFM, FFM = range(4)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_ROWS_AHEAD = 2


@serial_kernel
def adagrad_rows(
    rows: tuple[Array, Array, Array, Array, Array],
    slots: tuple[Array, Array, Array, Array],
    weights: tuple[Array, Array, Array, Array],
    squares: tuple[Array, Array, Array, Array],
    pairs: int,
    rate: np.float32,
    l2: np.float32,
    fixed: tuple[int, ...],
) -> float:
    """Returns the sum of the squared logits, which is not finite once training has diverged.

    Without labels it learns nothing, and leaves each row's logit in the last array of `rows`.

    rows     ids [B,S], scales [B,S], labels [B], row weights [B] and what is added to the logits [B]
    slots    each slot's first table row [S]; each field's first slot [F+1] and factor [F] (0 for a mean);
             the slots whose rows are worth fetching ahead
    weights  b [1], w [V], the vectors [V,W] and r [P]
    squares  G of each of those: [1], [V], [V] and [P]
    fixed    empty, or any W + 1 numbers. A tuple's length is part of its type, so this compiles a form
             for that width alone, which is about 1.5 times as fast
    """
    ids, scales, labels, row_weights, base_logits = rows
    offsets, starts, factors, large = slots
    bias, linear, vectors, strengths = weights
    bias_squares, linear_squares, vector_squares, strength_squares = squares
    fields, width = len(factors), len(fixed) - 1 if len(fixed) else vectors.shape[1]
    places, amounts = np.empty(len(offsets), np.uint64), np.empty(len(offsets), np.float32)
    pooled, partners = np.zeros((fields, width), np.float32), np.zeros((fields, width), np.float32)
    matrix, gradients = np.zeros((fields, fields), np.float32), np.empty(len(strengths), np.float32)
    squared_logits = 0.0
    for row in range(len(ids)):
        coming = min(row + _ROWS_AHEAD, len(ids) - 1)
        for slot in large:
            place = ids[coming, slot] + offsets[slot]
            prefetch(linear, place)
            prefetch(linear_squares, place)
            if width:
                prefetch(vectors, place * width)
                prefetch(vector_squares, place)
        logit = bias[0] + base_logits[row]
        for field in range(fields):
            factor = factors[field]
            if factor == 0:
                for slot in range(starts[field], starts[field + 1]):
                    factor += _ONE if scales[row, slot] != 0 else _ZERO
                factor = _ONE / max(factor, _ONE)
            own, kept = field * width, _ZERO
            for slot in range(starts[field], starts[field + 1]):
                place, amount = np.uint64(ids[row, slot] + offsets[slot]), scales[row, slot] * factor
                places[slot], amounts[slot] = place, amount
                logit += amount * linear[place]
                if width:
                    mix(pooled, own, kept, pooled, own, amount, vectors, np.intp(place) * width, width)
                    kept = _ONE
        if pairs != LINEAR:
            logit += _find_partners(pooled, partners, strengths, matrix, pairs, fixed)
        if not len(labels):
            base_logits[row] = logit
            continue
        squared_logits += logit * logit
        error = row_weights[row] * (_ONE / (_ONE + math.exp(-logit)) - labels[row])

        bias_squares[0] += error * error
        bias[0] -= rate / math.sqrt(bias_squares[0]) * error
        if pairs == FWFM:
            _update_strengths(strengths, strength_squares, pooled, gradients, error, rate, fixed)
        row_decay = rate * l2 * row_weights[row]
        for slot in range(len(places)):
            place, gradient = places[slot], error * amounts[slot]
            linear_squares[place] += gradient * gradient
            root = math.sqrt(linear_squares[place])
            linear[place] -= (rate * gradient + row_decay * abs(amounts[slot]) * linear[place]) / (
                root + row_decay * abs(amounts[slot])
            )
        for field in range(fields if width else 0):
            own = field * width
            mean_square = dot(partners, own, partners, own, width) * (_ONE / np.float32(width))
            for slot in range(starts[field], starts[field + 1]):
                if amounts[slot] == 0:
                    continue
                place, gradient = places[slot], error * amounts[slot]
                vector_squares[place] += gradient * gradient * mean_square
                decay, first = row_decay * abs(amounts[slot]), np.intp(place) * width
                step = _ONE / (math.sqrt(vector_squares[place]) + decay)
                kept = _ONE - step * decay
                mix(vectors, first, kept, vectors, first, -step * rate * gradient, partners, own, width)
    return squared_logits


@inner
def _find_partners(
    pooled: Array, partners: Array, strengths: Array, matrix: Array, pairs: int, fixed: tuple[int, ...]
) -> np.float32:
    """Fills `partners` [F,W], and returns the pairs' part of the logit. `matrix` [F,F] is room for r."""
    fields, width = len(pooled), len(fixed) - 1 if len(fixed) else pooled.shape[1]
    if pairs == FM:
        mix(partners, 0, _ONE, pooled, 0, _ZERO, pooled, 0, width)
        for field in range(1, fields):
            mix(partners, 0, _ONE, partners, 0, _ONE, pooled, field * width, width)
        for field in range(fields - 1, -1, -1):  # the first holds the sum, so it comes last
            mix(partners, field * width, _ONE, partners, 0, -_ONE, pooled, field * width, width)
    elif pairs == FWFM:
        pair = np.uint64(0)
        for first in range(np.uint64(fields)):
            for second in range(first + np.uint64(1), np.uint64(fields)):
                matrix[first, second] = matrix[second, first] = strengths[pair]
                pair += np.uint64(1)
        for field in range(fields):
            combine(partners, field * width, matrix, field * fields, fields, pooled, width)
    else:
        dim = width // (fields - 1)
        for first in range(fields):
            for second in range(first + 1, fields):
                there, back = first * width + (second - 1) * dim, second * width + first * dim
                mix(partners, there, _ONE, pooled, back, _ZERO, pooled, back, dim)
                mix(partners, back, _ONE, pooled, there, _ZERO, pooled, there, dim)
    return _HALF * dot(pooled, 0, partners, 0, pooled.size)


@inner
def _update_strengths(
    strengths: Array,
    squares: Array,
    pooled: Array,
    gradients: Array,
    error: float,
    rate: float,
    fixed: tuple[int, ...],
) -> None:
    pair, width = np.uint64(0), len(fixed) - 1 if len(fixed) else pooled.shape[1]
    for first in range(len(pooled)):
        for second in range(first + 1, len(pooled)):
            gradients[pair] = error * dot(pooled, first * width, pooled, second * width, width)
            pair += np.uint64(1)
    for one in range(len(gradients)):  # a loop of its own, which is vectorised
        squares[one] += gradients[one] * gradients[one]
        strengths[one] -= rate * gradients[one] / math.sqrt(squares[one])
