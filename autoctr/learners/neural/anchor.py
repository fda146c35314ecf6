"""Training the change to a table instead of the table, so that L2 pulls towards where it started.

Pulled towards zero, an id that the new rows lack would be erased within some dozens of Adam's steps.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.kernels.fields import Pool, Slots
from autoctr.nn.table import FieldTable, Table


class _AnchoredTable(Table):
    anchor: Tensor

    def __init__(self, table: Table) -> None:
        nn.Module.__init__(self)
        self.weight, self.lookups = nn.Parameter(torch.zeros_like(table.weight)), None
        self.register_buffer("anchor", table.weight.detach(), persistent=False)

    def forward(self, rows: Tensor, present: Tensor | None = None) -> Tensor:
        return super().forward(rows, present) + functional.embedding(rows, self.anchor)

    def pooled(self, ids: Tensor, scales: Tensor, slots: Slots) -> Tensor:
        return super().pooled(ids, scales, slots) + Pool.apply(None, self.anchor, ids, scales, slots)[0]


def anchor_tables(network: nn.Module) -> None:
    for owner in field_tables(network).values():
        owner.table = _AnchoredTable(owner.table)


def merge_anchors(network: nn.Module) -> None:
    """Back to plain tables, with the same scores."""
    for owner in field_tables(network).values():
        if isinstance(anchored := owner.table, _AnchoredTable):
            owner.table = Table(0, 0, init_std=1)
            owner.table.weight = nn.Parameter(anchored.weight.detach() + anchored.anchor)


def field_tables(network: nn.Module) -> dict[str, FieldTable]:
    return {name: module for name, module in network.named_modules() if isinstance(module, FieldTable)}
