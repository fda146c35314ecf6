"""The blocks that most models share."""

from math import prod

import torch
from torch import Tensor, nn

from autoctr.config.blocks.basic import (
    ConcatConfig,
    IdentityConfig,
    LinearConfig,
    MLPConfig,
    OwnEmbeddingConfig,
    ResidualConfig,
)
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, BlockChain, Context, Shape, register_block
from autoctr.nn.layers import ACTIVATIONS, Dense, Dropout, affine, batch_norm
from autoctr.nn.table import FieldTable


@register_block(LinearConfig)
class Linear(Block):
    """z = Σ_i w[id_i]. The head supplies the bias. Any input -> logit.

    With `output: terms` it gives [w_0; w[id_1]; …; w[id_F]] instead (FNN, Zhang et al. 2016).
    """

    def __init__(self, config: LinearConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.weights = FieldTable(context.layout, width=1, init_std=1e-4)
        self.bias = nn.Parameter(torch.zeros(1)) if config.output == "terms" else None
        self.output_shape = () if self.bias is None else (1 + len(context.layout.fields),)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        terms = self.weights(batch).flatten(1)  # [B,F]
        if self.bias is None:
            return terms.sum(1)
        return torch.cat([self.bias.expand(terms.shape[0], 1), terms], 1)


@register_block(OwnEmbeddingConfig)
class OwnEmbedding(Block):
    """A second embedding of every field, for a tower that does not share the first. Any input -> [F,dim]."""

    def __init__(self, config: OwnEmbeddingConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.vectors = FieldTable(context.layout, config.dim, config.init_std)
        self.output_shape = (len(context.layout.fields), config.dim)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.vectors(batch)


class HiddenGate(nn.Module):
    """h⊙tanh(Gh) (GateNet, Huang et al. 2020)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = affine(width, width, bias=False)

    def forward(self, h: Tensor) -> Tensor:
        return h * self.gate(h).tanh()


@register_block(MLPConfig)
class MLP(Block):
    """Each layer is x ← dropout(activation(BN(Wx + b))), gated before dropout if asked. [D] -> [width]."""

    def __init__(self, config: MLPConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in [prod(shape)] + [config.width] * (config.depth - 1):
            self.layers.append(
                Dense(
                    affine(inputs, config.width),
                    batch_norm(config.width, config.batch_norm),
                    ACTIVATIONS[config.activation](),
                    HiddenGate(config.width) if config.hidden_gate else nn.Identity(),
                    Dropout(config.dropout),
                )
            )
        self.output_shape = (config.width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.layers(x.flatten(1))


@register_block(ResidualConfig)
class Residual(Block):
    """Each unit is x ← dropout(ReLU(x + Lin(ReLU(Lin(x))))) (Deep Crossing, Shan et al. 2016). [D] -> [D]."""

    def __init__(self, config: ResidualConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        width = prod(shape)
        self.units = nn.ModuleList(
            nn.Sequential(affine(width, config.width), nn.ReLU(inplace=True), affine(config.width, width))
            for _ in range(config.depth)
        )
        self.dropout = Dropout(config.dropout)
        self.output_shape = (width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = x.flatten(1)
        for unit in self.units:
            x = self.dropout((x + unit(x)).relu())
        return x


@register_block(IdentityConfig)
class Identity(Block):
    """Its input, for a branch of `concat`."""

    def __init__(self, config: IdentityConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.output_shape = shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return x


@register_block(ConcatConfig)
class Concat(Block):
    """Several chains on one input, flattened and joined. Any input -> [Σ widths]."""

    def __init__(self, config: ConcatConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        branches = [BlockChain(chain, shape, context) for chain in config.branches]
        self.branches = nn.ModuleList(branches)
        self.output_shape = (sum(prod(branch.output_shape) for branch in branches),)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return torch.cat([branch(x, batch).reshape(x.shape[0], -1) for branch in self.branches], 1)
