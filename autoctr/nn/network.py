"""The one network: embedding -> towers -> head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from autoctr.config.model import NetworkConfig
from autoctr.config.outcomes import OutcomesConfig
from autoctr.data.schema import Schema
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import BlockChain, Context, require
from autoctr.nn.contrastive import Contrastive
from autoctr.nn.embedding import Embedding
from autoctr.nn.head import Head, mean_probability
from autoctr.nn.layout import CompiledLayout
from autoctr.nn.outcomes import LabelHeads, LossWeights, shared_towers


class Output(NamedTuple):
    logit: Tensor  # [B]
    tower_logits: Tensor  # [B,towers]; in training under the self-ensemble loss, the two passes' logits
    auxiliary_losses: list[Tensor]


class LabelsOutput(NamedTuple):
    """For K labels."""

    logit: Tensor  # [B,K]
    tower_logits: Tensor  # [B,K,towers]
    auxiliary_losses: list[Tensor]
    log_weights: Tensor  # [K], of the labels' losses


class Network(nn.Module):
    """Called with the ids and scales that `self.layout.lookup` gives, and the positions [B] if known.

    Training also gives it `Rows.offsets`, so that every loss is of the whole logit.
    """

    def __init__(self, config: NetworkConfig, schema: Schema) -> None:
        super().__init__()
        self.layout = CompiledLayout(schema, config.features)
        self.embedding = Embedding(config.embedding, self.layout) if config.embedding else None
        shape = self.embedding.output_shape if self.embedding else (len(self.layout.fields), 0)
        context = Context(self.layout, shape)
        # By name, so that equal configs give equal networks whatever order they were written in.
        chains = [config.towers[name] for name in sorted(config.towers)]
        self.head: Head | LabelHeads
        self.loss_weights = None
        if labels := schema.labels:
            outcomes = config.outcomes or OutcomesConfig()
            shared = shared_towers(chains, shape, context, outcomes, len(labels))
            self.towers, shapes = nn.ModuleList(shared), [tower.output_shape for tower in shared]
            self.head = LabelHeads(config.head, shapes, labels, chained=outcomes.chained)
            self.loss_weights = LossWeights(outcomes.weighting, labels)
        else:
            require(config.outcomes is None, "model.outcomes needs several labels. Give --label for each.")
            towers = [BlockChain(chain, shape, context) for chain in chains]
            self.towers = nn.ModuleList(towers)
            self.head = Head(config.head, [tower.output_shape for tower in towers])
        # What each position adds to each label's logit. No block sees it, so it cannot change a ranking.
        effects = torch.zeros(schema.positions, len(schema.labels) or 1)
        self.position_effects = nn.Parameter(effects) if schema.positions else None
        self.contrastive = Contrastive(config.contrastive, shape) if config.contrastive else None
        self.is_self_ensemble = config.loss.kind == "self_ensemble"

    def forward(
        self, ids: Tensor, scales: Tensor, positions: Tensor | None = None, offsets: Tensor | None = None
    ) -> Output | LabelsOutput:
        batch = Batch(ids, scales)
        if self.embedding:
            with torch.autocast(ids.device.type, enabled=False):  # too small to gain from bf16
                batch.embeddings = self.embedding(batch)
                if self.contrastive and self.training:
                    batch.auxiliary_losses.append(self.contrastive(batch.embeddings))
        else:
            batch.embeddings = scales.new_empty(ids.shape[0], len(self.layout.fields), 0)
        logit, tower_logits = self._logits(batch, positions, offsets)
        if self.is_self_ensemble and self.training:
            again = Batch(ids, scales)  # so that the towers' auxiliary losses count once
            again.embeddings = batch.embeddings
            tower_logits = torch.stack([logit, self._logits(again, positions, offsets)[0]], -1)
            logit = mean_probability(tower_logits)
        if self.loss_weights:
            return LabelsOutput(logit, tower_logits, batch.auxiliary_losses, self.loss_weights.log_weights)
        return Output(logit, tower_logits, batch.auxiliary_losses)

    def _logits(
        self, batch: Batch, positions: Tensor | None, offsets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        outputs = [tower(batch.embeddings, batch) for tower in self.towers]
        with torch.autocast(batch.ids.device.type, enabled=False):  # bf16 would make many logits equal
            logit, tower_logits = self.head(outputs)
        if (effects := self.position_effects) is not None:
            own = effects[:1] if positions is None else nn.functional.embedding(positions, effects)
            own = own if self.loss_weights else own[:, 0]
            logit, tower_logits = logit + own, tower_logits + own.unsqueeze(-1)
        if offsets is not None:
            logit, tower_logits = logit + offsets, tower_logits + offsets.unsqueeze(-1)
        return logit, tower_logits
