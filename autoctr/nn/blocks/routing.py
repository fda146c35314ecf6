"""Fusions, which join the two streams of a coupled block, and routers, which split the result again."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.cross import BrokerRouter, Fusion, RegulationRouter
from autoctr.kernels.common import is_fused
from autoctr.kernels.experts import brokered
from autoctr.nn.layers import Dense, Dropout, affine, batch_norm


class Fuse(nn.Module):
    """x, h [B,D] -> [x;h], x+h, x⊙h or A₁(x)⊙x + A₂(h)⊙h, where A(v) = softmax(W·ReLU(Lin(v))).

    Unless `may_widen`, a concatenation goes back to width D through ReLU(Lin), as in EDCN.
    """

    def __init__(self, kind: Fusion, width: int, *, may_widen: bool) -> None:
        super().__init__()
        self.kind = kind
        self.width = 2 * width if kind == "concat" and may_widen else width
        narrows = kind == "concat" and not may_widen
        self.narrow = nn.Sequential(affine(2 * width, width), nn.ReLU()) if narrows else nn.Identity()
        self.attend = nn.ModuleList(
            nn.Sequential(affine(width, width), nn.ReLU(), affine(width, width, bias=False), nn.Softmax(1))
            for _ in range(2 if kind == "attention" else 0)
        )

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        match self.kind:
            case "concat":
                return self.narrow(torch.cat([x, h], 1))
            case "add":
                return x + h
            case "hadamard":
                return x * h
            case "attention":
                return self.attend[0](x) * x + self.attend[1](h) * h


class Broker(nn.Module):
    """Stream s gets Σ_k softmax(G_s v)_k · dropout(BN(W_k v + b_k)) (ME-PRAF, Yang et al. 2023).

    [B,n] -> two of [B,D]. The experts have no activation, and both streams share them.
    """

    def __init__(self, config: BrokerRouter, inputs: int, width: int) -> None:
        super().__init__()
        self.count = config.experts
        self.experts = Dense(
            affine(inputs, self.count * width), nn.BatchNorm1d(self.count * width), Dropout(config.dropout)
        )
        self.gates = affine(inputs, 2 * self.count, bias=False)

    def forward(self, v: Tensor) -> tuple[Tensor, ...]:
        if is_fused.get():
            return brokered(v, self.experts, self.gates)
        gates = self.gates(v).unflatten(1, (2, self.count)).softmax(2)  # [B,2,K]
        experts = self.experts(v).unflatten(1, (self.count, -1))  # [B,K,D]
        return torch.bmm(gates, experts).unbind(1)


class Regulation(nn.Module):
    """Stream s gets BN(v with field i scaled by softmax(g_s/τ)_i) (EDCN, Chen et al. 2021)."""

    def __init__(self, config: RegulationRouter, fields: int, width: int) -> None:
        super().__init__()
        self.temperature = config.temperature
        self.gates = nn.Parameter(torch.ones(2, fields))
        self.norms = nn.ModuleList(batch_norm(width, config.batch_norm) for _ in range(2))

    def forward(self, v: Tensor) -> tuple[Tensor, ...]:
        shares = (self.gates / self.temperature).softmax(1).unsqueeze(2)  # [2,F,1]
        fields = v.unflatten(1, (shares.shape[1], -1))  # [B,F,d]
        return tuple(norm((fields * shares[stream]).flatten(1)) for stream, norm in enumerate(self.norms))


class NoRouting(nn.Module):
    """No routing: both streams get the same vector."""

    def forward(self, v: Tensor) -> tuple[Tensor, ...]:
        return v, v
