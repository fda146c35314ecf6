"""Products of pairs of fields on the CPU, without the large temporaries that autograd would make."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.kernels.common import Array, allocate, as_array, read, write
from autoctr.kernels.compiling import inner, kernel


class PairSum(torch.autograd.Function):
    """Σ_{i<j} <e_i,e_j>. [B,F,d] -> [B]."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        total = x.sum(1, keepdim=True)  # [B,1,d]
        context.save_for_backward(x, total)
        return (total.square().sum((1, 2)) - torch.linalg.vector_norm(x, dim=(1, 2)).square()) / 2

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, total = context.saved_tensors
        return (total - x).mul_(gradient[:, None, None])


class PartnerSum(torch.autograd.Function):
    """½ Σ_p <e_p, e_partner(p)>, where each place is its partner's partner. [B,P,d], [P] -> [B]."""

    @staticmethod
    def forward(context: Any, x: Tensor, partners: Tensor) -> Tensor:
        context.save_for_backward(x, partners)
        _partner_sums(as_array(x), as_array(partners), as_array(output := x.new_empty(len(x))))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, partners = context.saved_tensors
        _scaled_partners(as_array(x), as_array(partners), as_array(gradient), as_array(result := allocate(x)))
        return result, None


class PairProducts(torch.autograd.Function):
    """left_i⊙right_j for i<j, in row order. [B,F-1,d], [B,F,d] -> [B,P,d], in the type of `left`."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        rows, fields, dim = right.shape
        output = allocate(left, rows, fields * (fields - 1) // 2, dim)
        context.inputs = as_array(left.float()), as_array(right.float())
        _products(*context.inputs, as_array(output))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        results = [np.zeros_like(one) for one in context.inputs]
        _through_products(as_array(gradient), *context.inputs, *results)
        return tuple(map(torch.from_numpy, results))


@kernel
def _partner_sums(x: Array, partners: Array, output: Array) -> None:
    for row in prange(len(x)):
        total = np.float32(0)
        for place, partner in enumerate(partners):
            if place < partner:
                for k in range(x.shape[2]):
                    total += x[row, place, k] * x[row, partner, k]
        output[row] = total


@kernel
def _scaled_partners(x: Array, partners: Array, scales: Array, output: Array) -> None:
    for row in prange(len(x)):
        for place, partner in enumerate(partners):
            for k in range(x.shape[2]):
                output[row, place, k] = scales[row] * x[row, partner, k]


@kernel
def _products(left: Array, right: Array, output: Array) -> None:
    for row in prange(len(left)):
        _row_products(left[row], right[row], output[row])


@inner
def _row_products(left: Array, right: Array, output: Array) -> None:
    pair = 0
    for i in range(len(left)):
        for j in range(i + 1, len(right)):
            for k in range(left.shape[1]):
                write(output[pair], k, left[i, k] * right[j, k])
            pair += 1


@kernel
def _through_products(gradient: Array, left: Array, right: Array, to_left: Array, to_right: Array) -> None:
    for row in prange(len(left)):
        _row_through_products(gradient[row], left[row], right[row], to_left[row], to_right[row])


@inner
def _row_through_products(
    gradient: Array, left: Array, right: Array, to_left: Array, to_right: Array
) -> None:
    pair = 0
    for i in range(len(left)):
        for j in range(i + 1, len(right)):
            for k in range(left.shape[1]):
                to_left[i, k] += read(gradient[pair, k]) * right[j, k]
                to_right[j, k] += read(gradient[pair, k]) * left[i, k]
            pair += 1
