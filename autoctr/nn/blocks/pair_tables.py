"""Pair models with a table of their own: Poly2 and FFM."""

import numpy as np
import torch
from torch import Tensor

from autoctr.config.blocks.pairs import FFMConfig, Poly2Config
from autoctr.kernels.common import is_fused
from autoctr.kernels.pairs import PartnerSum
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block, require
from autoctr.nn.blocks.pairs import paired_fields
from autoctr.nn.table import FieldTable, Table

MOST_PAIRED_SLOTS = 600
HASH_PRIME, HASH_LEFT, HASH_RIGHT = 2**31 - 1, 1_327_217_885, 889_516_851  # saved models depend on these


@register_block(Poly2Config)
class Poly2(Block):
    """z = Σ_{i<j} u[hash(id_i, id_j) mod buckets] (Chang et al. 2010). Any input -> logit.

    A field with several slots (a number between two knots, a list) pairs each of them, with the weight
    that the slot has in the field's embedding.
    """

    offsets: Tensor
    owners: Tensor
    is_averaged: Tensor
    left: Tensor
    right: Tensor

    def __init__(self, config: Poly2Config, shape: Shape, context: Context) -> None:
        super().__init__()
        layout, fields = context.layout, context.layout.fields
        paired_fields((len(fields), 1))
        require(
            layout.slot_count <= MOST_PAIRED_SLOTS,
            f"pairs at most {MOST_PAIRED_SLOTS} values in a row, and lists included there are "
            f"{layout.slot_count:,}. Shorten the lists or use another block",
        )
        self.buckets = config.buckets
        self.is_scaled = any(field.is_scaled for field in fields)
        self.table = Table(config.buckets, 1, init_std=1e-4)
        owners = np.repeat(np.arange(len(fields)), [len(field.slots) for field in fields])  # [S]
        left, right = np.nonzero(owners[:, None] < owners)
        buffers = {
            "offsets": np.cumsum([0, *(layout.sizes[field.vocabulary] for field in fields)])[owners],
            "owners": owners,
            "is_averaged": np.array([field.kind in ("multi", "history") for field in fields])[owners],
            "left": left,
            "right": right,
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)), persistent=False)
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        ids = batch.ids + self.offsets  # [B,S], int64 and distinct between fields
        keys = (ids * HASH_LEFT)[:, self.left] + (ids * HASH_RIGHT)[:, self.right]  # [B,pairs of slots]
        rows = keys % HASH_PRIME % self.buckets
        if not self.is_scaled:
            return self.table(rows).sum((1, 2))
        scales, owners = batch.scales, self.owners.expand_as(batch.scales)
        lengths = (
            torch.zeros_like(scales).scatter_add(1, owners, (scales != 0).to(scales)).gather(1, owners)
        )  # [B,S]
        scales = torch.where(self.is_averaged, scales / lengths.clamp(min=1), scales)
        weights = scales[:, self.left] * scales[:, self.right]
        return (self.table(rows, weights != 0)[:, :, 0] * weights).sum(1)


@register_block(FFMConfig)
class FFM(Block):
    """z = Σ_{i<j} <e_{i→j}, e_{j→i}>: an id has a vector for each other field (Juan et al. 2016).

    Any input -> logit.
    """

    partners: Tensor

    def __init__(self, config: FFMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, self.dim = paired_fields((len(context.layout.fields), config.dim))
        self.vectors = FieldTable(context.layout, (fields - 1) * self.dim, config.init_std)
        own, other = np.nonzero(~np.eye(fields, dtype=bool))
        partners = other * (fields - 1) + own - (own > other)  # for each e_{i→j}, the place of e_{j→i}
        self.register_buffer("partners", torch.from_numpy(partners), persistent=False)
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        vectors = self.vectors(batch).flatten(1).unflatten(1, (-1, self.dim))  # [B,F(F-1),d]
        if is_fused.get():
            return PartnerSum.apply(vectors, self.partners)
        return (vectors * vectors.index_select(1, self.partners)).sum((1, 2)) / 2
