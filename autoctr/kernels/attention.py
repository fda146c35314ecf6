"""Self-attention between fields on the CPU, where torch's kernels are made for far longer sequences.

One row's matrices are too small for vector instructions. So the rows of a group are put side by side, on a
last axis of `_LANES`, and every operation acts on all of them.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.kernels.common import Array, allocate, as_array, read, write
from autoctr.kernels.compiling import inner, kernel

_LANES = 32


class Attention(torch.autograd.Function):
    """softmax(scale·QKᵀ)U by heads. Q, K and U as [B,F,3,heads,n] -> [B,F,heads,n]."""

    @staticmethod
    def forward(context: Any, projected: Tensor, scale: float) -> Tensor:
        context.save_for_backward(projected)
        context.scale = np.float32(scale)
        output = allocate(projected[:, :, 0])
        _forward(as_array(projected), context.scale, as_array(output.unsqueeze(2)))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (projected,) = context.saved_tensors
        _backward(
            as_array(projected),
            context.scale,
            as_array(gradient.unsqueeze(2)),
            as_array(result := allocate(projected)),
        )
        return result, None


@kernel
def _forward(projected: Array, scale: np.float32, output: Array) -> None:
    for group in prange((len(output) + _LANES - 1) // _LANES):
        _forward_group(np.int64(group) * _LANES, projected, scale, output)


@kernel
def _backward(projected: Array, scale: np.float32, gradient: Array, result: Array) -> None:
    for group in prange((len(result) + _LANES - 1) // _LANES):
        _backward_group(np.int64(group) * _LANES, projected, scale, gradient, result)


@inner
def _forward_group(first: int, projected: Array, scale: np.float32, output: Array) -> None:
    _, fields, _, heads, width = projected.shape
    shares = np.zeros((fields, _LANES), np.float32)
    for head in range(heads):
        x = _to_lanes(projected, first, head)
        attended = np.zeros((1, fields, width, _LANES), np.float32)
        for i in range(fields):
            _dots(x[0, i], x[1], shares)
            _softmax(shares, scale)
            _add_mixture(shares, x[2], attended[0, i])
        _from_lanes(attended, output, first, head)


@inner
def _backward_group(first: int, projected: Array, scale: np.float32, gradient: Array, result: Array) -> None:
    _, fields, _, heads, width = projected.shape
    shares, to_scores = np.zeros((fields, _LANES), np.float32), np.zeros((fields, _LANES), np.float32)
    for head in range(heads):
        x, passed = _to_lanes(projected, first, head), _to_lanes(gradient, first, head)[0]
        to_x = np.zeros((3, fields, width, _LANES), np.float32)
        for i in range(fields):
            _dots(x[0, i], x[1], shares)
            _softmax(shares, scale)
            _dots(passed[i], x[2], to_scores)
            _through_softmax(to_scores, shares, scale)
            _add_mixture(to_scores, x[1], to_x[0, i])
            _add_outer(to_scores, x[0, i], to_x[1])
            _add_outer(shares, passed[i], to_x[2])
        _from_lanes(to_x, result, first, head)


@inner
def _to_lanes(rows: Array, first: int, head: int) -> Array:
    """One head of one group: [B,F,parts,heads,n] -> [parts,F,n,lanes]."""
    _, fields, parts, _, width = rows.shape
    lanes = np.zeros((parts, fields, width, _LANES), np.float32)
    for field in range(fields):
        for lane in range(min(_LANES, len(rows) - first)):
            for part in range(parts):
                for k in range(width):
                    lanes[part, field, k, lane] = read(rows[first + lane, field, part, head, k])
    return lanes


@inner
def _from_lanes(lanes: Array, rows: Array, first: int, head: int) -> None:
    parts, fields, width, _ = lanes.shape
    for field in range(fields):
        for lane in range(min(_LANES, len(rows) - first)):
            for part in range(parts):
                for k in range(width):
                    write(rows[first + lane, field, part, head], k, lanes[part, field, k, lane])


@inner
def _dots(vector: Array, matrix: Array, result: Array) -> None:
    """[n], [F,n] -> [F]. Here and below, shapes leave out the lanes."""
    result.fill(0)
    for j in range(len(matrix)):
        for k in range(len(vector)):
            for lane in range(vector.shape[1]):
                result[j, lane] += vector[k, lane] * matrix[j, k, lane]


@inner
def _add_mixture(weights: Array, matrix: Array, result: Array) -> None:
    """[F], [F,n] -> [n]."""
    for j in range(len(matrix)):
        for k in range(len(result)):
            for lane in range(result.shape[1]):
                result[k, lane] += weights[j, lane] * matrix[j, k, lane]


@inner
def _add_outer(weights: Array, vector: Array, result: Array) -> None:
    """[F], [n] -> [F,n]."""
    for j in range(len(result)):
        for k in range(len(vector)):
            for lane in range(vector.shape[1]):
                result[j, k, lane] += weights[j, lane] * vector[k, lane]


@inner
def _softmax(scores: Array, scale: np.float32) -> None:
    top, total = np.zeros(_LANES, np.float32), np.zeros(_LANES, np.float32)
    top.fill(-np.inf)
    for j in range(len(scores)):
        for lane in range(len(top)):
            top[lane] = max(top[lane], scores[j, lane])
    for j in range(len(scores)):
        for lane in range(len(top)):
            scores[j, lane] = _exp(scale * (scores[j, lane] - top[lane]))
            total[lane] += scores[j, lane]
    for j in range(len(scores)):
        for lane in range(len(top)):
            scores[j, lane] /= total[lane]


@inner
def _through_softmax(gradient: Array, shares: Array, scale: np.float32) -> None:
    mean = np.zeros(_LANES, np.float32)
    for j in range(len(shares)):
        for lane in range(len(mean)):
            mean[lane] += gradient[j, lane] * shares[j, lane]
    for j in range(len(shares)):
        for lane in range(len(mean)):
            gradient[j, lane] = scale * shares[j, lane] * (gradient[j, lane] - mean[lane])


@inner
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x ≤ 0, as a power of two times a Taylor series. The library's exp is not vectorised."""
    single = np.float32
    x = single(-40) if x < single(-40) else x  # negligible beside 1, but large enough to avoid denormals
    whole = np.floor(x * single(1.442695041) + single(0.5))
    rest, series = x - whole * single(0.693147181), single(1)
    for order in range(6, 0, -1):
        series = single(1) + series * rest * single(1 / order)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
