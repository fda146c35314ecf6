"""Products of pairs of fields on the CPU, without the large temporaries that autograd would make."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from autoctr.fast.loops import Array, inner, kernel, raw, read, write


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


class PairProducts(torch.autograd.Function):
    """left_i⊙right_j for i<j, in row order. [B,F-1,d], [B,F,d] -> [B,P,d], in the type of `left`."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        rows, fields, dim = right.shape
        output = left.new_empty(rows, fields * (fields - 1) // 2, dim)
        context.inputs = raw(left.float()), raw(right.float())
        _products(*context.inputs, raw(output))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        results = [np.zeros_like(one) for one in context.inputs]
        _through_products(raw(gradient), *context.inputs, *results)
        return tuple(map(torch.from_numpy, results))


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
