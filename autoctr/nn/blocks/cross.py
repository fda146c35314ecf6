"""The cross block: DCN, DCNv2, GDCN and DCNv3's two stacks are points of its grid."""

from math import prod

from torch import Tensor, nn

from autoctr.config.blocks.cross import CrossConfig
from autoctr.kernels.common import is_fused
from autoctr.kernels.crossing import cross_stack
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require
from autoctr.nn.blocks.cross_layers import HalfLayer, cross_layer, stack_weights
from autoctr.nn.layers import Dropout, by_slice


@register_block(CrossConfig)
class Cross(Block):
    """x ← dropout(layer(anchor, x)), `depth` times. [F,d] or [D] -> [D / heads].

    The anchor is the first input (linear crossing, order depth+1) or x (exponential, order 2^depth).
    With several heads, each slice of the embeddings passes through the same layers and the results are
    averaged, which under a linear head equals averaging their logits.
    """

    def __init__(self, config: CrossConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        self.heads, self.exponential = config.heads, config.crossing == "exponential"
        self.splits_fields = config.weight.kind == "half" and len(shape) == 2
        if self.heads > 1 or self.splits_fields:
            dim, step = fields_of(shape)[1], self.heads * (1 + self.splits_fields)
            require(dim % step == 0, f"needs an embedding size that is a multiple of {step}, not {dim}")
        width = prod(shape) // self.heads
        self.layers = nn.ModuleList(
            cross_layer(config.weight, width, self.heads) for _ in range(config.depth)
        )
        self.dropout = Dropout(config.dropout)
        self.output_shape = (width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if self.heads > 1:
            x = by_slice(x, self.heads).flatten(0, 1)  # [B·heads,F,d/heads]
        if self.splits_fields:  # so that each field has units in the plain and in the masked half
            x = by_slice(x, 2)  # [B·heads,2,F,d/2/heads]
        x = self._crossed(x.flatten(1))
        return x.unflatten(0, (-1, self.heads)).mean(1) if self.heads > 1 else x

    def _crossed(self, first: Tensor) -> Tensor:
        if is_fused.get() and all(weights := [stack_weights(layer) for layer in self.layers]):
            return cross_stack(first, weights, self.dropout.rate, exponential=self.exponential)
        x = first
        for layer in self.layers:
            anchor = x if self.exponential else first
            if isinstance(layer, HalfLayer):  # its fused kernel applies dropout itself
                x = layer(anchor, x, dropout=self.dropout)
            else:
                x = self.dropout(layer(anchor, x))
        return x
