"""Convolution along the field axis."""

from torch import Tensor, nn

from autoctr.config.blocks.high_order import CCPMConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block

_LAST_LENGTH = 3


@register_block(CCPMConfig)
class CCPM(Block):
    """Each layer is tanh(k-max(wide convolution over fields)), alike for all d (Liu et al. 2015).

    k-max keeps the k largest in their original order. Layer l of L has k = max(3, ⌊(1 - (l/L)^(L-l))·F⌋),
    or all there are. [F,d] -> [d·channels·3].
    """

    def __init__(self, config: CCPMConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape, at_least=2)
        self.convolutions = nn.ModuleList()
        self.lengths: list[int] = []
        length, size = fields, config.kernel_size
        for layer in range(1, config.depth + 1):
            inputs = 1 if layer == 1 else config.channels
            convolution = nn.Conv1d(inputs, config.channels, size, padding=size - 1)
            nn.init.zeros_(convolution.bias)  # type: ignore[arg-type]
            self.convolutions.append(convolution)
            share = 1 - (layer / config.depth) ** (config.depth - layer)
            length = min(max(_LAST_LENGTH, int(share * fields)), length + size - 1)
            self.lengths.append(length)
        self.output_shape = (dim * config.channels * length,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        maps = x.transpose(1, 2).flatten(0, 1).unsqueeze(1)  # [B·d,1,F]
        for convolution, length in zip(self.convolutions, self.lengths, strict=True):
            maps = convolution(maps)  # [B·d,C,n]
            places = maps.detach().topk(length, sorted=False).indices.sort().values
            maps = maps.gather(2, places).tanh()
        return maps.reshape(-1, *self.output_shape)
