"""float32 matrix products through oneDNN. Torch's default, MKL, leaves AMD's widest instructions unused."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from autoctr.kernels.common import is_fused

_LEAST_WIDTH, _LEAST_WORK = 64, 2e7  # multiplications; below this, oneDNN's start-up cost outweighs its gain
_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same result as `functional.linear`."""
    if not (is_fused.get() and _HAS_AVX512 and x.dtype == torch.float32) or torch.is_autocast_enabled("cpu"):
        return functional.linear(x, weight, bias)
    if min(weight.shape) < _LEAST_WIDTH or x.numel() * len(weight) < _LEAST_WORK:
        return functional.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight = context.saved_tensors
        to_bias = gradient.sum(0) if context.needs_input_grad[2] else None
        return (
            _product(gradient, weight.T),
            gradient.T @ x,
            to_bias,
        )  # oneDNN would first transpose the gradient
