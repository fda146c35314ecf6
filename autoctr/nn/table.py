"""Embedding tables. The optimiser applies the embedding L2 and its own one-pass Adam to each of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.features.layout import Field, Layout
from autoctr.kernels.common import allocate, is_fused
from autoctr.kernels.fields import Pool, Slots
from autoctr.nn.batch import Batch


class Table(nn.Module):
    """A plain embedding table, until an optimiser sets `lookups` to a list.

    From then on the gathered vectors are the autograd leaves and are recorded there with their rows, so no
    gradient of the table's size ever exists.
    """

    def __init__(self, rows: int, width: int, init_std: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(allocate(torch.empty(0), rows, width))
        if not self.weight.is_meta:
            nn.init.normal_(self.weight, std=init_std)
        self.lookups: list[tuple[Tensor, Tensor]] | None = None

    def forward(self, rows: Tensor, present: Tensor | None = None) -> Tensor:
        """[...] -> [..., width]. The caller zeroes what is not `present`; the optimiser skips those rows."""
        if self.lookups is None or not self.training:
            return functional.embedding(rows, self.weight)
        vectors = functional.embedding(rows, self.weight.detach()).requires_grad_()
        self.lookups.append((rows if present is None else rows.masked_fill(~present, -1), vectors))
        return vectors

    def pooled(self, ids: Tensor, scales: Tensor, slots: Slots) -> Tensor:
        """The fused form of `FieldTable`'s gather, scale and mean. [B,S] -> [B,F,w]."""
        assert self.lookups is not None
        vectors = self.weight.new_empty(*ids.shape, self.weight.shape[1], requires_grad=True)
        pooled, rows = Pool.apply(vectors, self.weight.detach(), ids, scales, slots)
        self.lookups.append((torch.from_numpy(rows), vectors))
        return pooled


class FieldTable(nn.Module):
    """One table for `fields` (by default all), which stay in the layout's order."""

    slots: Tensor
    slot_offsets: Tensor
    always_present: Tensor

    def __init__(
        self, layout: Layout, width: int, init_std: float, fields: Sequence[Field] | None = None
    ) -> None:
        super().__init__()
        self.fields = [field for field in layout.fields if fields is None or field in fields]
        self.offsets: dict[str, int] = {}  # each vocabulary's first row
        rows = 0
        for vocabulary in dict.fromkeys(field.vocabulary for field in self.fields):
            self.offsets[vocabulary] = rows
            rows += layout.sizes[vocabulary]
        self.table = Table(rows, width, init_std)

        self.plain = [field for field in self.fields if not field.is_scaled]
        self.scaled = [field for field in self.fields if field.is_scaled and field.kind == "numeric"]
        self.sequences = [field for field in self.fields if field.kind in ("multi", "history")]
        self._groups = [len(self.plain), sum(len(field.slots) for field in self.scaled)]
        self._groups += [len(field.slots) for field in self.sequences]
        self.projected = [field for field in self.fields if field.kind in ("vector", "derived")]
        self._reads_all_slots = sum(self._groups) == layout.slot_count
        gathered = [*self.plain, *self.scaled, *self.sequences]
        owners = [field for field in gathered for _ in field.slots]
        buffers = {
            "slots": [slot for field in gathered for slot in field.slots],
            "slot_offsets": [self.offsets[field.vocabulary] for field in owners],
            "always_present": [field.kind in ("categorical", "numeric") for field in owners],
        }
        for name, values in buffers.items():
            dtype = torch.bool if name == "always_present" else torch.int64
            self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)
        starts = np.cumsum([0, *(len(field.slots) for field in gathered)])
        self._slots = Slots(np.array(buffers["slot_offsets"], np.int64), starts, len(self.sequences))

    def _ids_and_scales(self, batch: Batch) -> tuple[Tensor, Tensor]:
        ids, scales = batch.ids, batch.scales
        return (ids, scales) if self._reads_all_slots else (ids[:, self.slots], scales[:, self.slots])

    def gather(self, batch: Batch) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The single-valued fields [B,F1,w], and for each sequence its vectors [B,T,w] and mask [B,T].

        The vectors are zero where the mask is False.
        """
        ids, scales = self._ids_and_scales(batch)
        present = (scales != 0) | self.always_present if self.sequences else None
        vectors = self.table(ids + self.slot_offsets, present)  # [B,S,w]
        if len(self.plain) == len(self.fields):
            return vectors, []
        single, numbers, *sequences = vectors.split(self._groups, 1)
        _, number_scales, *masks = scales.unsqueeze(2).split(self._groups, 1)
        if self.scaled:
            numbers = (numbers * number_scales).unflatten(1, (len(self.scaled), -1)).sum(2)  # [B,M,w]
            single = torch.cat([single, numbers], 1)
        if self.projected:
            single = torch.cat([single, *(self._project(field, batch) for field in self.projected)], 1)
        return single, [
            (steps * mask, mask[:, :, 0] != 0) for steps, mask in zip(sequences, masks, strict=True)
        ]

    def _project(self, field: Field, batch: Batch) -> Tensor:
        """[B,1,w]. Every row has the same ids here, so one product replaces the gather."""
        first, width = self.offsets[field.vocabulary], len(field.slots)
        vectors = self.table(torch.arange(first, first + width, device=batch.ids.device))  # [n,w]
        with torch.autocast(batch.ids.device.type, enabled=False):  # a linear block's logit stays float32
            return (batch.scales[:, field.slots.start : field.slots.stop] @ vectors).unsqueeze(1) / width**0.5

    def forward(self, batch: Batch) -> Tensor:
        """[B,F,w], with each sequence averaged over its entries."""
        if is_fused.get() and self.table.lookups is not None and (self.scaled or self.sequences):
            pooled = self.table.pooled(*self._ids_and_scales(batch), self._slots)
            if not self.projected:
                return pooled
            single, lists = pooled.split([len(self.plain) + len(self.scaled), len(self.sequences)], 1)
            return torch.cat([single, *(self._project(field, batch) for field in self.projected), lists], 1)
        single, sequences = self.gather(batch)
        means = [masked_mean(steps, mask).unsqueeze(1) for steps, mask in sequences]
        return torch.cat([single, *means], 1) if means else single


def masked_mean(steps: Tensor, mask: Tensor) -> Tensor:
    """[B,T,w], zero outside the mask [B,T] -> [B,w]."""
    return steps.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
