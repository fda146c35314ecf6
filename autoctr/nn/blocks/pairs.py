"""What blocks on pairs of fields share. Pairs i<j run in row order: (0,1), (0,2), …, (1,2), …"""

import numpy as np
import torch
from torch import Tensor, nn

from autoctr.nn.blocks.base import Shape, fields_of, require

MOST_PAIRED_FIELDS = 200  # 19,900 pairs


def paired_fields(shape: Shape, at_least: int = 2) -> tuple[int, int]:
    """(F, d), for a block whose cost grows with F²."""
    fields, dim = fields_of(shape, at_least)
    require(
        fields <= MOST_PAIRED_FIELDS,
        f"pairs at most {MOST_PAIRED_FIELDS} fields, and has {fields:,}. Drop columns or use another block",
    )
    return fields, dim


class Pairs(nn.Module):
    left: Tensor
    right: Tensor
    places: Tensor  # in a flattened [F,F]

    def __init__(self, fields: int) -> None:
        super().__init__()
        left, right = np.triu_indices(fields, 1)
        self.fields, self.count = fields, len(left)
        for name, values in {"left": left, "right": right, "places": left * fields + right}.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)), persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[B,F,d] -> both members as [P,B,d]. Pairs come first, so that whole slabs are copied."""
        by_field = x.transpose(0, 1).contiguous()
        return by_field.index_select(0, self.left), by_field.index_select(0, self.right)

    def inner_products(self, x: Tensor) -> Tensor:
        """[B,F,d] -> [B,P]."""
        return torch.bmm(x, x.transpose(1, 2)).flatten(1).index_select(1, self.places)

    def spread(self, weights: Tensor) -> Tensor:
        """[P,...] -> [F,F,...], zero on and below the diagonal."""
        square = weights.new_zeros(self.fields**2, *weights.shape[1:])
        return square.index_copy(0, self.places, weights).unflatten(0, (self.fields, self.fields))
