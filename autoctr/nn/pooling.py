"""Pooling a sequence into one vector. Padding changes nothing, and an empty sequence gives zeros."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from autoctr.config.embedding import KMaxPooling, PlainPooling
from autoctr.nn.table import masked_mean


class Steps(NamedTuple):
    vectors: Tensor  # [B,T,d], oldest first, then zeros
    mask: Tensor  # [B,T], False at padding


class Pooling(nn.Module):
    """The sum, the mean, or in each dimension the largest value or the mean of the k largest. -> [B,d].

    k-max pooling usually keeps its k values apart. Here they are averaged, so a column stays one field.
    """

    def __init__(self, config: PlainPooling | KMaxPooling) -> None:
        super().__init__()
        self.config = config

    def forward(self, steps: Steps) -> Tensor:
        vectors, mask = steps
        if self.config.kind == "sum":
            return vectors.sum(1)
        if self.config.kind == "mean":
            return masked_mean(vectors, mask)
        vectors = vectors.masked_fill(~mask.unsqueeze(2), -torch.inf)
        if self.config.kind != "k_max":
            return vectors.amax(1).masked_fill(~mask[:, :1], 0)
        k = min(self.config.k, mask.shape[1])
        filled = mask[:, :k]  # padding comes last, both before and after sorting
        return masked_mean(vectors.topk(k, 1).values.masked_fill(~filled.unsqueeze(2), 0), filled)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Over the valid steps of [B,T]. A row with none gives zeros."""
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(1) * mask
