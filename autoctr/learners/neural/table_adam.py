"""The one-pass embedding update on the CPU: dense Adam with L2, without a gradient of the table's size.

Only the rows that a batch touched have a stored gradient. Every other row's is just l2·weight, so one
streaming pass steps them all. The lazy variant steps the touched rows alone, which is different maths.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from autoctr.config.train import CowClipConfig
from autoctr.kernels import adam as table_kernels
from autoctr.kernels.adam import BETA1, BETA2
from autoctr.kernels.common import allocate

if TYPE_CHECKING:
    from autoctr.nn.table import Table


class TableUpdate:
    """What the updates on all devices share."""

    def __init__(self, table: Table, l2: float, *, lazy: bool, cowclip: CowClipConfig | None) -> None:
        self.l2, self.lazy = l2, lazy
        self.weight = table.weight.detach()  # [V,w]
        self.cowclip = cowclip if self.weight.shape[1] > 1 else None  # first-order weights are not clipped
        self.mean, self.square = (allocate(self.weight).zero_() for _ in range(2))
        self.lookups: list[tuple[Tensor, Tensor]] = []
        table.lookups = self.lookups

    def take_lookups(self) -> tuple[Tensor, Tensor]:
        """The rows [N], with -1 for padding, and the gradients [N,w] that backward left."""
        used = [(rows, vectors.grad) for rows, vectors in self.lookups if vectors.grad is not None]
        self.lookups.clear()
        rows = _joined([rows.flatten() for rows, _ in used])
        return rows, _joined([gradient.reshape(-1, self.weight.shape[1]) for _, gradient in used])

    def clip_rows(self, gradient: Tensor, weight: Tensor, counts: Tensor) -> None:
        """CowClip (Zheng et al. 2023): an id's gradient is at most count·max(ratio·‖weight‖, floor)."""
        assert self.cowclip
        limit = counts.clamp(min=1) * (self.cowclip.ratio * weight.norm(dim=1)).clamp_(min=self.cowclip.floor)
        gradient *= (limit / gradient.norm(dim=1)).clamp_(max=1).unsqueeze(1)


class TableAdam(TableUpdate):
    """For float32 tables on the CPU."""

    def __init__(self, table: Table, l2: float, *, lazy: bool, cowclip: CowClipConfig | None) -> None:
        super().__init__(table, l2, lazy=lazy, cowclip=cowclip)
        self.place_of = np.full(len(self.weight), -1, np.int32)
        self.steps = 0
        self.squared_norm = _squared_norm(self.weight)

    def collect(self) -> float:
        """Take the gradients that backward left. Returns the whole table's squared gradient norm."""
        rows, gradients = self.take_lookups()
        summed = table_kernels.sum_by_row(rows.numpy(), gradients.numpy(), self.place_of)
        (self.rows, self.gradient, counts), weight = summed, self.weight.numpy()  # [U], [U,w], [U]
        touched, squared_norm = table_kernels.add_l2(self.gradient, weight, self.rows, np.float32(self.l2))
        if self.cowclip:
            gradient = torch.from_numpy(self.gradient)
            self.clip_rows(gradient, torch.from_numpy(weight[self.rows]), torch.from_numpy(counts))
            squared_norm = _squared_norm(gradient)
        return squared_norm + (0.0 if self.lazy else self.l2**2 * max(self.squared_norm - touched, 0.0))

    def step(self, learning_rate: float, clip: float) -> None:
        """Apply the collected gradient, times `clip`."""
        self.steps += 1
        step, root = learning_rate / (1 - BETA1**self.steps), (1 - BETA2**self.steps) ** 0.5
        weight, mean, square = (tensor.numpy() for tensor in (self.weight, self.mean, self.square))
        rows, gradient, clip = self.rows, self.gradient, float(clip)
        if self.lazy:
            table_kernels.adam_on_rows(weight, mean, square, rows, gradient, clip, step, root)
        else:
            weight, mean, square = weight.reshape(-1), mean.reshape(-1), square.reshape(-1)
            self.squared_norm = table_kernels.adam(
                weight, mean, square, self.place_of, gradient, float(self.l2), clip, step, root
            ).sum()
        self.place_of[rows] = -1


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0].contiguous() if len(parts) == 1 else torch.cat(parts)


def _squared_norm(tensor: Tensor) -> float:
    return float(torch.dot(tensor.flatten(), tensor.flatten()))
