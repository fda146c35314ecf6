"""Mixtures of experts on the CPU.

The K experts and their gates come from one matrix product, [B,K·n + gates]. The rest is fused.
"""

from typing import Any, cast

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from autoctr.kernels import matmul
from autoctr.kernels.common import (
    Array,
    allocate,
    as_array,
    draw_dropout,
    part_sums,
    read,
    row_key,
    rows_of,
    write,
)
from autoctr.kernels.compiling import kernel
from autoctr.kernels.norm import MEAN, SCALE, SHIFT, norm_table, through_norm
from autoctr.kernels.simd import LANES, add_to, kept, load, repeated, store, tanh, total


def brokered(v: Tensor, experts: nn.Sequential, gates: nn.Linear) -> Any:
    """Σ_k softmax(G_s v)_k · dropout(BN(W_k v + b_k)) for both streams s."""
    linear, norm, dropout = cast(Any, experts)
    projected = matmul.linear(v, torch.cat([linear.weight, gates.weight]))
    return _Broker.apply(projected, linear.bias, norm.weight, norm.bias, norm, dropout.rate)


def gated_low_rank(x: Tensor, down: Tensor, middle: Tensor, gate: nn.Linear) -> Tensor:
    """softmax(Gx)_k · tanh(C_k tanh(V_kᵀx)) for each k. [B,D], Vᵀ [K,r,D], Cᵀ [K,r,r] -> [B,K·r]."""
    projected = matmul.linear(x, torch.cat([down.flatten(0, 1), gate.weight]))
    return _LowRank.apply(projected, middle.to(projected.dtype))


def _shares(projected: Array, groups: int, experts: int) -> Array:
    """The softmax of each group of gates, which are the last columns. [groups,K,B]."""
    _gates(projected, logits := np.empty((groups * experts, len(projected)), np.float32))
    return torch.from_numpy(logits.reshape(groups, experts, -1)).softmax(1).numpy()


