"""Gates: blocks that rescale fields for whatever follows them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.blocks.gates import ContextGateConfig, EmbeddingGateConfig, FieldGateConfig, SENetConfig
from autoctr.errors import suggest
from autoctr.features.layout import Field, Layout
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require
from autoctr.nn.layers import ACTIVATIONS, affine, matrices, normal, per_field
from autoctr.nn.table import FieldTable

_CONTEXT_STD = 0.01


@register_block(SENetConfig)
class SENet(Block):
    """e_i ← a_i·e_i, with a = activation(W₂·ReLU(W₁s)) and s_i = mean(e_i) (FiBiNET, Huang et al. 2019).

    [F,d] -> [F,d].
    """

    def __init__(self, config: SENetConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields = fields_of(shape)[0]
        hidden = max(1, fields // config.reduction)
        self.excite = nn.Sequential(
            affine(fields, hidden, bias=False),
            nn.ReLU(),
            affine(hidden, fields, bias=False),
            ACTIVATIONS[config.activation](),
        )
        self.output_shape = shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return x * self.excite(x.mean(2)).unsqueeze(2)


@register_block(EmbeddingGateConfig)
class EmbeddingGate(Block):
    """e_i ← e_i⊙activation(W_i e_i), one gate per vector or per unit (GateNet, Huang et al. 2020).

    [F,d] -> [F,d].
    """

    def __init__(self, config: EmbeddingGateConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        self.shared = config.shared
        self.weights = matrices(1 if self.shared else fields, dim, dim if config.level == "bit" else 1)
        self.activation = ACTIVATIONS[config.activation]()
        self.output_shape = shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return x * self.activation(x @ self.weights[0] if self.shared else per_field(x, self.weights))


@register_block(ContextGateConfig)
class ContextGate(Block):
    """x⊙2σ(MLP(context)) (FinalMLP, Mao et al. 2023). [F,d] -> [F,d].

    The context is the named fields, from a table of its own, or else a learned vector. That vector starts
    random: at zero the ReLU would never pass it a gradient.
    """

    def __init__(self, config: ContextGateConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        chosen = {_find_field(name, context.layout) for name in config.fields}
        self.vectors = FieldTable(context.layout, dim, _CONTEXT_STD, list(chosen)) if chosen else None
        self.constant = None if chosen else normal(1, dim, std=_CONTEXT_STD)
        self.gate = nn.Sequential(
            affine(max(1, len(chosen)) * dim, config.width),
            nn.ReLU(inplace=True),
            affine(config.width, fields * dim),
        )
        self.output_shape = shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        context = self.constant if self.vectors is None else self.vectors(batch).flatten(1)
        return x * (2 * self.gate(context).sigmoid()).unflatten(1, self.output_shape)


def _find_field(name: str, layout: Layout) -> Field:
    exact = [field for field in layout.fields if field.name == name]
    matches = exact or [field for field in layout.fields if field.name.casefold() == name.casefold()]
    names = (field.name for field in layout.fields)
    require(len(matches) == 1, f"'{name}' in `fields` is not a field of this data. {suggest(name, names)}")
    return matches[0]


@register_block(FieldGateConfig)
class FieldGate(Block):
    """[E; E⊙(WE + b)], where W [F,F] starts at zero and b at one (FINAL, Zhu et al. 2023).

    [F,d] -> [2F,d].
    """

    def __init__(self, config: FieldGateConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        self.weight = nn.Parameter(torch.zeros(fields, fields))
        self.bias = nn.Parameter(torch.ones(fields, 1))
        self.output_shape = (2 * fields, dim)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        mixed = functional.linear(x.transpose(1, 2), self.weight).transpose(1, 2)  # [B,F,d]
        return torch.cat([x, x * (mixed + self.bias)], 1)
