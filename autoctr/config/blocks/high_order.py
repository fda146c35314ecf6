"""Configs of the stacked blocks that multiply or combine more than two fields."""

from typing import Literal, Self

from pydantic import model_validator

from autoctr.config.base import Depth, Rate, Width, mistake
from autoctr.config.blocks.base import BlockConfig


class CINConfig(BlockConfig):
    block: Literal["cin"] = "cin"
    width: Width = 16  # feature maps per layer
    depth: Depth = 2


class CCPMConfig(BlockConfig):
    block: Literal["ccpm"] = "ccpm"
    channels: Width = 4
    kernel_size: Depth = 5  # in fields
    depth: Depth = 2


class AFNConfig(BlockConfig):
    block: Literal["afn"] = "afn"
    neurons: Width = 32


class EulerConfig(BlockConfig):
    block: Literal["euler"] = "euler"
    orders: Width = 16  # vectors that each layer gives
    depth: Depth = 1
    layer_norm: bool = False


class FinalConfig(BlockConfig):
    block: Literal["final"] = "final"
    width: Width = 256
    depth: Depth = 2
    join: Literal["concat", "add"] = "concat"
    activation: Literal["identity", "relu"] = "identity"
    batch_norm: bool = True
    dropout: Rate = 0.1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.join == "concat" and self.width % 2:
            raise mistake("width", f"must be even with join concat, not {self.width}.")
        return self


class QNNConfig(BlockConfig):
    block: Literal["qnn"] = "qnn"
    depth: Depth = 2
    expansion: Depth = 2  # the projections that multiply each unit
    heads: Depth = 1
    batch_norm: bool = True
    dropout: Rate = 0.1


class WukongConfig(BlockConfig):
    block: Literal["wukong"] = "wukong"
    depth: Depth = 2
    factor_fields: Width = 4  # vectors that the factorisation part gives
    linear_fields: Width = 4  # and the linear part
    rank: Width = 8
    width: Width = 64  # of the factorisation part's MLP
