"""Training batches from rows that stay on the device, so that an epoch costs the host almost nothing."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from autoctr.config.train import TrainConfig
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.features.layout import Layout
from autoctr.learners.neural.batches import Batches, TrainingBatch, even_batches
from autoctr.learners.neural.sizing import free_memory

_SHARE_OF_MEMORY = 0.25  # of what is free; the rest is for the model and for other trials


def make_batches(rows: Rows, layout: Layout, config: TrainConfig, device: torch.device) -> Batches:
    size = len(rows) * (8 * layout.slot_count + 32)
    fits = device.type != "cpu" and size < _SHARE_OF_MEMORY * free_memory(device)
    return (ResidentBatches if fits else Batches)(rows, layout, config, device)


class ResidentBatches(Batches):
    def __init__(self, rows: Rows, layout: Layout, config: TrainConfig, device: torch.device) -> None:
        super().__init__(rows, layout, config, device)
        self.generator = torch.Generator(device).manual_seed(config.seed)
        self.whole = TrainingBatch(
            *(
                None if part is None else part.new_empty(len(rows), *part.shape[1:])  # type: ignore[arg-type]
                for part in self.on_device(rows[:1])
            )
        )
        for start in range(0, len(rows), self.chunk_rows):
            here = slice(start, start + self.chunk_rows)
            for whole, part in zip(self.whole, self.on_device(rows[here]), strict=True):
                if whole is not None and part is not None:
                    whole[here] = part

        one = rows[:1]
        self.blank = self.on_device(
            replace(
                one,
                ids=np.full_like(one.ids, UNKNOWN),
                values=np.full_like(one.values, np.nan),
                sequences=np.full_like(one.sequences, UNKNOWN),
            )
        )
        slots = [(slot, field) for field in layout.fields for slot in field.slots]
        self.is_number = torch.tensor([field.kind == "numeric" for _, field in slots], device=device)
        cells = [field.slots.start if field.kind == "numeric" else slot for slot, field in slots]
        self.cells = torch.tensor(cells, device=device)  # a number's slots are hidden together

    def on_device(self, rows: Rows) -> TrainingBatch:
        return self.looked_up(rows).to(self.device)

    def random_state(self) -> dict[str, Any]:
        return super().random_state() | {"device": self.generator.get_state().tolist()}

    def set_random_state(self, state: dict[str, Any]) -> None:
        super().set_random_state(state)
        if "device" in state:  # the earlier run may have had too little memory to keep its rows here
            self.generator.set_state(torch.tensor(state["device"], dtype=torch.uint8))

    def intervals(self) -> Iterator[Iterator[TrainingBatch]]:
        if self.requests:  # the host shuffles these, since it must know where each batch ends
            yield from super().intervals()
        while True:
            order = torch.randperm(len(self.rows), generator=self.generator, device=self.device)
            order = order if self.config.shuffle else torch.arange(len(order), device=self.device)
            for interval in order.tensor_split(self.intervals_per_epoch):
                chunks = interval.tensor_split(math.ceil(len(interval) / self.chunk_rows))
                yield (one for chunk in chunks for one in even_batches(self._take(chunk), self.config))

    def chunk(self, index: NDArray[np.int64]) -> TrainingBatch:
        return self._take(torch.from_numpy(index).to(self.device))

    def _take(self, index: torch.Tensor) -> TrainingBatch:
        chunk = self.whole.at(index)
        draws = torch.rand(chunk.ids.shape, generator=self.generator, device=self.device)
        hidden = (draws < self.config.hidden_share)[:, self.cells]  # [N,S]
        return chunk._replace(
            ids=torch.where(hidden, self.blank.ids, chunk.ids),
            scales=torch.where(hidden & self.is_number, self.blank.scales, chunk.scales),
        )
