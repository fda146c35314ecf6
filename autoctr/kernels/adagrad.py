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

LINEAR, FM, FWFM, FFM = range(4)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@serial_kernel
def adagrad_rows(
    rows: tuple[Array, Array, Array, Array],
    slots: tuple[Array, Array, Array, Array],
    weights: tuple[Array, Array, Array, Array],
    squares: tuple[Array, Array, Array, Array],
    pairs: int,
    rate: np.float32,
    l2: np.float32,
) -> float:
    """Returns the sum of the squared logits, which is not finite once training has diverged.

    rows     ids [B,S], scales [B,S], labels [B] and row weights [B]
    slots    each slot's first table row [S]; each field's first slot [F+1], factor [F] (0 for a mean) and
             width [F], beyond which its vector is 0
    weights  b [1], w [V], the vectors [V,W] and r [P]
    squares  G of each of those: [1], [V], [V] and [P]
    """
    ids, scales, labels, row_weights = rows
    offsets, starts, factors, widths = slots
    bias, linear, vectors, strengths = weights
    bias_squares, linear_squares, vector_squares, strength_squares = squares
    fields, width = len(factors), vectors.shape[1]
    places, amounts = np.empty(len(offsets), np.uint64), np.empty(len(offsets), np.float32)
    pooled, partners = np.empty((fields, width), np.float32), np.empty((fields, width), np.float32)
    squared_logits = 0.0
    for row in range(len(ids)):
        logit = bias[0]
        for field in range(fields):
            factor = factors[field]
            if factor == 0:
                for slot in range(starts[field], starts[field + 1]):
                    factor += _ONE if scales[row, slot] != 0 else _ZERO
                factor = _ONE / max(factor, _ONE)
            for k in range(width):
                pooled[field, k] = 0
            for slot in range(starts[field], starts[field + 1]):
                place, amount = np.uint64(ids[row, slot] + offsets[slot]), scales[row, slot] * factor
                places[slot], amounts[slot] = place, amount
                if amount != 0:
                    logit += amount * linear[place]
                    for k in range(width):
                        pooled[field, k] += amount * vectors[place, k]
            for k in range(widths[field], width):
                pooled[field, k] = 0
        if pairs != LINEAR:
            logit += _find_partners(pooled, partners, strengths, pairs)
        squared_logits += logit * logit
        error = row_weights[row] * (_ONE / (_ONE + math.exp(-logit)) - labels[row])

        bias_squares[0] += error * error
        bias[0] -= rate / math.sqrt(bias_squares[0]) * error
        if pairs == FWFM:
            _update_strengths(strengths, strength_squares, pooled, error, rate)
        for field in range(fields):
            for k in range(widths[field], width):
                partners[field, k] = 0
            mean_square = _dot(partners, field, partners, field) / np.float32(width) if width else _ZERO
            for slot in range(starts[field], starts[field + 1]):
                place, gradient = places[slot], error * amounts[slot]
                decay = l2 * abs(amounts[slot]) * row_weights[row]
                if amounts[slot] == 0:
                    continue
                linear_squares[place] += gradient * gradient
                step = rate / math.sqrt(linear_squares[place])
                linear[place] = (linear[place] - step * gradient) / (_ONE + step * decay)
                if width:
                    vector_squares[place] += gradient * gradient * mean_square
                    step = rate / math.sqrt(vector_squares[place])
                    kept, change = _ONE / (_ONE + step * decay), step * gradient
                    for k in range(width):
                        vectors[place, k] = (vectors[place, k] - change * partners[field, k]) * kept
    return squared_logits


@inner
def _dot(left: Array, first: int, right: Array, second: int) -> np.float32:
    total = _ZERO
    for k in range(left.shape[1]):
        total += left[first, k] * right[second, k]
    return total


@inner
def _find_partners(pooled: Array, partners: Array, strengths: Array, pairs: int) -> np.float32:
    """Fills `partners` [F,W], and returns the pairs' part of the logit."""
    fields, width = pooled.shape
    if pairs == FM:
        for k in range(width):
            partners[0, k] = 0
        for field in range(fields):
            for k in range(width):
                partners[0, k] += pooled[field, k]
        for field in range(fields - 1, -1, -1):  # the first holds the sum, so it comes last
            for k in range(width):
                partners[field, k] = partners[0, k] - pooled[field, k]
    elif pairs == FWFM:
        for field in range(fields):
            for k in range(width):
                partners[field, k] = 0
        pair = 0
        for first in range(fields):
            for second in range(first + 1, fields):
                strength, pair = strengths[pair], pair + 1
                for k in range(width):
                    partners[first, k] += strength * pooled[second, k]
                for k in range(width):
                    partners[second, k] += strength * pooled[first, k]
    else:
        dim = width // (fields - 1)
        for first in range(fields):
            for second in range(first + 1, fields):
                there, back = np.uint64((second - 1) * dim), np.uint64(first * dim)
                for k in range(np.uint64(dim)):
                    partners[first, there + k] = pooled[second, back + k]
                    partners[second, back + k] = pooled[first, there + k]
    total = _ZERO
    for field in range(fields):
        total += _dot(pooled, field, partners, field)
    return _HALF * total


@inner
def _update_strengths(strengths: Array, squares: Array, pooled: Array, error: float, rate: float) -> None:
    pair = 0
    for first in range(len(pooled)):
        for second in range(first + 1, len(pooled)):
            gradient = error * _dot(pooled, first, pooled, second)
            squares[pair] += gradient * gradient
            strengths[pair] -= rate / math.sqrt(squares[pair]) * gradient
            pair += 1
