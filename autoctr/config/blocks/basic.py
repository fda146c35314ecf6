"""Configs of the blocks that most models share."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import Depth, Rate, Width, mistake
from autoctr.config.blocks.base import BlockConfig, Chain


class LinearConfig(BlockConfig):
    block: Literal["linear"] = "linear"
    output: Literal["logit", "terms"] = "logit"  # terms: a bias and each field's weight, as FNN reads them
    reads_input: ClassVar[bool] = False


class OwnEmbeddingConfig(BlockConfig):
    block: Literal["own_embedding"] = "own_embedding"
    dim: int = Field(16, ge=1, le=1024)
    init_std: float = Field(0.01, gt=0)
    reads_input: ClassVar[bool] = False


class MLPConfig(BlockConfig):
    block: Literal["mlp"] = "mlp"
    width: Width = 256
    depth: Depth = 2
    activation: Literal["relu", "tanh", "silu"] = "relu"
    batch_norm: bool = True
    dropout: Rate = 0.1
    hidden_gate: bool = False


class ResidualConfig(BlockConfig):
    block: Literal["residual"] = "residual"
    width: Width = 128  # inside each unit
    depth: Depth = 2
    dropout: Rate = 0.0


class IdentityConfig(BlockConfig):
    block: Literal["identity"] = "identity"


class ConcatConfig(BlockConfig):
    block: Literal["concat"] = "concat"
    branches: tuple[Chain, ...] = Field(min_length=2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(chain[0].reads_input for chain in self.branches):
            raise mistake("branches", "no branch reads the input. Make each branch a tower instead.")
        if not all(step.reads_input for chain in self.branches for step in chain[1:]):
            raise mistake("branches", "a block with its own table must come first in its chain.")
        return self
