"""DIEN's pooling of a history (Zhou et al. 2019).

Sequences are laid out as [T,d,B] here. Each gate of each step is then one contiguous block, which the CPU
processes much faster than the narrow column slices of a [B,3d] matrix.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.nn.layers import matrices
from autoctr.nn.pooling import Steps, masked_softmax


class Recurrence(nn.Module):
    """From s = 0, with six distinct Lin maps:

    u = a_t·σ(Lin(x_t) + Lin(s));  r = σ(Lin(x_t) + Lin(s));  c = tanh(Lin(x_t) + r⊙Lin(s))
    s ← (1-u)⊙s + u⊙c

    This is AUGRU, and without the attention a [T,B] a plain GRU. [T,d,B] -> T states [d,B].
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.input_weight, self.state_weight = (matrices(3, dim, dim) for _ in range(2))  # u, r, c
        self.input_bias, self.state_bias = (nn.Parameter(torch.zeros(3 * dim, 1)) for _ in range(2))

    def forward(self, inputs: Tensor, attention: Tensor | None = None) -> list[Tensor]:
        dim = inputs.shape[1]
        on_input, on_state = self.input_weight.flatten(0, 1), self.state_weight.flatten(0, 1)  # [3d,d]
        shares = None if attention is None else attention.unbind()
        state = torch.zeros_like(inputs[0])
        states = []
        for time, x in enumerate(inputs.unbind()):
            x_gates, x_new = torch.addmm(self.input_bias, on_input, x).split([2 * dim, dim])
            s_gates, s_new = torch.addmm(self.state_bias, on_state, state).split([2 * dim, dim])
            update, reset = (x_gates + s_gates).sigmoid_().chunk(2)  # both [d,B]
            new = torch.addcmul(x_new, reset, s_new).tanh_()
            state = torch.lerp(state, new, update if shares is None else update * shares[time])
            states.append(state)
        return states


class DIEN(nn.Module):
    """h = GRU(events); a = softmax_t(h_tᵀWq); the result is the last state of AUGRU(h, a).

    Events [B,T,d], candidate [B,d] -> the result [B,d] and the interests h [B,T,d].
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.extract, self.evolve = Recurrence(dim), Recurrence(dim)
        self.match = nn.Parameter(torch.eye(dim))

    def forward(self, steps: Steps, candidate: Tensor) -> tuple[Tensor, Tensor]:
        interests = torch.stack(self.extract(steps.vectors.permute(1, 2, 0).contiguous()))  # [T,d,B]
        scores = (interests * (self.match @ candidate.T)).sum(1)  # [T,B]
        attention = masked_softmax(
            scores.T, steps.mask
        ).T.contiguous()  # 0 at padding, so s does not change there
        return self.evolve(interests, attention)[-1].T, interests.permute(2, 0, 1)


def next_event_loss(interests: Tensor, steps: Steps, negatives: Tensor) -> Tensor:
    """The mean of -ln σ(<h_t,k_t+1>) - ln(1 - σ(<h_t,k′_t+1>)) over valid steps t+1.

    `negatives` holds k′, [B,T-1,d]. The dot product is the paper's; its code has an MLP instead.
    """
    before, valid = interests[:, :-1].contiguous(), steps.mask[:, 1:]
    real, sampled = (before * steps.vectors[:, 1:]).sum(2), (before * negatives).sum(2)  # [B,T-1]
    losses = functional.softplus(-real) + functional.softplus(sampled)
    return (losses * valid).sum() / valid.sum().clamp(min=1)
