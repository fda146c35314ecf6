"""The parts of a network with several labels. K is their number."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.base import BlockConfig
from autoctr.config.blocks.basic import MLPConfig
from autoctr.config.model import Head as HeadConfig
from autoctr.config.outcomes import MMoESharing, OutcomesConfig, PLESharing, Weighting
from autoctr.data.schema import LabelField
from autoctr.errors import suggest
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import BlockChain, Context, Shape, require
from autoctr.nn.head import Head
from autoctr.nn.layers import affine


class ExpertLevel(nn.Module):
    """Copies of one chain as experts, and a gate for each label (Ma et al. 2018; Tang et al. 2020):

        y_k = Σ_i softmax(W_k x_k)_i · e_i

    The e_i are label k's own experts on x_k, and then the shared ones on x_shared. Where there is one, there
    is no gate. If a level follows, y_shared mixes all labels' experts and the shared ones in the same way.
    Inputs and outputs are listed label by label, with the shared one last.
    """

    def __init__(
        self,
        chain: Sequence[BlockConfig],
        shape: Shape,
        context: Context,
        *,
        labels: int,
        shared: int,
        own: int,
        is_last: bool,
    ) -> None:
        super().__init__()
        experts = [BlockChain(chain, shape, context) for _ in range(labels * own + shared)]
        self.experts, self.output_shape = nn.ModuleList(experts), experts[0].output_shape
        self.sources = [*(label for label in range(labels) for _ in range(own)), *[labels] * shared]
        self.choices = [
            [expert for expert, source in enumerate(self.sources) if source in (label, labels)]
            for label in range(labels)
        ]
        self.choices += [] if is_last else [list(range(len(experts)))]
        self.gates = nn.ModuleList(
            affine(prod(shape), len(choice), bias=False) for choice in self.choices if choice[1:]
        )

    def forward(self, inputs: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        outputs = [expert(inputs[at], batch) for expert, at in zip(self.experts, self.sources, strict=True)]
        if not self.gates:
            return [outputs[choice[0]] for choice in self.choices]
        mixed = []
        for gate, choice, x in zip(self.gates, self.choices, inputs, strict=False):
            shares = gate(x.flatten(1)).softmax(1)  # [B,n]
            stacked = torch.stack(
                [outputs[expert].reshape(x.shape[0], -1) for expert in choice], 1
            )  # [B,n,D]
            mixed.append((shares.unsqueeze(2) * stacked).sum(1).reshape(x.shape[0], *self.output_shape))
        return mixed


class SharedTower(nn.Module):
    """One of `model.towers` for K labels: its levels of experts, then each label's own blocks.

    A tower that gives a logit has one level and no such blocks. In a shared bottom each label has its own
    copy of it, since a shared logit could not tell the labels apart.
    """

    def __init__(
        self,
        chain: Sequence[BlockConfig],
        shape: Shape,
        context: Context,
        config: OutcomesConfig,
        labels: int,
    ) -> None:
        super().__init__()
        with torch.device("meta"):
            gives_logit = BlockChain(chain, shape, context).output_shape == ()
        sharing, chains = config.sharing, [chain]
        if isinstance(sharing, PLESharing):
            shared, own = sharing.shared, sharing.own
            chains += (
                [] if gives_logit else [[MLPConfig(width=sharing.width, depth=1)]] * (sharing.levels - 1)
            )
        elif isinstance(sharing, MMoESharing):
            shared, own = sharing.experts, 0
        else:
            shared, own = (0, 1) if gives_logit or sharing.kind == "embedding" else (1, 0)
        self.labels, self.levels = labels, nn.ModuleList()
        for number, blocks in enumerate(chains, 1):
            level = ExpertLevel(
                blocks, shape, context, labels=labels, shared=shared, own=own, is_last=number == len(chains)
            )
            self.levels.append(level)
            shape = level.output_shape
        tops = [BlockChain(() if gives_logit else config.tower or (), shape, context) for _ in range(labels)]
        self.tops, self.output_shape, self.gives_logit = (
            nn.ModuleList(tops),
            tops[0].output_shape,
            gives_logit,
        )

    def forward(self, x: Tensor, batch: Batch) -> list[Tensor]:
        outputs = [x] * (self.labels + 1)
        for level in self.levels:
            outputs = level(outputs, batch)
        return [top(own, batch) for top, own in zip(self.tops, outputs, strict=True)]


def shared_towers(
    chains: Sequence[Sequence[BlockConfig]],
    shape: Shape,
    context: Context,
    config: OutcomesConfig,
    labels: int,
) -> list[SharedTower]:
    towers = [SharedTower(chain, shape, context, config, labels) for chain in chains]
    needs_vector = config.tower or (isinstance(config.sharing, PLESharing) and config.sharing.levels > 1)
    require(
        not (needs_vector and all(tower.gives_logit for tower in towers)),
        "model.outcomes.tower and further levels need a tower that gives a vector. These give logits.",
    )
    return towers


class LabelHeads(nn.Module):
    """A head for each label, which gives z_k. When `chained` (ESMM, Ma et al. 2018), the probability is

    p_k = σ(z_k) · Π σ(z_j) over the labels j that k follows
    """

    def __init__(
        self, config: HeadConfig, shapes: Sequence[Shape], labels: Sequence[LabelField], *, chained: bool
    ) -> None:
        super().__init__()
        require(
            not chained or any(field.follows for field in labels),
            "model.outcomes.chained needs a label that follows another. Declare one, as in "
            f"data.outcomes.{labels[1].name}.follows={labels[0].name}.",
        )
        self._heads = [Head(config, shapes) for _ in labels]
        self.heads = nn.ModuleList(self._heads)
        self.follows = [list(field.follows) if chained else [] for field in labels]

    @property
    def bias(self) -> Tensor:
        """The first label's."""
        return self._heads[0].bias

    def start_at(self, logit: Sequence[float]) -> None:
        rates = torch.tensor(logit, dtype=torch.float64).sigmoid()
        for head, rate, follows in zip(self._heads, rates, self.follows, strict=True):
            head.start_at(float((rate / rates[follows[0]] if follows else rate).logit(1e-6)))

    def forward(self, outputs: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
        """From each tower's K outputs, the logits [B,K] and the towers' logits [B,K,towers]."""
        logits, tower_logits = zip(
            *(head([tower[label] for tower in outputs]) for label, head in enumerate(self._heads)),
            strict=True,
        )
        return self._chained(logits), self._chained(tower_logits)

    def _chained(self, logits: Sequence[Tensor]) -> Tensor:
        """Through 1 - Π p = Σ_j (1 - p_j)·Π_{i<j} p_i, which is exact where a p rounds to 0 or 1."""
        columns = []
        for label, follows in enumerate(self.follows):
            if not follows:
                columns.append(logits[label])
                continue
            factors = torch.stack([logits[one] for one in (label, *follows)])  # [n,B,...]
            hits = -functional.softplus(-factors)  # ln σ
            misses = hits.cumsum(0) - factors  # ln(1 - σ(z)) is ln σ(z) - z
            columns.append(hits.sum(0) - misses.logsumexp(0))
        return torch.stack(columns, 1)


class LossWeights(nn.Module):
    """The log of each label's weight in the loss, -s_k. Under `uncertainty` it is learnt."""

    log_weights: Tensor  # [K]

    def __init__(self, config: Weighting, labels: Sequence[LabelField]) -> None:
        super().__init__()
        names = [field.name.casefold() for field in labels]
        if config.kind == "uncertainty":
            self.log_weights = nn.Parameter(torch.zeros(len(names)))
            return
        weights = [1.0] + [config.later] * (len(names) - 1)
        for name, weight in config.labels.items():
            unknown = f"model.outcomes.weighting.labels: '{name}' is not a label. {suggest(name, names)}"
            require(name.casefold() in names, unknown)
            weights[names.index(name.casefold())] = weight
        self.register_buffer("log_weights", torch.tensor(np.log(weights).tolist()), persistent=False)
