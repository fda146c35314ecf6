"""What an ablation compares, and the runs that it asks for."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from autoctr.ablation.tuning import AXES, Point, moved, tuned_values
from autoctr.config.config import Config
from autoctr.data.fingerprint import short_hash

_FRESH_SEEDS = 1000  # past the config's own, and so past any that a search tried


@dataclass(frozen=True, eq=False)
class Design:
    """A config whose learning rate and L2 are still to be tuned."""

    name: str
    config: Config
    base: Design | None = None  # whose tuned values it starts from
    held: tuple[int, ...] = ()  # the axes that stay as they are

    @cached_property
    def axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in AXES if axis not in self.held and tuned_values(self.config, [axis]))

    def variant(self, name: str, config: Config) -> Design:
        """Another design, which starts from this one's tuning if it has the same values to tune."""
        return Design(name, config, self if tuned_values(config) == tuned_values(self.config) else None)

    @cached_property
    def key(self) -> str:
        """Designs with equal keys share their runs."""
        portable = self.config.with_each_single(lambda one: one.with_training(threads=None, device="auto"))
        document = portable.to_document()
        document["data"] |= dict.fromkeys(("path", "valid", "test"))  # files may move
        return short_hash([document, self.axes])


@dataclass(frozen=True)
class Question:
    name: str
    setting: str  # the model in which it is asked
    options: dict[str, Design]
    invalid: dict[str, str] = field(default_factory=dict)  # why further options give no config


class Job(NamedTuple):
    design: Design
    point: Point
    seed: int | None  # None for tuning, which has a seed of its own

    @property
    def key(self) -> str:
        rate, l2 = self.point
        return f"{self.design.key}{rate:+.1f}{l2:+.1f}-{'tuning' if self.seed is None else self.seed}"

    @property
    def config(self) -> Config:
        later = _FRESH_SEEDS + (0 if self.seed is None else 1 + self.seed)
        return moved(self.design.config, self.point, self.design.axes).with_later_seed(later)
