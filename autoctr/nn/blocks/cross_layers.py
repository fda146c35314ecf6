"""One cross layer per weight form. Each maps an anchor a [B,D] and the current x [B,D] to the next x.

Linear crossing passes the first input as the anchor, and exponential crossing passes x itself.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.cross import CrossWeight, HalfWeight, MixtureWeight
from autoctr.kernels.common import is_fused
from autoctr.kernels.crossing import crossing
from autoctr.kernels.experts import gated_low_rank
from autoctr.kernels.matmul import linear
from autoctr.nn.blocks.base import require
from autoctr.nn.layers import Dropout, affine, matrices, random_keep

_SELF_MASK = HalfWeight(mask="self", bias="after_mask", batch_norm=False)


def _cross(anchor: Tensor, x: Tensor, v: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """a⊙(Wv + b) + x."""
    if is_fused.get():
        return crossing(anchor, x, linear(v, weight), [bias])
    return torch.addcmul(x, anchor, functional.linear(v, weight, bias))


class VectorLayer(nn.Module):
    """a·<w,x> + b + x (DCN, Wang et al. 2017)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = affine(width, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, anchor: Tensor, x: Tensor) -> Tensor:
        return torch.addcmul(x + self.bias, anchor, self.project(x))  # [B,D]·[B,1]


class MatrixLayer(nn.Module):
    """a⊙(Wx + b) + x, with W full or W = UVᵀ (DCNv2, Wang et al. 2021)."""

    def __init__(self, width: int, rank: int | None = None) -> None:
        super().__init__()
        self.down = affine(width, rank, bias=False) if rank else nn.Identity()
        self.up = affine(rank or width, width)

    def forward(self, anchor: Tensor, x: Tensor) -> Tensor:
        return _cross(anchor, x, self.down(x), self.up.weight, self.up.bias)


class MixtureLayer(nn.Module):
    """Σ_k softmax(Gx)_k · a⊙(U_k tanh(C_k tanh(V_kᵀx)) + b) + x (DCNv2's mixture of K experts).

    Each layer has its own G, as in the paper.
    """

    def __init__(self, width: int, config: MixtureWeight) -> None:
        super().__init__()
        self.down = matrices(config.experts, config.rank, width)  # Vᵀ [K,r,D]
        self.middle = matrices(config.experts, config.rank, config.rank)  # Cᵀ [K,r,r]
        self.up = matrices(config.experts, config.rank, width)  # Uᵀ [K,r,D]
        self.bias = nn.Parameter(torch.zeros(width))
        self.gate = affine(width, config.experts, bias=False)

    def forward(self, anchor: Tensor, x: Tensor) -> Tensor:
        # The gates sum to one, so they can scale the low-rank vectors, and one product covers all experts.
        return _cross(anchor, x, self._gated(x), self.up.flatten(0, 1).T, self.bias)

    def _gated(self, x: Tensor) -> Tensor:
        if is_fused.get():
            return gated_low_rank(x, self.down, self.middle, self.gate)
        low = functional.linear(x, self.down.flatten(0, 1)).tanh().unflatten(1, self.down.shape[:2])
        low = torch.bmm(low.transpose(0, 1), self.middle).tanh().transpose(0, 1)  # [B,K,r]
        return (low * self.gate(x).softmax(1).unsqueeze(2)).flatten(1)  # [B,K·r]


class GatedLayer(nn.Module):
    """a⊙(Wx + b)⊙σ(Gx) + x (GDCN, Wang et al. 2023)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = affine(width, width)
        self.gate = affine(width, width, bias=False)
        nn.init.uniform_(self.project.bias)

    def forward(self, anchor: Tensor, x: Tensor) -> Tensor:
        return torch.addcmul(x, anchor, self.project(x) * self.gate(x).sigmoid())


class HalfLayer(nn.Module):
    """a⊙([c; mask(c)] + β) + x with c = Wx of width D/2 (DCNv3, Li et al. 2024).

    That is the authors' code. In the paper the bias is inside c instead: `bias: before_mask`.
    """

    def __init__(self, width: int, config: HalfWeight, heads: int) -> None:
        super().__init__()
        require(width % 2 == 0, f"weight 'half' needs an even input width, not {width}")
        self.config, self.heads = config, heads
        self.project = affine(width, width // 2, bias=config.bias == "before_mask")
        self.bias = nn.Parameter(torch.rand(width)) if config.bias == "after_mask" else None
        self.batch_norm = nn.BatchNorm1d(heads) if config.batch_norm else None
        self.layer_norm = nn.LayerNorm(width // 2) if config.mask == "self" else nn.Identity()

    def mask(self, c: Tensor) -> Tensor:
        match self.config.mask:
            case "self" | "self_no_norm":
                return c * self.layer_norm(c).relu()
            case "bernoulli":
                return c * (random_keep(c, self.config.keep)[0] if self.training else self.config.keep)
            case "top_k":
                largest = c.topk(max(1, round(self.config.keep * c.shape[1])), 1, sorted=False)
                return torch.zeros_like(c).scatter(1, largest.indices, largest.values)
            case "none":
                return c

    def forward(self, anchor: Tensor, x: Tensor, *, dropout: Dropout | None = None) -> Tensor:
        c = self.project(x)  # [B·heads,D/2]
        if self.batch_norm is not None:  # one mean and variance per head, as in the authors' code
            c = self.batch_norm(c.unflatten(0, (-1, self.heads))).flatten(0, 1)
        if is_fused.get() and isinstance(self.layer_norm, nn.LayerNorm):
            bias = torch.zeros(x.shape[1]) if self.bias is None else self.bias
            vectors = bias, self.layer_norm.weight, self.layer_norm.bias
            return crossing(anchor, x, c, vectors, dropout.rate if dropout else 0)
        crossed = torch.cat([c, self.mask(c)], 1)  # [B·heads,D]
        x = torch.addcmul(x, anchor, crossed if self.bias is None else crossed + self.bias)
        return dropout(x) if dropout else x


def stack_weights(layer: nn.Module) -> list[Tensor]:
    """Its weights for `cross_stack`, or none unless the layer is one product and one fused pass."""
    if isinstance(layer, MatrixLayer) and isinstance(layer.down, nn.Identity):
        return [layer.up.weight, layer.up.bias]
    if isinstance(layer, HalfLayer) and layer.config == _SELF_MASK:
        return [layer.project.weight, *layer.parameters(recurse=False), *layer.layer_norm.parameters()]
    return []


def cross_layer(weight: CrossWeight, width: int, heads: int = 1) -> nn.Module:
    match weight.kind:
        case "vector":
            return VectorLayer(width)
        case "full":
            return MatrixLayer(width)
        case "low_rank":
            return MatrixLayer(width, weight.rank)
        case "mixture":
            return MixtureLayer(width, weight)
        case "gated":
            return GatedLayer(width)
        case "half":
            return HalfLayer(width, weight, heads)
