"""The embedding stage: every kind of column becomes one vector, so towers never see a time axis."""

from torch import Tensor, nn

from autoctr.config.embedding import EmbeddingConfig
from autoctr.data.layout import Layout
from autoctr.nn.batch import Batch
from autoctr.nn.table import FieldTable


class Embedding(nn.Module):
    def __init__(self, config: EmbeddingConfig, layout: Layout) -> None:
        super().__init__()
        fields = [field for field in layout.fields if not (field.is_cross and config.skip_crosses)]
        self.vectors = FieldTable(layout, config.dim, config.init_std, fields)
        self.output_shape = (len(fields), config.dim)

    def forward(self, batch: Batch) -> Tensor:
        return self.vectors(batch)  # [B,F,d]
