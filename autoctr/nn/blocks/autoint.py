"""Self-attention between fields."""

from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.attention import AutoIntConfig
from autoctr.kernels.attention import Attention
from autoctr.kernels.common import is_fused
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, register_block, require_normalisable
from autoctr.nn.blocks.pairs import paired_fields
from autoctr.nn.layers import affine, layer_norm, matrices


class InteractingLayer(nn.Module):
    """ReLU(LN(softmax(QKᵀ)U + X·W_res)) by heads, where W_res is the identity if the width stays.

    [B,F,n] -> [B,F,width].
    """

    def __init__(
        self, inputs: int, width: int, heads: int, *, scale: bool = False, norm: bool = False
    ) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5 if scale else 1.0
        self.weights = matrices(3, width, inputs)  # for Q, K and U
        self.residual = nn.Identity() if inputs == width else affine(inputs, width, bias=False)
        self.norm = layer_norm(width, norm)

    def forward(self, x: Tensor) -> Tensor:
        projected = functional.linear(x, self.weights.flatten(0, 1)).unflatten(2, (3, self.heads, -1))
        if is_fused.get():
            attended = Attention.apply(projected, self.scale)
        else:
            queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()  # [B,heads,F,width/heads]
            attended = functional.scaled_dot_product_attention(queries, keys, values, scale=self.scale)
            attended = attended.transpose(1, 2)
        return self.norm(attended.flatten(2) + self.residual(x)).relu()


@register_block(AutoIntConfig)
class AutoInt(Block):
    """A stack of interacting layers (Song et al. 2019). [F,d] -> [F,width]."""

    def __init__(self, config: AutoIntConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = paired_fields(shape)
        if config.layer_norm:
            require_normalisable(config.width, "a width")
        self.layers = nn.Sequential(
            *(
                InteractingLayer(
                    inputs, config.width, config.heads, scale=config.scale, norm=config.layer_norm
                )
                for inputs in [dim] + [config.width] * (config.depth - 1)
            )
        )
        self.output_shape = (fields, config.width)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.layers(x)
