"""Configs of the blocks that rescale their input."""

from typing import Literal

from pydantic import Field

from autoctr.config.base import Depth, Rate, Width
from autoctr.config.blocks.base import BlockConfig


class SENetConfig(BlockConfig):
    block: Literal["senet"] = "senet"
    reduction: Width = 3
    activation: Literal["relu", "sigmoid"] = "sigmoid"  # with few fields, relu can zero every gate


class EmbeddingGateConfig(BlockConfig):
    block: Literal["embedding_gate"] = "embedding_gate"
    level: Literal["vector", "bit"] = "vector"
    shared: bool = False  # one gate for all fields
    activation: Literal["sigmoid", "identity"] = "sigmoid"


class ContextGateConfig(BlockConfig):
    block: Literal["context_gate"] = "context_gate"
    fields: tuple[str, ...] = ()  # none: the gate reads a learned vector
    width: Width = 64


class FieldGateConfig(BlockConfig):
    block: Literal["field_gate"] = "field_gate"


class MaskNetConfig(BlockConfig):
    block: Literal["masknet"] = "masknet"
    arrangement: Literal["serial", "parallel"] = "serial"
    blocks: Depth = 2
    width: Width = 128
    ratio: float = Field(1.0, gt=0, le=16)  # a mask's hidden width, over the width that it masks
    dropout: Rate = 0.1
