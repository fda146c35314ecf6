"""Configs of the blocks in which fields attend to each other."""

from typing import Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import Depth, Width, mistake
from autoctr.config.blocks.base import BlockConfig


class AutoIntConfig(BlockConfig):
    block: Literal["autoint"] = "autoint"
    width: Width = 16  # of each field's vector, all heads together
    depth: Depth = 2
    heads: int = Field(2, ge=1, le=64)
    scale: bool = False  # divide the scores by the root of a head's width, as Transformers do
    layer_norm: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise mistake("heads", f"must divide width ({self.width}), and {self.heads} does not.")
        return self


class FiGNNConfig(BlockConfig):
    block: Literal["fignn"] = "fignn"
    depth: Depth = 2
