"""Layers that multiply two projections of their input."""

from math import prod

import torch
from torch import Tensor, nn

from autoctr.config.blocks.high_order import FinalConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block
from autoctr.nn.layers import ACTIVATIONS, Dropout, affine, batch_norm


class _Quadratic(nn.Module):
    def __init__(self, inputs: int, config: FinalConfig) -> None:
        super().__init__()
        self.adds = config.join == "add"
        self.project = affine(inputs, config.width * (1 + self.adds))

    def forward(self, x: Tensor) -> Tensor:
        u, v = self.project(x).chunk(2, 1)
        return torch.addcmul(u, u, v) if self.adds else torch.cat([u, u * v], 1)


@register_block(FinalConfig)
class Final(Block):
    """Each layer is x ← dropout(activation(BN([u; u⊙v] or u + u⊙v))), [u;v] = Lin(x) (Zhu et al. 2023).

    [D] -> [width].
    """

    def __init__(self, config: FinalConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in [prod(shape)] + [config.width] * (config.depth - 1):
            self.layers.append(
                nn.Sequential(
                    _Quadratic(inputs, config),
                    batch_norm(config.width, config.batch_norm),
                    ACTIVATIONS[config.activation](),
                    Dropout(config.dropout),
                )
            )
        self.output_shape = (config.width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.layers(x.flatten(1))
