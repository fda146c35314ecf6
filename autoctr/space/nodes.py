"""The undecided values of a space. Each is named by its dotted path, branches included."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any


@dataclass(frozen=True)
class Choice:
    name: str
    options: tuple[Any, ...]

    @property
    def size(self) -> float:
        return len(self.options)

    def values(self) -> Sequence[Any]:
        return self.options

    def extremes(self) -> Sequence[Any]:
        """If these values are valid, all are."""
        return self.options

    def sample(self, random: Random) -> Any:
        return random.choice(self.options)

    def nearest(self, target: Any) -> Any:
        numbers = [option for option in self.options if type(option) in (int, float)]
        if target in self.options:
            return self.options[self.options.index(target)]
        if numbers and type(target) in (int, float):
            return min(numbers, key=lambda option: abs(option - target))
        return self.options[0]

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.options))}"


@dataclass(frozen=True)
class OneOf(Choice):
    """Its options are the names of its branches."""

    branches: Mapping[str, Any]


@dataclass(frozen=True)
class Range:
    name: str
    low: float
    high: float
    is_integer: bool
    log: bool = False
    step: float | None = None  # always set for integers

    @property
    def size(self) -> float:
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    def values(self) -> Sequence[Any]:
        return [self.nearest(self.low + index * (self.step or 0)) for index in range(int(self.size))]

    def extremes(self) -> Sequence[Any]:
        return (self.low, self.high)

    def sample(self, random: Random) -> Any:
        if self.log:
            return self.nearest(math.exp(random.uniform(math.log(self.low), math.log(self.high))))
        margin = (self.step or 0) / 2
        return self.nearest(random.uniform(self.low - margin, self.high + margin))

    def nearest(self, target: Any) -> Any:
        value = target if type(target) in (int, float) else self.low
        if self.step:
            value = float(f"{self.low + round((value - self.low) / self.step) * self.step:.15g}")
        value = min(max(value, self.low), self.high)
        return round(value) if self.is_integer else float(value)

    def __str__(self) -> str:
        steps = f" in steps of {self.step:g}" if self.step and (self.step != 1 or not self.is_integer) else ""
        return f"{self.low:g} to {self.high:g}{steps}{', log scale' if self.log else ''}"


Parameter = Choice | Range


def children(node: Any) -> list[tuple[str, Any]]:
    if isinstance(node, Mapping):
        return list(node.items())
    return [(str(index), item) for index, item in enumerate(node)] if isinstance(node, list) else []


def parameters(node: Any, branches: Mapping[str, str] = {}) -> Iterator[tuple[Parameter, Mapping[str, str]]]:
    """Every parameter under `node`, with the branches that lead to it."""
    if isinstance(node, Choice | Range):
        yield node, branches
    if isinstance(node, OneOf):
        for name, branch in node.branches.items():
            yield from parameters(branch, {**branches, node.name: name})
    for _, child in children(node):
        yield from parameters(child, branches)


def count(node: Any, *, per_continuous: float = math.inf) -> float:
    """How many ways there are to decide `node`."""
    if isinstance(node, OneOf):
        return sum(count(branch, per_continuous=per_continuous) for branch in node.branches.values())
    if isinstance(node, Choice | Range):
        return per_continuous if node.size == math.inf else node.size
    return math.prod(count(child, per_continuous=per_continuous) for _, child in children(node))


def outline(node: Any, path: str = "") -> dict[str, str]:
    """Every fixed value and every parameter in words, by path. Equal outlines mean equal spaces."""
    prefix = f"{path}." if path else ""
    if isinstance(node, Mapping | list):
        lines, inside = {}, children(node)
    else:
        lines = {path or "one_of": str(node)}
        inside = list(node.branches.items()) if isinstance(node, OneOf) else []
    for key, child in inside:
        lines |= outline(child, prefix + key)
    return lines
