"""Copying a network's weights to one with grown vocabularies, in which ids have other numbers."""

import torch

from autoctr.data.encoding.renumbering import Renumbering
from autoctr.errors import UnsuitableModelError
from autoctr.learners.neural.anchor import field_tables
from autoctr.nn.network import Network
from autoctr.nn.table import Table


def check_renumberable(network: Network) -> None:
    by_id = {owner.table for owner in field_tables(network).values()}
    for module in network.modules():
        if any(isinstance(one, Table) and one not in by_id for one in module.children()):
            raise _cannot_follow(f"its {type(module).__name__} block")


def _cannot_follow(part: str) -> UnsuitableModelError:
    return UnsuitableModelError(
        f"This model cannot be continued: {part} finds weights by the ids' numbers, which change when "
        "vocabularies grow. Train it afresh on the old and the new rows together."
    )


def copy_weights(old: Network, new: Network, ids: Renumbering) -> None:
    """A value that had no id, or too few rows for the model, gets the unknown value's weights."""
    weights = {name: tensor.cpu() for name, tensor in old.state_dict().items()}
    for path, before in field_tables(old).items():
        rows = []
        for name, offset in before.offsets.items():
            size = new.layout.sizes[name]
            former = (
                torch.from_numpy(ids.new_to_old[name][:size])
                if name in ids.new_to_old
                else torch.arange(size)
            )
            rows.append(offset + former.long() * (former < old.layout.sizes[name]))
        weights[f"{path}.table.weight"] = weights[f"{path}.table.weight"][torch.cat(rows)]
    for name, tensor in new.state_dict().items():
        if tensor.shape != weights[name].shape:
            raise _cannot_follow(f"the block that owns {name}")
    new.load_state_dict(weights)
