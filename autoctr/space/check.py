"""Checking a space by drawing from it: every written value at least once, and then some combinations."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from autoctr.config.config import build_config
from autoctr.config.document import SettingError
from autoctr.errors import AutoCTRError
from autoctr.space import nodes
from autoctr.space.mistakes import Mistakes
from autoctr.space.space import SMALL_ENOUGH_TO_LIST, Picker, Space, picking

MAX_PARAMETERS = 2000
_SAMPLES = 50


def checked(space: Space, mistakes: Mistakes) -> Space:
    """Returns the space with its conditional keys marked, and adds its errors to `mistakes`."""
    reachable = list(nodes.parameters(space.tree))
    if sum(len(parameter.extremes()) for parameter, _ in reachable) > 5 * MAX_PARAMETERS:
        raise AutoCTRError(f"{space.name}: more than {5 * MAX_PARAMETERS:,} listed values. Use ranges.")
    if len(reachable) > MAX_PARAMETERS:
        raise AutoCTRError(f"{space.name}: more than {MAX_PARAMETERS:,} parameters. Split the space.")
    if space.search.sampler == "grid" and nodes.count(space.tree) > SMALL_ENOUGH_TO_LIST:
        message = (
            f"{space.name}: search.sampler is grid, which takes at most {SMALL_ENOUGH_TO_LIST:,} configs "
            "and no range without a step. Narrow the space, or use another sampler."
        )
        mistakes.add(AutoCTRError(message))
    by_name, checker = space.parameters(), _Checker(space, mistakes)
    for parameter, branches in reachable:
        if str(by_name[parameter.name]) != str(parameter):
            raise AutoCTRError(f"{space.name}: two parameters are named {parameter.name}. Rename a branch.")
        for value in parameter.extremes():
            checker.try_value(parameter.name, {**branches, parameter.name: value})
    for pick in _at_random({}):
        checker.try_draw(pick)
    return checker.space


def _at_random(fixed: Mapping[str, Any]) -> Iterator[Picker]:
    """Always the same draws, or a space with a rare clash could pass in one release and fail in the next."""
    random = Random(0)
    for _ in range(_SAMPLES):
        yield partial(_pick_once, dict(fixed), random)


def _pick_once(picked: dict[str, Any], random: Random, parameter: nodes.Parameter) -> Any:
    if parameter.name not in picked:
        picked[parameter.name] = parameter.sample(random)
    return picked[parameter.name]


class _Checker:
    def __init__(self, space: Space, mistakes: Mistakes) -> None:
        self.space, self.mistakes = space, mistakes

    def try_value(self, name: str, values: Mapping[str, Any]) -> None:
        """A conditional parameter is tried in a config that uses it. It is a mistake if no config does."""
        if not self._is_held_back(name, picking(values), self.try_draw(picking(values))):
            return
        if not any(name in self.try_draw(pick) for pick in _at_random(values)):
            self._note(replace(self.space, conditional=frozenset()), picking(values))

    def _is_held_back(self, name: str, pick: Picker, drawn: Mapping[str, Any]) -> bool:
        return name not in drawn and name in self._drawn(replace(self.space, conditional=frozenset()), pick)

    def try_draw(self, pick: Picker) -> Mapping[str, Any]:
        """Returns the values that were drawn."""
        try:
            return self.space.draw(pick).params
        except AutoCTRError as error:
            if (
                isinstance(error, SettingError)
                and error.is_unused
                and error.path not in self.space.conditional
            ):
                self.space = replace(self.space, conditional=self.space.conditional | {error.path})
                return self.try_draw(pick)
        self._note(self.space, pick)
        return self._drawn(self.space, pick)

    def _note(self, space: Space, pick: Picker) -> None:
        with self.mistakes.noting():
            if self.mistakes.build(build_config, space.decide(pick)[1]):
                space.draw(pick)

    @staticmethod
    def _drawn(space: Space, pick: Picker) -> Mapping[str, Any]:
        try:
            return space.decide(pick)[0]
        except AutoCTRError:
            return {}
