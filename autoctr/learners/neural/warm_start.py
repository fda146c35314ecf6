"""Carrying a trained model over to grown vocabularies, in which ids have other numbers.

A value that had no id, or too few rows for the model, starts as whatever the unknown value had become.
"""

import torch

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig, TreesConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.neural.anchor import field_tables
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.with_statistics import WithStatistics
from autoctr.nn.network import Network
from autoctr.nn.table import Table


def carry_over(model: Model, config: Config, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
    """`schema` is the grown one. `config` may differ from the model's own in how it trains."""
    if isinstance(model, EnsembleModel):
        pairs = zip(model.members, config.members(), strict=True)
        members = [carry_over(member, own, schema, ids, negative_rate) for member, (own, _) in pairs]
        return EnsembleModel(members, model.weights)
    if isinstance(model, WithStatistics):
        table = model.table.renumbered(schema, ids)
        inner = carry_over(model.inner, config, table.schema, ids, negative_rate)
        return WithStatistics(inner, table, negative_rate)
    if isinstance(config.model, TreesConfig):
        from autoctr.learners.trees.warm_start import carry_trees  # only trees load XGBoost

        return carry_trees(model, config.model, schema, ids, negative_rate)
    assert isinstance(model, NetworkModel) and isinstance(config.model, NetworkConfig)
    with torch.random.fork_rng(devices=[]):
        network = Network(config.model, schema)
    _copy_weights(model.network, network, ids)
    return NetworkModel(network, config.train.batch_size, negative_rate)


def check_continuable(model: Model) -> None:
    if isinstance(model, EnsembleModel):
        for member in model.members:
            check_continuable(member)
    elif isinstance(model, WithStatistics):
        check_continuable(model.inner)
    elif isinstance(model, NetworkModel):
        by_id = {owner.table for owner in field_tables(model.network).values()}
        for module in model.network.modules():
            if any(isinstance(one, Table) and one not in by_id for one in module.children()):
                raise _cannot_follow(f"its {type(module).__name__} block")


def _cannot_follow(part: str) -> UnsuitableModelError:
    return UnsuitableModelError(
        f"This model cannot be continued: {part} finds weights by the ids' numbers, which change when "
        "vocabularies grow. Train it afresh on the old and the new rows together."
    )


def _copy_weights(old: Network, new: Network, ids: Renumbering) -> None:
    weights = {name: tensor.cpu() for name, tensor in old.state_dict().items()}
    for path, before in field_tables(old).items():
        rows = []
        for name, offset in before.offsets.items():
            size = new.layout.sizes[name]
            former = torch.from_numpy(ids.former[name][:size]) if name in ids.former else torch.arange(size)
            rows.append(offset + former.long() * (former < old.layout.sizes[name]))
        weights[f"{path}.table.weight"] = weights[f"{path}.table.weight"][torch.cat(rows)]
    for name, tensor in new.state_dict().items():
        if tensor.shape != weights[name].shape:
            raise _cannot_follow(f"the block that owns {name}")
    new.load_state_dict(weights)
