"""Matrix products in the CPU training step.

In float32 they go through oneDNN where there is AVX-512, which torch's default, MKL, leaves unused on AMD.
With AVX2, MKL is within 3% of the quickest library over a whole step.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from autoctr.kernels.common import is_fused

_LEAST_WIDTH, _LEAST_WORK = 64, 2e7  # multiplications; below this, oneDNN's start-up cost outweighs its gain
_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Product:
    """x·Wᵀ and its gradients, for x [B,n] and W [m,n], inside an autograd function.

    A fused layer that makes its own product saves a node of the graph, and can add a gradient in place.
    """

    def __init__(self, x: Tensor, weight: Tensor) -> None:
        if torch.is_autocast_enabled("cpu"):
            x, weight = x.bfloat16(), weight.bfloat16()
        self.x, self.weight = x, weight

    def forward(self) -> Tensor:
        return self.x @ self.weight.T

    def to_weight(self, gradient: Tensor) -> Tensor:
        return gradient.T @ self.x

    def to_x(self, gradient: Tensor) -> Tensor:
        return gradient @ self.weight

    def add_to_x(self, gradient: Tensor, total: Tensor) -> None:
        if total.dtype == gradient.dtype:
            total.addmm_(gradient, self.weight)
        else:
            total.add_(self.to_x(gradient))


class OneDNNProduct(Product):
    """`to_weight` stays with MKL, since oneDNN would first transpose the gradient."""

    def forward(self) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(self.x, self.weight, None, "none", [], "")

    def to_x(self, gradient: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(gradient, self.weight.T, None, "none", [], "")

    def add_to_x(self, gradient: Tensor, total: Tensor) -> None:
        total.add_(self.to_x(gradient))


def _gains_from_onednn(x: Tensor, weight: Tensor) -> bool:
    is_float32 = _HAS_AVX512 and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_float32 and min(weight.shape) >= _LEAST_WIDTH and x.numel() * len(weight) >= _LEAST_WORK


def product_of(x: Tensor, weight: Tensor) -> Product:
    return (OneDNNProduct if _gains_from_onednn(x, weight) else Product)(x, weight)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same result as `functional.linear`."""
    if not (is_fused.get() and _gains_from_onednn(x, weight)):
        return functional.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.product = product_of(x, weight)
        output = context.product.forward()
        return output if bias is None else output.add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        to_bias = gradient.sum(0) if context.needs_input_grad[2] else None
        return context.product.to_x(gradient), context.product.to_weight(gradient), to_bias
