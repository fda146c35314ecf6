"""What cross layers and Brokers do, read with hooks while a network scores some rows."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from autoctr.config.blocks.cross import CoupledConfig, CrossConfig
from autoctr.config.model import NetworkConfig
from autoctr.data.schema import Rows
from autoctr.learners.base import Model
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.rules.learner import without_rules
from autoctr.learners.transformed import TransformedModel
from autoctr.metrics.scores import Floats
from autoctr.nn.blocks.cross_layers import GatedLayer, HalfLayer, MatrixLayer, MixtureLayer, VectorLayer
from autoctr.nn.blocks.routing import Broker
from autoctr.nn.network import Network

_KEEP_FIELDS_APART = ("identity", "senet", "embedding_gate", "context_gate", "autoint")


@dataclass(frozen=True)
class FieldView:
    """The layers of one cross stack whose units still belong to fields."""

    stack: str
    fields: list[str]
    strength: Floats  # [layers,F]: the root mean square length of what a layer adds to a field
    weights: Floats  # [layers,F,F]: the Frobenius norm of the weights into field i from field j


@dataclass(frozen=True)
class Internals:
    fields: list[FieldView]
    masks: dict[str, list[float]]  # per stack, each layer's share of units that the mask sets to zero
    gates: dict[str, Floats]  # per Broker, [2,experts]: the explicit and the implicit tower's mean weights
    mixed: list[str]  # the stacks that have no FieldView, since their units mix all fields from the start


class _Stack(NamedTuple):
    name: str
    layers: list[nn.Module]
    fields: list[str]
    by_field: int  # how many of the first layers have units that belong to fields
    pieces: int  # the number of separate slices that hold each field's units


def measure_internals(model: Model, config: NetworkConfig, rows: Rows) -> Internals | None:
    """Measure the cross layers and Brokers on these rows. Returns None if the network has neither.

    With several labels a block has many copies, and none is measured.
    """
    if rows.label_fields:
        return None
    inner = without_rules(model)
    inner = inner.inner if isinstance(inner, TransformedModel) else inner
    assert isinstance(inner, NetworkModel)
    stacks, brokers = list(_stacks(inner.network, config)), dict(_brokers(inner.network, config))
    if not stacks and not brokers:
        return None
    means = _observe(model, rows, stacks, list(brokers.values()))
    views = []
    for stack in (stack for stack in stacks if stack.by_field):
        layers = stack.layers[: stack.by_field]
        strength = [_by_field(means[layer, "added"], stack).sqrt() for layer in layers]
        weights = [_weight_map(layer, means.get((layer, "gates")), stack) for layer in layers]
        views.append(FieldView(stack.name, stack.fields, _array(strength), _array(weights)))
    return Internals(
        fields=views,
        masks={
            stack.name: [float(means[layer, "zeros"].mean()) for layer in stack.layers]
            for stack in stacks
            if (stack.layers[0], "zeros") in means
        },
        gates={name: means[broker, "gates"].cpu().numpy() for name, broker in brokers.items()},
        mixed=[stack.name for stack in stacks if not stack.by_field],
    )


def _array(tensors: list[Tensor]) -> Floats:
    return torch.stack(tensors).double().cpu().numpy()


def _blocks(network: Network, config: NetworkConfig) -> Iterator[tuple[str, Any, Any, list[str]]]:
    """Yield each block's name, config and module, with the fields of its input if those are not yet mixed."""

    def walk(name: str, chain: Any, module: Any, fields: list[str]) -> Iterator[Any]:
        kinds = [step.block for step in chain]
        for place, (step, block) in enumerate(zip(chain, module.steps, strict=True)):
            own = f"{name}, block {place + 1}" if kinds.count(step.block) > 1 else name
            yield own, step, block, fields
            if step.block == "concat":
                for number, branch in enumerate(step.branches):
                    yield from walk(f"{own}, branch {number + 1}", branch, block.branches[number], fields)
            if step.block == "own_embedding":
                fields = [field.name for field in network.layout.fields]
            elif step.block not in _KEEP_FIELDS_APART:
                fields = []

    embedded = list(network.embedding.positions) if network.embedding else []
    for name, tower in zip(sorted(config.towers), network.towers, strict=True):
        yield from walk(name, config.towers[name], tower, embedded)


