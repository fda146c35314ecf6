"""Interactions as products of complex numbers."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.high_order import EulerConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require_normalisable
from autoctr.nn.layers import affine, initialised, layer_norm


def _start_orders(orders: Tensor) -> None:
    """Start each output as a copy of one input: the same one if the counts match, or else a random one."""
    outputs, inputs = orders.shape
    orders.copy_(torch.eye(inputs) if inputs == outputs else (torch.randn_like(orders) / 0.01).softmax(1))


class EulerLayer(nn.Module):
    """Real and imaginary parts r, s [B,n,d] -> [B,o,d]. With λ = ln|r + is| and θ its angle:

    r ← LN(ReLU(Lin(r)) + exp(Aλ + b_λ)·cos(Aθ + b_θ)), and s likewise with sin and the same Lin.
    """

    def __init__(self, inputs: int, dim: int, config: EulerConfig) -> None:
        super().__init__()
        self.orders = initialised((config.orders, inputs), _start_orders)
        self.log_bias = nn.Parameter(torch.zeros(config.orders, dim))
        self.angle_bias = nn.Parameter(torch.zeros(config.orders, dim))
        self.mix = affine(inputs * dim, config.orders * dim)
        self.real_norm, self.imaginary_norm = (layer_norm(dim, config.layer_norm) for _ in range(2))

    def forward(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(real.device.type, enabled=False):  # exp magnifies rounding
            orders = self.orders.expand(real.shape[0], -1, -1)  # [B,o,n]
            logs = (real * real + imaginary * imaginary + 1e-8).log() / 2
            modulus = torch.baddbmm(self.log_bias, orders, logs).exp()  # [B,o,d]
            angle = torch.baddbmm(self.angle_bias, orders, torch.atan2(imaginary, real))
        real, imaginary = (self.mix(part.flatten(1)).relu().view_as(angle) for part in (real, imaginary))
        return (
            self.real_norm(real + modulus * angle.cos()),
            self.imaginary_norm(imaginary + modulus * angle.sin()),
        )


@register_block(EulerConfig)
class Euler(Block):
    """EulerNet (Tian et al. 2023): layers on r + is = μ·exp(iE). [F,d] -> [orders,d].

    The output is r + s, since one head reads both parts.
    """

    def __init__(self, config: EulerConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        if config.layer_norm:
            require_normalisable(dim, "an embedding size")
        self.moduli = nn.Parameter(torch.ones(fields, 1))
        self.layers = nn.ModuleList(
            EulerLayer(inputs, dim, config) for inputs in [fields] + [config.orders] * (config.depth - 1)
        )
        self.output_shape = (config.orders, dim)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = x.to(self.moduli.dtype)
        real, imaginary = self.moduli * x.cos(), self.moduli * x.sin()
        for layer in self.layers:
            real, imaginary = layer(real, imaginary)
        return real + imaginary
