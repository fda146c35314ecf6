"""The blocks that most models share."""

from math import prod

import torch
from torch import Tensor, nn

from autoctr.config.blocks.basic import ConcatConfig, IdentityConfig, LinearConfig, MLPConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, BlockChain, Context, Shape, register_block
from autoctr.nn.layers import Dropout, affine, batch_norm
from autoctr.nn.table import FieldTable

ACTIVATIONS = {"relu": lambda: nn.ReLU(inplace=True), "tanh": nn.Tanh, "silu": nn.SiLU}


@register_block(LinearConfig)
class Linear(Block):
    """z = Σ_i w[id_i]. The head supplies the bias. Any input -> logit."""

    def __init__(self, config: LinearConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.weights = FieldTable(context.layout, width=1, init_std=1e-4)
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.weights(batch).sum((1, 2))  # [B,F,1] -> [B]


@register_block(MLPConfig)
class MLP(Block):
    """Each layer is x ← dropout(activation(BN(Wx + b))). [D] -> [width]."""

    def __init__(self, config: MLPConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in [prod(shape)] + [config.width] * (config.depth - 1):
            self.layers.append(
                nn.Sequential(
                    affine(inputs, config.width),
                    batch_norm(config.width, config.batch_norm),
                    ACTIVATIONS[config.activation](),
                    Dropout(config.dropout),
                )
            )
        self.output_shape = (config.width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.layers(x.flatten(1))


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
