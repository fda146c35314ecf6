"""Distances between a space's parameter values, and small random steps from one config to another."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.space.nodes import Choice, Parameter, Range
from autoctr.space.space import Params, Space

_STEP = 0.17  # the standard deviation, as a share of a range
_CATEGORY = 0.5  # two options lie this times √2 apart, where a range is 1 long
_CHANGES, _CHANGE_WEIGHTS = (1, 2, 3, 4), (3, 4, 2, 1)
_NUMBER_WEIGHT = 2  # a number is changed twice as often as a category
_BORROWED = 0.2  # how often a new value is taken from another good trial


def is_ordered(parameter: Parameter) -> bool:
    return isinstance(parameter, Range) or all(type(one) in (int, float) for one in parameter.options)


def position(parameter: Parameter, value: Any) -> float:
    """From 0 to 1, for an ordered parameter."""
    if isinstance(parameter, Choice):
        return sorted(parameter.options).index(value) / max(len(parameter.options) - 1, 1)
    low, high, at = (math.log(x) if parameter.log else x for x in (parameter.low, parameter.high, value))
    return (at - low) / (high - low or 1)


def value_at(parameter: Parameter, share: float) -> Any:
    share = min(max(share, 0), 1)
    if isinstance(parameter, Choice):
        return sorted(parameter.options)[round(share * (len(parameter.options) - 1))]
    low, high = parameter.low, parameter.high
    return parameter.nearest(low * (high / low) ** share if parameter.log else low + (high - low) * share)


def as_points(
    parameters: Mapping[str, Parameter], trials: Sequence[Params]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """A row [C] for each trial, and the parameter [C] that each column encodes.

    A number that a trial did not draw stands at the others' mean, so that its absence counts for little.
    """
    blocks = []
    for name in sorted({name for params in trials for name in params}):
        parameter = parameters[name]
        if isinstance(parameter, Choice) and not is_ordered(parameter):
            chosen = [[name in one and one[name] == option for option in parameter.options] for one in trials]
            blocks.append(_CATEGORY * np.array(chosen))
        else:
            column = np.array([[position(parameter, one[name]) if name in one else np.nan] for one in trials])
            blocks.append(np.nan_to_num(column, nan=np.nanmean(column)))
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack([np.empty((len(trials), 0)), *blocks]), owners


class Neighbours:
    """`leaders` are the trials so far, best first. They supply the values that a parent lacks."""

    def __init__(self, space: Space, leaders: Sequence[Params], random: Random) -> None:
        self.space, self.parameters, self.leaders, self.random = space, space.parameters(), leaders, random
        self._best_values = {name: value for params in reversed(leaders) for name, value in params.items()}

    def of(self, parent: Params, fixed: Params) -> Params:
        """`parent` with the `fixed` values and a few others changed."""
        free = [name for name in parent if name not in fixed and self.parameters[name].size > 1]
        weights = [_NUMBER_WEIGHT if is_ordered(self.parameters[name]) else 1 for name in free]
        count = self.random.choices(_CHANGES, _CHANGE_WEIGHTS)[0]
        changed = self.random.choices(free, weights, k=count) if free else []
        params = parent | {name: self._other_value(self.parameters[name], parent[name]) for name in changed}
        if fixed.items() <= parent.items() and all(is_ordered(self.parameters[name]) for name in changed):
            return params
        return self.completed(params | fixed)

    def completed(self, params: Params) -> Params:
        """The values that the space asks for under these choices, and no others."""

        def pick(parameter: Parameter) -> Any:
            for known in (params, self._best_values):
                if parameter.name in known:
                    return known[parameter.name]
            if is_ordered(parameter):  # the lower half is usually the cheaper one
                return value_at(parameter, self.random.triangular(0, 1, 0.35))
            return parameter.sample(self.random)

        return self.space.decide(pick)[0]

    def _other_value(self, parameter: Parameter, value: Any) -> Any:
        donor = self.random.choice(self.leaders[:5]).get(parameter.name, value)
        if donor != value and self.random.random() < _BORROWED:
            return donor
        if isinstance(parameter, Choice) and not is_ordered(parameter):
            return self.random.choice([option for option in parameter.options if option != value] or [value])
        here, step = position(parameter, value), self.random.gauss(0, _STEP)
        step = math.copysign(max(abs(step), 1 / max(parameter.size - 1, 1)), step)  # at least to the next
        moves = (value_at(parameter, here + step * factor) for factor in (1, 2, 4, -1, -2, -4))
        return next((moved for moved in moves if moved != value), value)
