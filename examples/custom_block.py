"""Add a block from your own code, and train a network with it on the built-in simulated log."""

from math import prod
from typing import Literal

from pydantic import Field
from torch import nn

from autoctr import Block, BlockConfig, register_block, train


class SquaresConfig(BlockConfig):
    block: Literal["squares"] = "squares"  # its name in configs and spaces
    width: int = Field(32, ge=1)


@register_block(SquaresConfig)
class Squares(Block):
    """(Wx + b)², which holds the product of every two inputs. [F,d] or [D] -> [width]."""

    def __init__(self, config, shape, context):
        super().__init__()
        self.project = nn.Linear(prod(shape), config.width)
        self.output_shape = (config.width,)

    def forward(self, x, batch):
        return self.project(x.flatten(1)).square()


if __name__ == "__main__":
    towers = {"linear": "linear", "explicit": {"block": "squares", "width": 16}}
    bundle = train({"model": {"towers": towers}}, overrides={"train.epochs": 2})
    print(f"validation AUC on the simulated log: {bundle.metrics['valid']['auc']:.4f}")