def _stacks(network: Network, config: NetworkConfig) -> Iterator[_Stack]:
    for name, step, block, fields in _blocks(network, config):
        if isinstance(step, CrossConfig):
            pieces = 1 + block.splits_fields
            yield _Stack(name, list(block.layers), fields, step.depth if fields else 0, pieces)
        elif isinstance(step, CoupledConfig) and step.explicit.kind == "cross":
            # A Broker's experts, and the layer that narrows a concatenation, mix all units.
            has_broker = step.router.kind == "broker"
            mixes_between = step.fusion == "concat" or (has_broker and step.route_layers)
            by_field = 0 if has_broker and step.route_input else 1 if mixes_between else step.depth
            yield _Stack(name, list(block.explicit), fields, by_field if fields else 0, 1)


def _brokers(network: Network, config: NetworkConfig) -> Iterator[tuple[str, Broker]]:
    coupled = [found for found in _blocks(network, config) if isinstance(found[1], CoupledConfig)]
    for name, _, block, _ in coupled:
        for place, router in enumerate([block.input_router, *block.routers]):
            if isinstance(router, Broker):
                where = f"after layer {place}" if place else "on the input"
                yield f"{name}, {where}" if len(coupled) > 1 else where, router


def _observe(
    model: Model, rows: Rows, stacks: list[_Stack], brokers: list[Broker]
) -> dict[tuple[nn.Module, str], Tensor]:
    """Score the rows under hooks, and return what they record, averaged over rows and heads."""
    sums, counts = defaultdict[Any, Any](float), defaultdict[Any, int](int)

    def add(module: nn.Module, what: str, values: Tensor) -> None:
        sums[module, what] += values.double().sum(0)
        counts[module, what] += len(values)

    def on_layer(layer: nn.Module, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        x = inputs[1]  # [B,D]
        add(layer, "added", (output - x).double().square())
        if isinstance(layer, MixtureLayer):
            add(layer, "gates", layer.gate(x).softmax(1))
        # At scoring time a Bernoulli mask only scales.
        if isinstance(layer, HalfLayer) and layer.config.mask not in ("none", "bernoulli"):
            c = layer.project(x)  # [B,D/2]
            if layer.batch_norm is not None:
                c = layer.batch_norm(c.unflatten(0, (-1, layer.heads))).flatten(0, 1)
            add(layer, "zeros", layer.mask(c) == 0)

    def on_broker(broker: Any, inputs: tuple[Tensor], output: Any) -> None:
        add(broker, "gates", broker.gates(inputs[0]).unflatten(1, (2, -1)).softmax(2))

    with ExitStack() as hooks:
        for layer in (layer for stack in stacks for layer in stack.layers):
            hooks.enter_context(layer.register_forward_hook(on_layer))
        for broker in brokers:
            hooks.enter_context(broker.register_forward_hook(on_broker))
        model.logits(rows)
    return {key: total / counts[key] for key, total in sums.items()}


def _by_field(values: Tensor, stack: _Stack) -> Tensor:
    """[...,D] -> [...,F], summed over each field's units."""
    return values.unflatten(-1, (stack.pieces, len(stack.fields), -1)).sum((-3, -1))


@torch.no_grad()
def _weight_map(layer: Any, gates: Tensor | None, stack: _Stack) -> Tensor:
    """The [F,F] weight norms. A factorised matrix is multiplied out field by field to save memory."""
    right = None
    if isinstance(layer, VectorLayer):  # every unit gets the same inner product
        left, right = torch.ones_like(layer.project.weight.T), layer.project.weight
    elif isinstance(layer, MatrixLayer):
        left, right = layer.up.weight, getattr(layer.down, "weight", None)
    elif isinstance(layer, MixtureLayer):  # the experts at their mean gates, with tanh taken as linear
        assert gates is not None
        left = (torch.bmm(layer.middle, layer.up) * gates.to(layer.up).view(-1, 1, 1)).flatten(0, 1).T
        right = layer.down.flatten(0, 1)  # [K·r,D]
    elif isinstance(layer, GatedLayer):
        left = layer.project.weight
    else:  # the plain and the masked half use the same rows
        left = layer.project.weight.repeat(2, 1)
    into_fields = left.unflatten(0, (stack.pieces, len(stack.fields), -1)).transpose(0, 1).flatten(1, 2)
    squares = [(into if right is None else into @ right).square().sum(0) for into in into_fields]  # F × [D]
    return _by_field(torch.stack(squares), stack).sqrt()
