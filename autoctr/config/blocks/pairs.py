"""Configs of the blocks that work on every pair of fields."""

from typing import ClassVar, Literal

from pydantic import Field

from autoctr.config.base import Rate, Width
from autoctr.config.blocks.base import BlockConfig


class Poly2Config(BlockConfig):
    block: Literal["poly2"] = "poly2"
    buckets: int = Field(2**20, ge=2, le=2**30)
    reads_input: ClassVar[bool] = False


class FFMConfig(BlockConfig):
    block: Literal["ffm"] = "ffm"
    dim: int = Field(4, ge=1, le=1024)
    init_std: float = Field(0.01, gt=0)
    reads_input: ClassVar[bool] = False


class FMConfig(BlockConfig):
    block: Literal["fm"] = "fm"
    output: Literal["logit", "vector"] = "logit"  # vector: NFM's bi-interaction pooling


class FwFMConfig(BlockConfig):
    block: Literal["fwfm"] = "fwfm"


class FmFMConfig(BlockConfig):
    block: Literal["fmfm"] = "fmfm"
    kernel: Literal["full", "diagonal"] = "full"


class BilinearConfig(BlockConfig):
    block: Literal["bilinear"] = "bilinear"
    matrices: Literal["shared", "per_field", "per_pair"] = "per_field"
    layer_norm: bool = False
    output: Literal["logit", "vectors"] = "logit"  # vectors: one per pair, as FiBiNET reads them


class InnerProductConfig(BlockConfig):
    block: Literal["inner_product"] = "inner_product"


class OuterProductConfig(BlockConfig):
    block: Literal["outer_product"] = "outer_product"
    kernel: Literal["full", "diagonal", "scalar"] = "full"


class PINConfig(BlockConfig):
    block: Literal["pin"] = "pin"
    width: Width = 16  # of each pair's network
    outputs: Width = 4  # per pair


class AFMConfig(BlockConfig):
    block: Literal["afm"] = "afm"
    width: Width = 16  # of the attention network
    dropout: Rate = 0.0  # on the pooled vector
