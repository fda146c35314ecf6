"""Adam in torch operations whose shapes never depend on the data, so the host never waits for a GPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from autoctr.kernels.adam import BETA1, BETA2, EPSILON
from autoctr.learners.neural.table_adam import TableUpdate


class AdamState(NamedTuple):
    weight: Tensor
    gradient: Tensor
    mean: Tensor
    square: Tensor


def fused_adam(
    states: list[AdamState],
    steps: Tensor,
    rate: Tensor,
    divisor: Tensor | None,
    skip: Tensor | None = None,
) -> None:
    """One step, with gradients over `divisor`, unless `skip` is 1. The last four are float32 scalars.

    This is the kernel behind `torch.optim.Adam(fused=True)`, whose class takes over a second to import.
    """
    weights, gradients, means, squares = map(list, zip(*states, strict=True))
    torch._fused_adam_(
        *(weights, gradients, means, squares, [], [steps] * len(states)),
        lr=rate,
        beta1=BETA1,
        beta2=BETA2,
        eps=EPSILON,
        weight_decay=0.0,
        amsgrad=False,
        maximize=False,
        grad_scale=divisor,
        found_inf=skip,
    )


class DeviceTableUpdate(TableUpdate):
    """A GPU streams a table so quickly that the dense update simply forms the whole gradient.

    The lazy one works on a copy with a line for each lookup, where a row's first line stands for it.
    """

    def collect(self) -> AdamState:
        rows, gradients = self.take_lookups()  # [N], [N,w]
        present = rows >= 0
        places = rows = torch.where(present, rows, rows.max().clamp(min=0))  # padding adds zeros to some row
        weight, mean, square = self.weight, self.mean, self.square
        if self.lazy:
            self.rows = rows.sort().values
            places, self.firsts = (torch.searchsorted(self.rows, among) for among in (rows, self.rows))
            weight, mean, square = (whole.index_select(0, self.rows) for whole in (weight, mean, square))
        # Unlike index_add_, this sums in a fixed order, so a run can be repeated.
        gradient = torch.ops.aten.embedding_dense_backward(gradients, places, len(weight), -1, False)
        if self.lazy or self.cowclip:
            counts = weight.new_zeros(len(weight)).index_add_(0, places, present.to(weight.dtype))
        if self.lazy:
            gradient.addcmul_(weight, counts.sign().unsqueeze(1), value=self.l2)
        else:
            gradient.add_(weight, alpha=self.l2)
        if self.cowclip:
            self.clip_rows(gradient, weight, counts)
        return AdamState(weight, gradient, mean, square)

    def store(self, state: AdamState) -> None:
        if self.lazy:
            parts = state.weight, state.mean, state.square
            for whole, part in zip((self.weight, self.mean, self.square), parts, strict=True):
                whole.index_copy_(0, self.rows, part.index_select(0, self.firsts))  # repeats write one value
