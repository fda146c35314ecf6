"""Fields as the nodes of a graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.attention import FiGNNConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block
from autoctr.nn.blocks.pairs import paired_fields
from autoctr.nn.layers import affine, matrices, per_field


@register_block(FiGNNConfig)
class FiGNN(Block):
    """Fi-GNN (Li et al. 2019), without the paper's opening self-attention. [F,d] -> logit.

    A[i,j] = softmax over j≠i of LeakyReLU(wᵀ[e_i;e_j]), and h starts as e. Then, per step:
        h_i ← GRU(Win_i·Σ_j A[i,j]·Wout_j·h_j + b, h_i) + e_i
    z = Σ_i σ(G·h)_i·<u,h_i>. One GRU serves all steps.
    """

    def __init__(self, config: FiGNNConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape, at_least=3)  # a softmax over one neighbour is a constant
        self.edges = affine(dim, 2, bias=False)  # the two halves of w
        self.outward = matrices(config.depth, fields, dim, dim)
        self.inward = matrices(config.depth, fields, dim, dim)
        self.bias = nn.Parameter(torch.zeros(config.depth, dim))
        self.from_message, self.from_state = affine(dim, 3 * dim), affine(dim, 3 * dim)
        self.importance = affine(fields * dim, fields, bias=False)
        self.score = affine(dim, 1, bias=False)
        self.output_shape = ()

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        own, other = self.edges(x).unbind(2)  # [B,F]
        scores = functional.leaky_relu(own.unsqueeze(2) + other.unsqueeze(1))  # [B,F,F]
        itself = torch.eye(x.shape[1], device=x.device) > 0
        graph = scores.masked_fill(itself, -torch.inf).softmax(2)
        state = x
        for outward, inward, bias in zip(self.outward, self.inward, self.bias, strict=True):
            message = per_field(torch.bmm(graph, per_field(state, outward)), inward) + bias  # [B,F,d]
            state = self._gru(message, state) + x
        terms = self.importance(state.flatten(1)).sigmoid() * self.score(state)[:, :, 0]  # [B,F]
        return terms.sum(1, dtype=batch.scales.dtype)

    def _gru(self, message: Tensor, state: Tensor) -> Tensor:
        """A GRU cell on every field at once: [B,F,d], [B,F,d] -> [B,F,d]."""
        sizes = [2 * state.shape[2], state.shape[2]]
        new_gates, new = self.from_message(message).split(sizes, 2)
        old_gates, old = self.from_state(state).split(sizes, 2)
        reset, keep = (new_gates + old_gates).sigmoid().chunk(2, 2)
        candidate = torch.addcmul(new, reset, old).tanh()
        return torch.addcmul(candidate, keep, state - candidate)
