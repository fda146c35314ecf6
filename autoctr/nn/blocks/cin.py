"""The compressed interaction network of xDeepFM."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.high_order import CINConfig
from autoctr.kernels.common import is_fused
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block
from autoctr.nn.blocks.pairs import paired_fields
from autoctr.nn.layers import affine

_CACHED_CELLS = 2**20  # on the CPU, an intermediate of this size stays in the cache


@register_block(CINConfig)
class CIN(Block):
    """X^k[h] = Σ_ij W^k[h,i,j]·X^(k-1)[i]⊙X⁰[j] + b^k[h], each map then summed over d (Lian et al. 2018).

    [F,d] -> [depth·width]. As in the paper's final model, there is no activation.
    """

    def __init__(self, config: CINConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.fields, self.dim = paired_fields(shape)
        self.width = config.width
        maps = [self.fields] + [config.width] * (config.depth - 1)
        self.layers = nn.ModuleList(affine(count * self.fields, config.width) for count in maps)
        self.output_shape = (config.depth * config.width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if not is_fused.get():
            return self._pooled(x)
        rows = max(1, _CACHED_CELLS // (self.dim * self.width * self.fields))
        return torch.cat([self._pooled(part) for part in x.split(rows)])

    def _pooled(self, x: Tensor) -> Tensor:
        maps = first = x.transpose(1, 2).contiguous()  # [B,d,H] and [B,d,F]
        *layers, last = cast(Iterable[nn.Linear], self.layers)
        pooled = []
        for layer in layers:
            maps = self._compress(layer, maps, first)
            pooled.append(maps.sum(1))
        # Only the last maps' sums are used, so d is summed out before the weights: d times less work.
        products = torch.bmm(maps.transpose(1, 2), first).flatten(1)  # [B,H·F]
        return torch.cat([*pooled, functional.linear(products, last.weight, self.dim * last.bias)], 1)

    def _compress(self, layer: nn.Linear, maps: Tensor, first: Tensor) -> Tensor:
        """Contracts in the order with the smaller intermediate, [B,d,H,F] or [B,d,width,H]."""
        if self.fields <= self.width:
            return layer((maps.unsqueeze(3) * first.unsqueeze(2)).flatten(2))
        mixed = functional.linear(first, layer.weight.view(-1, self.fields)).unflatten(2, (self.width, -1))
        return (mixed * maps.unsqueeze(2)).sum(3) + layer.bias
