"""The one network: embedding -> towers -> head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from autoctr.config.model import NetworkConfig
from autoctr.data.schema import Schema
from autoctr.features.layout import Layout
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import BlockChain, Context
from autoctr.nn.contrastive import Contrastive
from autoctr.nn.embedding import Embedding
from autoctr.nn.head import Head


class Output(NamedTuple):
    logit: Tensor  # [B]
    tower_logits: Tensor  # [B,towers]
    auxiliary_losses: list[Tensor]


class Network(nn.Module):
    """Called with the ids and scales that `self.layout.lookup` gives."""

    def __init__(self, config: NetworkConfig, schema: Schema) -> None:
        super().__init__()
        self.layout = Layout(schema, config.features)
        self.embedding = Embedding(config.embedding, self.layout) if config.embedding else None
        shape = self.embedding.output_shape if self.embedding else (len(self.layout.fields), 0)
        context = Context(self.layout, shape)
        # By name, so that equal configs give equal networks whatever order they were written in.
        towers = [BlockChain(config.towers[name], shape, context) for name in sorted(config.towers)]
        self.towers = nn.ModuleList(towers)
        self.head = Head(config.head, [tower.output_shape for tower in towers])
        self.contrastive = Contrastive(config.contrastive, shape) if config.contrastive else None

    def forward(self, ids: Tensor, scales: Tensor) -> Output:
        batch = Batch(ids, scales)
        if self.embedding:
            with torch.autocast(ids.device.type, enabled=False):  # too small to gain from bf16
                batch.embeddings = self.embedding(batch)
                if self.contrastive and self.training:
                    batch.auxiliary_losses.append(self.contrastive(batch.embeddings))
        else:
            batch.embeddings = scales.new_empty(ids.shape[0], len(self.layout.fields), 0)
        outputs = [tower(batch.embeddings, batch) for tower in self.towers]
        with torch.autocast(ids.device.type, enabled=False):  # bf16 would make many logits equal
            logit, tower_logits = self.head(outputs)
        return Output(logit, tower_logits, batch.auxiliary_losses)
