"""Configs of the DCN family: the cross block and the coupled block."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import Depth, Rate, Settings, Width, by_kind
from autoctr.config.blocks.base import BlockConfig

Crossing = Literal["linear", "exponential"]
Fusion = Literal["concat", "add", "hadamard", "attention"]
Experts = Annotated[int, Field(ge=1, le=64)]


class VectorWeight(Settings):
    kind: Literal["vector"] = "vector"


class FullWeight(Settings):
    kind: Literal["full"] = "full"


class LowRankWeight(Settings):
    kind: Literal["low_rank"] = "low_rank"
    rank: Width = 32


class MixtureWeight(Settings):
    kind: Literal["mixture"] = "mixture"
    rank: Width = 32
    experts: Experts = 4


class GatedWeight(Settings):
    kind: Literal["gated"] = "gated"


class HalfWeight(Settings):
    kind: Literal["half"] = "half"
    mask: Literal["none", "self", "self_no_norm", "bernoulli", "top_k"] = "self"
    keep: float = Field(0.5, gt=0, le=1)  # the share of units that bernoulli and top_k let through
    bias: Literal["after_mask", "before_mask"] = "after_mask"  # as in the authors' code, or as in the paper
    batch_norm: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused(
            "keep", unless=self.mask in ("bernoulli", "top_k"), needs="mask bernoulli or top_k"
        )
        return self


CrossWeight = Annotated[
    VectorWeight | FullWeight | LowRankWeight | MixtureWeight | GatedWeight | HalfWeight,
    by_kind(VectorWeight, FullWeight, LowRankWeight, MixtureWeight, GatedWeight, HalfWeight),
]


class CrossConfig(BlockConfig):
    block: Literal["cross"] = "cross"
    weight: CrossWeight = FullWeight()
    crossing: Crossing = "linear"
    depth: Depth = 3
    dropout: Rate = 0.0
    heads: Experts = 1  # slices of each embedding that pass through the same layers


class CrossStream(Settings):
    kind: Literal["cross"] = "cross"
    weight: CrossWeight = MixtureWeight()
    crossing: Crossing = "linear"


class AttentionStream(Settings):
    kind: Literal["attention"] = "attention"
    heads: Experts = 2


class NoRouter(Settings):
    kind: Literal["none"] = "none"


class BrokerRouter(Settings):
    kind: Literal["broker"] = "broker"
    experts: Experts = 4
    dropout: Rate = 0.0


class RegulationRouter(Settings):
    kind: Literal["regulation"] = "regulation"
    temperature: float = Field(1.0, gt=0)
    batch_norm: bool = True


Router = Annotated[
    NoRouter | BrokerRouter | RegulationRouter, by_kind(NoRouter, BrokerRouter, RegulationRouter)
]


class CoupledConfig(BlockConfig):
    block: Literal["coupled"] = "coupled"
    explicit: Annotated[
        CrossStream | AttentionStream, by_kind(CrossStream, AttentionStream, default="cross")
    ] = CrossStream()
    depth: Depth = 3
    fusion: Fusion = "concat"
    fuse_last: bool = False  # also fuse the last layer and show the result to the head, as EDCN does
    router: Router = BrokerRouter()
    route_input: bool = True
    route_layers: bool = True
    batch_norm: bool = True  # of the implicit stream, like dropout
    dropout: Rate = 0.1

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("route_input route_layers", unless=self.router.kind != "none", needs="a router")
        self.refuse_unused("route_layers", unless=self.depth > 1, needs="depth 2 or more")
        self.refuse_unused("fusion", unless=self.depth > 1 or self.fuse_last, needs="depth 2 or more")
        if not (self.route_input or self.route_layers):
            self.refuse_unused("router", unless=False, needs="route_input or route_layers")
        return self
