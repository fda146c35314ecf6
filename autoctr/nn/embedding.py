"""The embedding stage: every kind of column becomes one vector, so towers never see a time axis."""

import torch
from torch import Tensor, nn

from autoctr.config.embedding import DIENPooling, EmbeddingConfig, HistoryPooling, MultiPooling
from autoctr.features.layout import Field, Layout
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import require
from autoctr.nn.dien import DIEN, next_event_loss
from autoctr.nn.din import DIN
from autoctr.nn.pooling import Pooling, Steps
from autoctr.nn.table import FieldTable


class Embedding(nn.Module):
    def __init__(self, config: EmbeddingConfig, layout: Layout) -> None:
        super().__init__()
        _require_columns(config, layout)
        fields = [field for field in layout.fields if not (field.is_cross and config.skip_crosses)]
        self.vectors = FieldTable(layout, config.dim, config.init_std, fields)
        self.pools = nn.ModuleList(
            _pool(config.history if field.kind == "history" else config.pooling, config.dim)
            for field in self.vectors.sequences
        )
        history = config.history
        self.takes_means = history.kind == config.pooling.kind == "mean"
        self.auxiliary_weight = history.auxiliary_weight if isinstance(history, DIENPooling) else 0.0
        self.positions = {field.name: position for position, field in enumerate(fields)}
        self.sizes = layout.sizes
        self.output_shape = (len(fields), config.dim)

    def forward(self, batch: Batch) -> Tensor:
        return self.vectors(batch) if self.takes_means else self._pooled(batch)  # [B,F,d]

    def _pooled(self, batch: Batch) -> Tensor:
        single, sequences = self.vectors.gather(batch)  # [B,F1,d]
        pooled = []
        for field, pool, sequence in zip(self.vectors.sequences, self.pools, sequences, strict=True):
            steps = Steps(*sequence)
            if isinstance(pool, Pooling):
                vector = pool(steps)
            elif isinstance(pool, DIN):
                vector = pool(steps, self._candidate(field, single))
            else:
                vector, interests = pool(steps, self._candidate(field, single))
                if self.training and self.auxiliary_weight:
                    loss = next_event_loss(interests, steps, self._negatives(field, batch, steps))
                    batch.auxiliary_losses.append(self.auxiliary_weight * loss)
            pooled.append(vector.unsqueeze(1))
        return torch.cat([single, *pooled], 1) if pooled else single

    def _candidate(self, history: Field, single: Tensor) -> Tensor:
        assert history.target is not None
        return single[:, self.positions[history.target]]

    def _negatives(self, history: Field, batch: Batch, steps: Steps) -> Tensor:
        """[B,T-1,d]: for each event but the first, any other value of its vocabulary, drawn uniformly."""
        events = batch.ids[:, history.slots.start + 1 : history.slots.stop].long()
        size = self.sizes[history.vocabulary]
        others = (events + torch.randint_like(events, 1, max(size, 2))) % size
        return self.vectors.table(others + self.vectors.offsets[history.vocabulary], steps.mask[:, 1:])


def _pool(config: MultiPooling | HistoryPooling, dim: int) -> nn.Module:
    if config.kind == "din":
        return DIN(config, dim)
    return DIEN(dim) if config.kind == "dien" else Pooling(config)


def _require_columns(config: EmbeddingConfig, layout: Layout) -> None:
    kinds = {field.kind for field in layout.fields}
    require(
        config.history.kind == "mean" or "history" in kinds,
        f"model.embedding.history is {config.history.kind}, but the data has no history column. Build one "
        "from the log with data.histories, such as {seen: {user: USER_COLUMN, item: ITEM_COLUMN}}, or mark "
        "a column that lists earlier items in data.columns, as {kind: history, target: ITEM_COLUMN}.",
    )
    require(
        config.pooling.kind == "mean" or "multi" in kinds,
        f"model.embedding.pooling is {config.pooling.kind}, but the data has no multi-valued column. "
        "Remove the key, or mark such a column in data.columns, as {kind: multi}.",
    )
