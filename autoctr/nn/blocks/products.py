"""Blocks that keep a result for each pair of fields: the PNN family and AFM."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.pairs import AFMConfig, InnerProductConfig, OuterProductConfig, PINConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block, require_normalisable
from autoctr.nn.blocks.pairs import Pairs, paired_fields
from autoctr.nn.layers import Dropout, affine, matrices, normal


@register_block(InnerProductConfig)
class InnerProduct(Block):
    """s_ij = <e_i,e_j> (IPNN, Qu et al. 2016). [F,d] -> [P]."""

    def __init__(self, config: InnerProductConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.pairs = Pairs(paired_fields(shape)[0])
        self.output_shape = (self.pairs.count,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.pairs.inner_products(x)


@register_block(OuterProductConfig)
class OuterProduct(Block):
    """s_ij = e_iᵀK_ij e_j, with K_ij full, diagonal or one number (Qu et al. 2018). [F,d] -> [P]."""

    def __init__(self, config: OuterProductConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape)
        self.pairs, self.kind = Pairs(fields), config.kernel
        if self.kind == "full":
            self.kernels = matrices(self.pairs.count, dim, dim)
        else:
            self.kernels = normal(self.pairs.count, dim if self.kind == "diagonal" else 1, std=1)
        self.output_shape = (self.pairs.count,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if self.kind == "scalar":
            return self.pairs.inner_products(x) * self.kernels[:, 0]
        left, right = self.pairs(x)  # [P,B,d]
        left = torch.bmm(left, self.kernels) if self.kind == "full" else left * self.kernels[:, None]
        return (left * right).sum(2).T


class _PairLayer(nn.Module):
    """LN(W_p v_p + b_p), with statistics over all pairs and units of a row. [P,B,n] -> [B,P·m]."""

    def __init__(self, pairs: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights = matrices(pairs, inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(pairs, 1, outputs))
        self.norm = nn.LayerNorm(pairs * outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(torch.baddbmm(self.bias, x, self.weights).transpose(0, 1).flatten(1))


@register_block(PINConfig)
class PIN(Block):
    """s_ij = LN(Lin(ReLU(LN(Lin([e_i; e_j; e_i⊙e_j]))))), a network for each pair (Qu et al. 2018).

    [F,d] -> [P·outputs].
    """

    def __init__(self, config: PINConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape)
        self.pairs = Pairs(fields)
        require_normalisable(self.pairs.count * min(config.width, config.outputs), "a width and outputs")
        self.hidden = _PairLayer(self.pairs.count, 3 * dim, config.width)
        self.last = _PairLayer(self.pairs.count, config.width, config.outputs)
        self.output_shape = (self.pairs.count * config.outputs,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        left, right = self.pairs(x)  # [P,B,d]
        hidden = self.hidden(torch.cat([left, right, left * right], 2)).relu()  # [B,P·width]
        return self.last(hidden.unflatten(1, (self.pairs.count, -1)).transpose(0, 1))


@register_block(AFMConfig)
class AFM(Block):
    """Σ a_ij·q_ij, with q_ij = e_i⊙e_j and a = softmax over pairs of hᵀReLU(Wq_ij + b) (Xiao et al. 2017).

    [F,d] -> [d]. The result is multiplied by P, so that even attention gives FM's sum. The read-out could
    absorb that factor, but without it the embedding L2 outweighs the gradient and nothing is learned.
    """

    def __init__(self, config: AFMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape, at_least=3)  # a softmax over one pair is a constant
        self.pairs = Pairs(fields)
        self.score = nn.Sequential(affine(dim, config.width), nn.ReLU(), affine(config.width, 1, bias=False))
        self.dropout = Dropout(config.dropout)
        self.output_shape = (dim,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        products = torch.mul(*self.pairs(x))  # [P,B,d]
        return self.dropout((self.score(products).softmax(0) * products).sum(0) * self.pairs.count)
