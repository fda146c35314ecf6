"""The inverse of sampling: where in a space a given config lies."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import Any

from autoctr.config.base import BARE_NAME
from autoctr.config.config import Config
from autoctr.errors import AutoCTRError
from autoctr.space.nodes import Choice, OneOf, Range
from autoctr.space.space import Candidate, Params, Space

# These take the space's nearest value. Everything else is architecture, and must match.
_ADAPTABLE = {
    "train",
    "model.features",
    "model.statistics.pairs",
    "model.columns.share",
    "model.embedding.dim",
    "model.embedding.init_std",
}
_MOST_TRIES = 500


def locate(space: Space, config: Config) -> Candidate | None:
    for params in islice(_matches(space.tree, config.model_dump(mode="json"), ""), _MOST_TRIES):
        with suppress(AutoCTRError):
            found = space.at(params)
            if _architecture(found.config) == _architecture(config):
                return found
    return None


def _architecture(config: Config) -> dict[str, Any]:
    adapted = {"embedding": {"dim", "init_std"}, "statistics": {"pairs", "fresh"}, "columns": {"share"}}
    return config.model.model_dump(exclude={"features": True, **adapted})


def _matches(node: Any, target: Any, key: str) -> Iterator[Params]:
    """Settings of the parameters under `node` that may give `target`, which stands at the dotted `key`."""
    if key in _ADAPTABLE:
        yield _nearest(node, target)
    elif isinstance(node, OneOf):
        for name, branch in node.branches.items():
            yield from ({node.name: name} | params for params in _matches(branch, target, key))
    elif key == "model.preset":  # a built config does not name its preset, so each name has to be tried
        yield from ({node.name: name} for name in node.options) if isinstance(node, Choice) else [{}]
    elif isinstance(node, Choice | Range):
        if node.nearest(_bare(target)) == _bare(target):
            yield {node.name: node.nearest(_bare(target))}
    elif isinstance(node, Mapping):
        if isinstance(target, Mapping):
            prefix = f"{key}." if key else ""
            target = {**target, BARE_NAME: _bare(target)}
            yield from _together([_matches(item, target.get(k), prefix + k) for k, item in node.items()])
        elif isinstance(target, list) and all(map(str.isdigit, node)):
            yield from _together([_matches(node.get(str(i), {}), step, key) for i, step in enumerate(target)])
    elif isinstance(node, list):
        yield from _chain_matches(node, target if isinstance(target, list) else [target], key)
    elif node == _bare(target):
        yield {}


def _bare(target: Any) -> Any:
    """The `kind` or `block` of a mapping, since a space may write that name in its place."""
    return target.get("kind", target.get("block", target)) if isinstance(target, Mapping) else target


def _together(parts: list[Iterator[Params]]) -> Iterator[Params]:
    for combination in product(*(islice(part, _MOST_TRIES) for part in parts)):
        yield {name: value for params in combination for name, value in params.items()}


def _chain_matches(steps: list[Any], targets: list[Any], key: str) -> Iterator[Params]:
    if not steps:
        yield from [] if targets else [{}]
        return
    for used in (1, 0) if targets else (0,):  # a step may be null, and then takes no target
        first = _matches(steps[0], targets[0] if used else None, key)
        yield from _together([first, _chain_matches(steps[1:], targets[used:], key)])


def _nearest(node: Any, target: Any) -> Params:
    if isinstance(node, OneOf):
        exact = next(_matches(node, target, "exact"), None)
        return exact or {node.name: node.options[0]} | _nearest(node.branches[node.options[0]], target)
    if isinstance(node, Choice | Range):
        return {node.name: node.nearest(target)}
    params: Params = {}
    for key, item in node.items() if isinstance(node, Mapping) else ():
        params |= _nearest(item, target.get(key) if isinstance(target, Mapping) else None)
    return params
