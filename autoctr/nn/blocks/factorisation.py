"""Factorisation machines. Wherever pairs are only summed, no [B,P,d] tensor is formed."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.pairs import BilinearConfig, FMConfig, FmFMConfig, FwFMConfig
from autoctr.kernels.common import is_fused
from autoctr.kernels.pairs import PairProducts, PairSum
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require_normalisable
from autoctr.nn.blocks.pairs import Pairs, paired_fields
from autoctr.nn.layers import FieldNorm, initialised, matrices, per_field


@register_block(FMConfig)
class FM(Block):
    """Σ_{i<j} e_i⊙e_j = ½((Σe_i)² - Σe_i²) (Rendle 2010). [F,d] -> [d], or its sum as a logit."""

    def __init__(self, config: FMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        dim = fields_of(shape, at_least=2)[1]
        self.output_shape = (dim,) if config.output == "vector" else ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = x.to(batch.scales.dtype)  # the subtraction cancels too many of bf16's digits
        if is_fused.get() and not self.output_shape:
            return PairSum.apply(x)
        total = x.sum(1)
        pooled = (total * total - (x * x).sum(1)) / 2  # [B,d]
        return pooled if self.output_shape else pooled.sum(1)


@register_block(FwFMConfig)
class FwFM(Block):
    """z = Σ_{i<j} r_ij·<e_i,e_j> (Pan et al. 2018). [F,d] -> logit. It starts as FM."""

    def __init__(self, config: FwFMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.pairs = Pairs(paired_fields(shape)[0])
        self.strengths = nn.Parameter(torch.ones(self.pairs.count))
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = x.transpose(1, 2).contiguous()  # [B,d,F]
        return (x @ self.pairs.spread(self.strengths) * x).sum((1, 2))


def _sum_of_forms(x: Tensor, kernels: Tensor, pairs: Pairs) -> Tensor:
    """Σ_{i<j} e_iᵀW_ij e_j as xᵀWx, with W [D,D] block-triangular. [B,F,d], [P,d,d] -> [B]."""
    x = x.flatten(1)
    return (x @ pairs.spread(kernels).transpose(1, 2).reshape(x.shape[1], -1) * x).sum(1)


@register_block(FmFMConfig)
class FmFM(Block):
    """z = Σ_{i<j} e_iᵀW_ij e_j, with W_ij full or diagonal (Sun et al. 2021). [F,d] -> logit.

    It starts as FM.
    """

    def __init__(self, config: FmFMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape)
        self.pairs = Pairs(fields)
        if config.kernel == "full":
            self.kernels = initialised(
                (self.pairs.count, dim, dim), lambda stack: stack.copy_(torch.eye(dim))
            )
        else:
            self.kernels = nn.Parameter(torch.ones(self.pairs.count, dim))
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if self.kernels.ndim == 3:
            return _sum_of_forms(x, self.kernels, self.pairs)
        x = x.permute(2, 0, 1).contiguous()  # [d,B,F]
        return (torch.bmm(x, self.pairs.spread(self.kernels).permute(2, 0, 1)) * x).sum((0, 2))


@register_block(BilinearConfig)
class Bilinear(Block):
    """q_ij = (e_iᵀW)⊙e_j (FiBiNET, Huang et al. 2019). [F,d] -> [P,d], or its sum as a logit.

    W is shared by all pairs, or chosen by the field i, or by the pair. `layer_norm` acts on each e_i first.
    """

    def __init__(self, config: BilinearConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape)
        self.pairs, self.sharing = Pairs(fields), config.matrices
        count = {"shared": 1, "per_field": fields - 1, "per_pair": self.pairs.count}[self.sharing]
        self.weights = matrices(count, dim, dim)
        self.norm: nn.Module = nn.Identity()
        if config.layer_norm:
            require_normalisable(dim, "an embedding size")
            # With a gain of 1, the sum of P·d products would saturate the sigmoid at the start.
            self.norm = FieldNorm(fields, dim, gain=(self.pairs.count * dim) ** -0.25)
        self.output_shape = (self.pairs.count, dim) if config.output == "vectors" else ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = self.norm(x)
        if self.sharing == "per_pair":
            if not self.output_shape:
                return _sum_of_forms(x, self.weights, self.pairs)
            left, right = self.pairs(x)
            return (torch.bmm(left, self.weights) * right).transpose(0, 1)
        left = x[:, :-1]  # the last field is never on the left
        left = left @ self.weights[0] if self.sharing == "shared" else per_field(left, self.weights)
        if not self.output_shape:  # field j is multiplied by the sum of the earlier ones
            return (left.cumsum(1, dtype=x.dtype) * x[:, 1:]).sum((1, 2))
        if is_fused.get():
            return PairProducts.apply(left, x)
        return left.index_select(1, self.pairs.left) * x.index_select(1, self.pairs.right)