class _Broker(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, projected: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, norm: Any, rate: float
    ) -> Any:
        context.save_for_backward(projected)
        values, biases, experts = as_array(projected), as_array(bias), (projected.shape[1] - len(bias)) // 2
        table = norm_table(values, biases, norm)
        table[MEAN] -= biases
        context.settings = table, _shares(values, 2, experts), *draw_dropout(rate)
        streams = tuple(allocate(projected, len(values), len(bias) // experts) for _ in range(2))
        _mix(values, *context.settings, *map(as_array, streams))
        return streams

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (projected,), (table, shares, *_) = context.saved_tensors, context.settings
        values, results = as_array(projected), as_array(to_projected := allocate(projected))
        sums, to_shares = part_sums(2, len(values), table.shape[1]), np.empty_like(shares)
        _through_mix(values, *context.settings, *map(as_array, gradients), results, to_shares, sums)
        _through_gates(shares, to_shares, results)
        return to_projected, *through_norm(results, values, 0 * table[MEAN], table, sums), None, None


class _LowRank(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, projected: Tensor, middle: Tensor) -> Tensor:
        (experts, rank, _), values = middle.shape, as_array(projected)
        _by_expert(values, as_array(low := allocate(projected, experts, len(values), rank)))
        mixed, context.shares = torch.bmm(low, middle), _shares(values, 1, experts)
        _gate(
            as_array(mixed),
            context.shares,
            as_array(output := allocate(projected, len(values), experts * rank)),
        )
        context.save_for_backward(low, middle, mixed)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (low, middle, mixed), shares = context.saved_tensors, context.shares
        to_mixed, to_shares = allocate(mixed), np.empty_like(shares)
        _through_gate(as_array(gradient), as_array(mixed), shares, as_array(to_mixed), to_shares)
        results = as_array(to_projected := allocate(low, len(gradient), gradient.shape[1] + len(low)))
        _through_tanh(as_array(torch.bmm(to_mixed, middle.mT.contiguous())), as_array(low), results)
        _through_gates(shares, to_shares, results)
        return to_projected, torch.bmm(low.mT, to_mixed)


@kernel
def _gates(projected: Array, logits: Array) -> None:
    first = projected.shape[1] - len(logits)
    for row in prange(len(projected)):
        for gate in range(len(logits)):
            logits[gate, row] = read(projected[row, first + gate])


@kernel
def _through_gates(shares: Array, to_shares: Array, to_projected: Array) -> None:
    groups, experts, rows = shares.shape
    first = to_projected.shape[1] - groups * experts
    for row in prange(rows):
        for group in range(groups):
            mean = np.float32(0)
            for k in range(experts):
                mean += shares[group, k, row] * to_shares[group, k, row]
            for k in range(experts):
                to_logit = shares[group, k, row] * (to_shares[group, k, row] - mean)
                write(to_projected[row], first + group * experts + k, to_logit)


@kernel
def _mix(projected: Array, table: Array, shares: Array, seed: int, level: int, x: Array, h: Array) -> None:
    rows, width = x.shape
    for row in prange(rows):
        key = row_key(seed, np.int64(row))
        for i in range(0, width, LANES):
            n, first, second = width - i, repeated(0), repeated(0)
            for k in range(shares.shape[1]):
                j = k * width + i
                centred = load(projected, row, j, n) - load(table, MEAN, j, n)
                expert = (centred * load(table, SCALE, j, n) + load(table, SHIFT, j, n)) * kept(key, j, level)
                first += expert * shares[0, k, row]
                second += expert * shares[1, k, row]
            store(x, row, i, n, first)
            store(h, row, i, n, second)


@kernel
def _through_mix(
    projected: Array,
    table: Array,
    shares: Array,
    seed: int,
    level: int,
    to_x: Array,
    to_h: Array,
    to_normed: Array,
    to_shares: Array,
    sums: Array,
) -> None:
    (rows, width), parts = to_x.shape, sums.shape[1]
    for part in prange(parts):
        for row in rows_of(part, rows):
            key = row_key(seed, row)
            for k in range(shares.shape[1]):
                x_share, h_share = shares[0, k, row], shares[1, k, row]
                to_x_share, to_h_share = repeated(0), repeated(0)
                for i in range(0, width, LANES):
                    n, j = width - i, k * width + i
                    factors = kept(key, j, level)
                    first, second = load(to_x, row, i, n) * factors, load(to_h, row, i, n) * factors
                    centred = load(projected, row, j, n) - load(table, MEAN, j, n)
                    normed = centred * load(table, SCALE, j, n) + load(table, SHIFT, j, n)
                    to_x_share += first * normed
                    to_h_share += second * normed
                    passed = first * x_share + second * h_share
                    store(to_normed, row, j, n, passed)
                    add_to(sums, part, j, n, passed)
                    add_to(sums, parts + np.int64(part), j, n, passed * centred)
                to_shares[0, k, row], to_shares[1, k, row] = total(to_x_share), total(to_h_share)


@kernel
def _by_expert(projected: Array, low: Array) -> None:
    """tanh, from [B,K·r + K] to [K,B,r]."""
    experts, rows, rank = low.shape
    for row in prange(rows):
        for k in range(experts):
            for i in range(0, rank, LANES):
                n = rank - i
                store(low, k * rows + np.int64(row), i, n, tanh(load(projected, row, k * rank + i, n)))


@kernel
def _through_tanh(to_low: Array, low: Array, to_projected: Array) -> None:
    experts, rows, rank = low.shape
    for row in prange(rows):
        for k in range(experts):
            for i in range(0, rank, LANES):
                n, line = rank - i, k * rows + np.int64(row)
                value = load(low, line, i, n)
                store(to_projected, row, k * rank + i, n, load(to_low, line, i, n) * (1 - value * value))


@kernel
def _gate(mixed: Array, shares: Array, output: Array) -> None:
    """Applies tanh to `mixed` [K,B,r] in place, and lays its gated values out as [B,K·r]."""
    experts, rows, rank = mixed.shape
    for row in prange(rows):
        for k in range(experts):
            for i in range(0, rank, LANES):
                n, line = rank - i, k * rows + np.int64(row)
                value = tanh(load(mixed, line, i, n))
                store(mixed, line, i, n, value)
                store(output, row, k * rank + i, n, value * shares[0, k, row])


@kernel
def _through_gate(gradient: Array, mixed: Array, shares: Array, to_mixed: Array, to_shares: Array) -> None:
    experts, rows, rank = mixed.shape
    for row in prange(rows):
        for k in range(experts):
            line, to_share = k * rows + np.int64(row), repeated(0)
            for i in range(0, rank, LANES):
                n = rank - i
                passed, value = load(gradient, row, k * rank + i, n), load(mixed, line, i, n)
                to_share += passed * value
                store(to_mixed, line, i, n, passed * shares[0, k, row] * (1 - value * value))
            to_shares[0, k, row] = total(to_share)
