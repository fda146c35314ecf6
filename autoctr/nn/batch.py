"""The inputs of one batch, which every part of the network may read."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Batch:
    ids: Tensor  # [B,S] integers, each within its own field's vocabulary; 0 at padding
    scales: Tensor  # [B,S]; 0 at padding
    embeddings: Tensor = field(init=False)  # [B,F,d], set before the towers run
    auxiliary_losses: list[Tensor] = field(default_factory=list)  # scalars, already weighted
