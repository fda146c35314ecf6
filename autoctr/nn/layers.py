"""Small layers that many blocks use."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.kernels.common import is_fused, keep_level
from autoctr.kernels.fields import Swap
from autoctr.kernels.matmul import linear
from autoctr.kernels.norm import dropout, normed_layer

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "relu": lambda: nn.ReLU(inplace=True),
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def affine(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    """A linear layer with Xavier-normal weights and a zero bias."""
    layer = FastLinear(inputs, outputs, bias=bias)
    if not layer.weight.is_meta:
        nn.init.xavier_normal_(layer.weight)
        if bias:
            nn.init.zeros_(layer.bias)
    return layer


def initialised(shape: tuple[int, ...], fill: Callable[[Tensor], object]) -> nn.Parameter:
    """A parameter that `fill` initialises in place. That is skipped on the meta device, where it is slow."""
    weight = torch.empty(shape)
    if not weight.is_meta:
        fill(weight)
    return nn.Parameter(weight)


def normal(*shape: int, std: float) -> nn.Parameter:
    return initialised(shape, lambda weight: weight.normal_(std=std))


def matrices(*shape: int) -> nn.Parameter:
    """A stack of matrices (the last two axes), each Xavier-normal."""
    return normal(*shape, std=(2 / (shape[-1] + shape[-2])) ** 0.5)


def random_keep(like: Tensor, keep: float) -> tuple[Tensor, float]:
    """A 0/1 mask and its exact chance of 1, which is `keep` rounded to 256ths.

    Each 64-bit draw gives eight decisions; torch's own Bernoulli draws one number per element.
    """
    level = keep_level(keep)
    words = torch.empty((like.numel() + 7) // 8, dtype=torch.int64, device=like.device).random_(
        -(2**63), None
    )
    random_bytes = words.view(torch.uint8)[: like.numel()].view(like.shape)
    return random_bytes.le_(level - 1).to(like.dtype), level / 256


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if is_fused.get():
            return dropout(x, self.rate)
        mask, chance = random_keep(x, 1 - self.rate)
        return x * mask.mul_(1 / chance)


class Dense(nn.Sequential):
    """A linear layer, then a norm and activations, and dropout last."""

    def forward(self, x: Tensor) -> Tensor:
        first, *between, last = (one for one in self if not isinstance(one, nn.Identity))
        others = [one for one in between if not isinstance(one, nn.ReLU)]
        if is_fused.get() and len(others) == 1 and isinstance(norm := others[0], nn.BatchNorm1d):
            assert isinstance(first, nn.Linear) and isinstance(last, Dropout)
            relus = between[0] is not norm, between[-1] is not norm
            return normed_layer(x, first, norm, relus=relus, rate=last.rate)
        return super().forward(x)


def batch_norm(units: int, enabled: bool) -> nn.Module:
    return nn.BatchNorm1d(units) if enabled else nn.Identity()


def layer_norm(units: int, enabled: bool) -> nn.Module:
    return nn.LayerNorm(units) if enabled else nn.Identity()


class FieldNorm(nn.Module):
    """Layer normalisation over d, with a gain and a bias for each field. [B,F,d] -> [B,F,d]."""

    def __init__(self, fields: int, dim: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((fields, dim), gain))
        self.bias = nn.Parameter(torch.zeros(fields, dim))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, functional.layer_norm(x, self.weight.shape[1:]), self.weight)


def by_slice(x: Tensor, slices: int) -> Tensor:
    """Cut each vector into slices, and list the first ones first: [B,F,d] -> [B,slices,F,d/slices]."""
    x = x.unflatten(2, (slices, -1))
    return Swap.apply(x) if is_fused.get() and slices > 1 else x.transpose(1, 2)


def per_field(x: Tensor, weights: Tensor) -> Tensor:
    """Each field through its own matrix: [B,F,n], [F,n,m] -> [B,F,m]."""
    return torch.bmm(x.transpose(0, 1), weights).transpose(0, 1)
