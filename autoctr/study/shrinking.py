"""Making a start or a baseline smaller, step by step, until it is within the search's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from autoctr.config.config import Config, build_config
from autoctr.config.transforms import TRANSFORM_CONFIGS
from autoctr.errors import AutoCTRError
from autoctr.learners.base import OutOfTimeError
from autoctr.signals import raising_when_overdue
from autoctr.space.nodes import OneOf, children
from autoctr.space.space import Candidate, Params, Space
from autoctr.study.constraints import excess

if TYPE_CHECKING:
    from autoctr.study.runner import TrialRunner

Shrinkable = TypeVar("Shrinkable")

# In the order in which they are tried. Just under a half, so that rounding goes down.
_FACTORS = dict.fromkeys(["pairs", "rank", "dim", "width", "depth"], 0.49) | {"min_count": 4, "bins": 0.49}
_HEADROOM = 0.9  # for a refit's larger vocabularies, and the noise of a timing
_CLEAR_SAVING, _LEAST_SAVING = 0.1, 0.02
_MOST_ROWS = 200_000  # each step may need other statistics
_MOST_OF_TIME = 0.2


def shrunk_params(params: Params, space: Space, runner: TrialRunner) -> Params | None:
    """The same values if they fit, or else smaller ones of the space. None if none of those fit."""

    def smaller(candidate: Candidate) -> Iterator[Candidate]:
        for change in _smaller_values(candidate.params, space):
            with suppress(AutoCTRError):
                yield space.at(candidate.params | change)

    found = _within_limits(space.at(params), smaller, lambda one: one.config, runner)
    return found and found.params


def shrunk_config(config: Config, runner: TrialRunner) -> Config | None:
    def smaller(larger: Config) -> Iterator[Config]:
        document = larger.to_document()
        for model in _smaller_models(document["model"]):
            with suppress(AutoCTRError):
                yield larger.model_copy(update={"model": build_config(document | {"model": model}).model})

    return _within_limits(config, smaller, lambda one: one, runner)


def starts_within_limits(
    starts: list[tuple[str, Params]], space: Space, runner: TrialRunner
) -> list[tuple[str, Params]]:
    """Starts that there is no time to measure stay as they are, and are checked when their turn comes."""
    if not runner.settings.limits:
        return starts
    budget, kept, too_large = runner.budget, [], []
    timer = budget.timer(budget.seconds and _MOST_OF_TIME * budget.seconds)
    for name, params in starts:
        whole = space.at(params).params
        fitting: Params | None = whole
        if not timer.out_of_time():
            with (
                suppress(OutOfTimeError),
                raising_when_overdue(OutOfTimeError, timer.out_of_time, budget.leeway),
            ):
                fitting = shrunk_params(params, space, runner)
        if fitting is None:
            too_large.append(name)
        elif fitting == whole:
            kept.append((name, params))
        else:
            kept.append((f"{space.at(fitting).config.model.describe()}, shrunk", fitting))
    if too_large:
        runner.listener.note(f"Not starting from {', '.join(too_large)}: over the limits at every size.")
    return kept


def _within_limits(
    start: Shrinkable,
    smaller: Callable[[Shrinkable], Iterator[Shrinkable]],
    config_of: Callable[[Shrinkable], Config],
    runner: TrialRunner,
) -> Shrinkable | None:
    """Most steps are measured on a sample. Statistics grow with the rows, so the last ones get all."""

    def share_of(rows: int | None, one: Shrinkable) -> float | None:
        if (costs := runner.least_costs(config_of(one), rows)) is None:
            return None
        return 1 + max(excess([costs], runner.settings).values(), default=-1)

    found = _shrunk(start, smaller, partial(share_of, _MOST_ROWS))
    if found is None or len(runner.dataset.train) <= _MOST_ROWS:
        return found
    return _shrunk(found, smaller, partial(share_of, None))


def _shrunk(
    start: Shrinkable,
    smaller: Callable[[Shrinkable], Iterator[Shrinkable]],
    share_of: Callable[[Shrinkable], float | None],
) -> Shrinkable | None:
    """Each step is the first that saves clearly, or else the one that saves most."""
    current, share = start, share_of(start)
    if share is None or share <= 1:
        return start
    while share > _HEADROOM:
        best, least = current, share
        for other in smaller(current):
            if other != current and (own := share_of(other)) is not None and own < least:
                best, least = other, own
            if least <= (1 - _CLEAR_SAVING) * share:
                break
        if least > (1 - _LEAST_SAVING) * share:
            break
        current, share = best, least
    return current if share <= 1 else None


def _smaller_values(params: Params, space: Space) -> Iterator[Params]:
    parameters = space.parameters()
    for key in (*_FACTORS, *TRANSFORM_CONFIGS):
        for name in (name for name in params if name.endswith(f".{key}")):
            if isinstance(parameter := parameters[name], OneOf):
                yield from ({name: branch} for branch, node in parameter.branches.items() if node is None)
            elif key in _FACTORS and type(params[name]) is int:
                yield {name: parameter.nearest(params[name] * _FACTORS[key])}


def _smaller_models(model: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, factor in _FACTORS.items():
        yield _scaled(model, key, factor)
    yield from (model | {key: None} for key in TRANSFORM_CONFIGS)


def _scaled(node: Any, key: str, factor: float) -> Any:
    """The document with every whole number under this key scaled."""
    if not isinstance(node, dict | list):
        return node
    scaled = {
        name: round(factor * child) if name == key and type(child) is int else _scaled(child, key, factor)
        for name, child in children(node)
    }
    return scaled if isinstance(node, dict) else list(scaled.values())
