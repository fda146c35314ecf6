"""Products of fields raised to learned powers."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.high_order import AFNConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block
from autoctr.nn.layers import matrices

_FLOOR = 1e-5


@register_block(AFNConfig)
class AFN(Block):
    """BN(exp(W·BN(ln|E|))), with fields and then neurons as BN's channels (Cheng et al. 2020).

    [F,d] -> [neurons,d].
    """

    def __init__(self, config: AFNConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        self.log_norm, self.exp_norm = nn.BatchNorm1d(fields), nn.BatchNorm1d(config.neurons)
        self.powers = matrices(config.neurons, fields)
        self.output_shape = (config.neurons, dim)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # exp magnifies rounding
            logs = self.log_norm(x.to(self.powers.dtype).abs().clamp(min=_FLOOR).log())  # [B,F,d]
            return self.exp_norm(torch.bmm(self.powers.expand(x.shape[0], -1, -1), logs).exp())
