"""The one-pass embedding update: dense Adam with L2, without a gradient of the table's size.

The rows that a batch touched are stepped in a compact copy. Every other row's gradient is just l2·weight,
so one streaming pass steps them all. The lazy variant leaves that pass out, which is different maths.
"""

import numpy as np
import torch
from torch import Tensor

from autoctr.config.train import CowClipConfig
from autoctr.learners import kernels
from autoctr.learners.kernels import BETA1, BETA2, EPSILON
from autoctr.nn.table import Table


class TableAdam:
    """Runs on any device, in torch operations alone."""

    def __init__(self, table: Table, l2: float, *, lazy: bool, cowclip: CowClipConfig | None) -> None:
        self.l2, self.lazy = l2, lazy
        self.weight = table.weight.detach()  # [V,w]
        self.cowclip = cowclip if self.weight.shape[1] > 1 else None  # first-order weights are not clipped
        self.mean, self.square = torch.zeros_like(self.weight), torch.zeros_like(self.weight)
        self.lookups: list[tuple[Tensor, Tensor]] = []
        table.lookups = self.lookups
        self.steps = 0
        self.squared_norm = _squared_norm(self.weight)

    def collect(self) -> float:
        """Take the gradients that backward left. Returns the whole table's squared gradient norm."""
        used = [(rows, vectors.grad) for rows, vectors in self.lookups if vectors.grad is not None]
        self.lookups.clear()
        rows = _joined([rows.flatten() for rows, _ in used])
        gradients = _joined([gradient.reshape(-1, self.weight.shape[1]) for _, gradient in used])
        self.rows, self.gradient, counts = self._sum_by_row(rows, gradients)  # [U], [U,w], [U]
        self.touched = self.weight.index_select(0, self.rows)
        self.gradient.add_(self.touched, alpha=self.l2)
        if self.cowclip:  # Zheng et al. 2023: an id's gradient is at most count·max(ratio·‖weight‖, floor)
            limit = counts * (self.cowclip.ratio * self.touched.norm(dim=1)).clamp_(min=self.cowclip.floor)
            self.gradient *= (limit / self.gradient.norm(dim=1)).clamp_(max=1).unsqueeze(1)
        untouched = 0.0 if self.lazy else max(self.squared_norm - _squared_norm(self.touched), 0.0)
        return _squared_norm(self.gradient) + self.l2**2 * untouched

    def step(self, learning_rate: float, clip: float) -> None:
        """Apply the collected gradient, times `clip`."""
        self.steps += 1
        step, root = learning_rate / (1 - BETA1**self.steps), (1 - BETA2**self.steps) ** 0.5
        mean, square = self.mean.index_select(0, self.rows), self.square.index_select(0, self.rows)
        touched_norm = self._adam(self.touched, mean, square, self.gradient, clip, step, root)
        if not self.lazy:
            whole_norm = self._adam(self.weight, self.mean, self.square, None, clip * self.l2, step, root)
            self.squared_norm = (
                whole_norm - _squared_norm(self.weight.index_select(0, self.rows)) + touched_norm
            )
        for whole, part in ((self.weight, self.touched), (self.mean, mean), (self.square, square)):
            whole.index_copy_(0, self.rows, part)

    def _sum_by_row(self, rows: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        present = rows >= 0
        distinct, places, counts = rows[present].unique(return_inverse=True, return_counts=True)
        sums = gradients.new_zeros(len(distinct), gradients.shape[1]).index_add_(
            0, places, gradients[present]
        )
        return distinct, sums, counts

    def _adam(
        self,
        weight: Tensor,
        mean: Tensor,
        square: Tensor,
        source: Tensor | None,
        scale: float,
        step: float,
        root: float,
    ) -> float:
        """The gradient is scale·source, or scale·weight without one. Returns the new Σ weight²."""
        source = weight if source is None else source
        mean.mul_(BETA1).add_(source, alpha=(1 - BETA1) * scale)
        square.mul_(BETA2).addcmul_(source, source, value=(1 - BETA2) * scale**2)
        weight.addcdiv_(mean, square.sqrt().div_(root).add_(EPSILON), value=-step)
        return _squared_norm(weight)


class CompiledTableAdam(TableAdam):
    """The same update through numba, for float32 tables on the CPU."""

    def __init__(self, table: Table, l2: float, *, lazy: bool, cowclip: CowClipConfig | None) -> None:
        super().__init__(table, l2, lazy=lazy, cowclip=cowclip)
        self.place_of = np.full(len(self.weight), -1, np.int32)

    def _sum_by_row(self, rows: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distinct, sums, counts = kernels.sum_by_row(rows.numpy(), gradients.numpy(), self.place_of)
        return torch.from_numpy(distinct), torch.from_numpy(sums), torch.from_numpy(counts)

    def _adam(
        self,
        weight: Tensor,
        mean: Tensor,
        square: Tensor,
        source: Tensor | None,
        scale: float,
        step: float,
        root: float,
    ) -> float:
        source = weight[:0] if source is None else source
        w, m, v, g = (tensor.view(-1).numpy() for tensor in (weight, mean, square, source))
        return kernels.adam(w, m, v, g, float(scale), step, root)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0].contiguous() if len(parts) == 1 else torch.cat(parts)


def _squared_norm(tensor: Tensor) -> float:
    return float(torch.dot(tensor.flatten(), tensor.flatten()))
