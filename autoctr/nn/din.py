"""DIN's pooling of a history (Zhou et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.embedding import DINPooling
from autoctr.nn.layers import affine
from autoctr.nn.pooling import Steps, masked_softmax


class Dice(nn.Module):
    """π·s + (1-π)·α·s with π = σ((s - mean) / √(variance + 1e-9)), per unit. [N,units] -> the same."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(units, eps=1e-9, momentum=0.01, affine=False)
        self.alpha = nn.Parameter(torch.zeros(units))

    def forward(self, s: Tensor, counted: Tensor | None = None) -> Tensor:
        """Only the `counted` rows [N], by default all, enter the statistics."""
        norm = self.norm
        if self.training and counted is not None:
            standard = self._standardised(s, counted)
        elif self.training and len(s) < 2:  # too few rows for a variance
            standard = functional.batch_norm(s, norm.running_mean, norm.running_var, eps=norm.eps)
        else:
            standard = norm(s)
        return s * torch.addcmul(self.alpha, standard.sigmoid(), 1 - self.alpha)

    def _standardised(self, s: Tensor, counted: Tensor) -> Tensor:
        norm, count = self.norm, counted.sum()
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        shares = counted.to(s.dtype).unsqueeze(1) / count.clamp(min=1)  # [N,1]
        mean = torch.where(count > 1, (shares * s).sum(0), norm.running_mean)
        centred = s - mean
        variance = torch.where(count > 1, (shares * centred.square()).sum(0), norm.running_var)
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(
                torch.where(count > 1, variance * count / (count - 1), variance), norm.momentum
            )
        return centred * (variance + norm.eps).rsqrt()


class DIN(nn.Module):
    """Σ_t a_t·k_t with a_t = Lin(Dice(Lin([q; k_t; q-k_t; q⊙k_t]))).

    Events k [B,T,d] and the candidate q [B,d] -> [B,d].
    Padding stays out of Dice's statistics, which it does not in the authors' code.
    """

    def __init__(self, config: DINPooling, dim: int) -> None:
        super().__init__()
        self.softmax = config.softmax
        self.hidden = affine(4 * dim, config.width)
        self.dice = Dice(config.width)
        self.score = affine(config.width, 1, bias=not config.softmax)  # a softmax would cancel the bias

    def forward(self, steps: Steps, candidate: Tensor, *, fixed_shapes: bool = False) -> Tensor:
        events, mask = steps
        # W[q; k; q-k; q⊙k] regrouped, so that the part in q alone is computed once per row.
        on_q, on_k, on_difference, on_product = self.hidden.weight.chunk(4, 1)
        per_row = functional.linear(candidate, on_q + on_difference, self.hidden.bias)  # [B,width]
        per_step = torch.cat([on_k - on_difference, on_product], 1)  # [width,2d]
        if self.training and events.is_cpu and not fixed_shapes:  # only the N valid steps
            rows, times = mask.nonzero(as_tuple=True)
            places = rows * mask.shape[1] + times
            k, q = events.flatten(0, 1).index_select(0, places), candidate.index_select(0, rows)  # [N,d]
            hidden = torch.addmm(per_row.index_select(0, rows), torch.cat([k, q * k], 1), per_step.T)
            scores = events.new_zeros(mask.numel()).index_copy(0, places, self.score(self.dice(hidden))[:, 0])
        else:  # every step, so that no shape depends on the data
            pairs = torch.cat([events, candidate.unsqueeze(1) * events], 2)  # [B,T,2d]
            hidden = functional.linear(pairs, per_step) + per_row.unsqueeze(1)
            scores = self.score(self.dice(hidden.flatten(0, 1), mask.flatten()))
        scores = scores.view(mask.shape)
        attention = masked_softmax(scores, mask) if self.softmax else scores
        return (attention.unsqueeze(2) * events).sum(1)
