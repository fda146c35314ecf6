"""Configs of the blocks that most models share."""

from typing import ClassVar, Literal

from pydantic import Field

from autoctr.config.base import Depth, Rate, Width
from autoctr.config.blocks.base import BlockConfig, Chain


class LinearConfig(BlockConfig):
    block: Literal["linear"] = "linear"
    reads_input: ClassVar[bool] = False


class MLPConfig(BlockConfig):
    block: Literal["mlp"] = "mlp"
    width: Width = 256
    depth: Depth = 2
    activation: Literal["relu", "tanh", "silu"] = "relu"
    batch_norm: bool = True
    dropout: Rate = 0.1


class IdentityConfig(BlockConfig):
    block: Literal["identity"] = "identity"


class ConcatConfig(BlockConfig):
    block: Literal["concat"] = "concat"
    branches: tuple[Chain, ...] = Field(min_length=2)
