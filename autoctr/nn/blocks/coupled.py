"""The coupled block: an explicit and an implicit stream that exchange results after every layer."""

from math import prod

import torch
from torch import Tensor, nn

from autoctr.config.blocks.cross import CoupledConfig, Router
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.autoint import InteractingLayer
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require
from autoctr.nn.blocks.cross_layers import VectorLayer, cross_layer
from autoctr.nn.blocks.pairs import paired_fields
from autoctr.nn.blocks.routing import Broker, Fuse, NoRouting, Regulation
from autoctr.nn.layers import Dense, Dropout, affine, batch_norm


@register_block(CoupledConfig)
class Coupled(Block):
    """EDCN (Chen et al. 2021) and ME-PRAF (Yang et al. 2023). [F,d] -> [2D], or [3D] with `fuse_last`.

    x, h = route(input), and this x is the cross anchor. Then, per layer:
        x ← explicit(anchor, x);  h ← dropout(BN(ReLU(Lin(h))));  x, h = route(fuse(x, h))
    The last layer is not routed: the output is [x;h] or [x;h;fuse(x,h)].

    Routers normalise the streams to unit variance, where random factors scramble a row more with each
    layer and training never leaves its plateau. So a vector cross starts as the identity, a Broker's
    gates start even, and under the Hadamard fusion h starts near one.
    """

    def __init__(self, config: CoupledConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        width = prod(shape)
        self.exponential = config.explicit.kind == "cross" and config.explicit.crossing == "exponential"
        self.explicit = nn.ModuleList(_explicit_layer(config, shape) for _ in range(config.depth))
        self.implicit = nn.ModuleList(_implicit_layer(config, width) for _ in range(config.depth))
        may_widen = config.router.kind == "broker" and config.route_layers
        fusions = [Fuse(config.fusion, width, may_widen=may_widen) for _ in range(config.depth - 1)]
        self.fusions = nn.ModuleList(fusions)
        self.input_router = _router(config.router, width, shape) if config.route_input else NoRouting()
        self.routers = nn.ModuleList(
            _router(config.router, fusion.width, shape) if config.route_layers else NoRouting()
            for fusion in fusions
        )
        self.last_fusion = Fuse(config.fusion, width, may_widen=False) if config.fuse_last else None
        self.output_shape = ((2 + config.fuse_last) * width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x, h = self.input_router(x.flatten(1))  # both [B,D]
        anchor = x
        for layer, (explicit, implicit) in enumerate(zip(self.explicit, self.implicit, strict=True)):
            x, h = explicit(x if self.exponential else anchor, x), implicit(h)
            if layer < len(self.routers):
                x, h = self.routers[layer](self.fusions[layer](x, h))
        return torch.cat([x, h] if self.last_fusion is None else [x, h, self.last_fusion(x, h)], 1)


class AttentionStep(nn.Module):
    """An AutoInt layer on the stream seen as fields. It keeps the width, and ignores the anchor."""

    def __init__(self, shape: Shape, heads: int) -> None:
        super().__init__()
        self.shape = _, dim = paired_fields(shape)
        require(dim % heads == 0, f"explicit.heads ({heads}) must divide the embedding size, {dim}")
        self.layer = InteractingLayer(dim, dim, heads)

    def forward(self, anchor: Tensor, x: Tensor) -> Tensor:
        return self.layer(x.unflatten(1, self.shape)).flatten(1)


def _explicit_layer(config: CoupledConfig, shape: Shape) -> nn.Module:
    if config.explicit.kind == "attention":
        return AttentionStep(shape, config.explicit.heads)
    layer = cross_layer(config.explicit.weight, prod(shape))
    if isinstance(layer, VectorLayer):
        nn.init.zeros_(layer.project.weight)
    return layer


def _implicit_layer(config: CoupledConfig, width: int) -> nn.Module:
    linear, norm = affine(width, width), batch_norm(width, config.batch_norm)
    if config.fusion == "hadamard" and not linear.weight.is_meta:
        last = norm if isinstance(norm, nn.BatchNorm1d) else linear
        with torch.no_grad():
            last.weight.mul_(0.1)
            last.bias.fill_(1)
    return Dense(linear, nn.ReLU(), norm, Dropout(config.dropout))


def _router(config: Router, inputs: int, shape: Shape) -> nn.Module:
    match config.kind:
        case "broker":
            broker = Broker(config, inputs, prod(shape))
            nn.init.zeros_(broker.gates.weight)
            return broker
        case "regulation":
            return Regulation(config, fields_of(shape)[0], prod(shape))
        case "none":
            return NoRouting()
