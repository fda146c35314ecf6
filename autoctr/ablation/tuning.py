"""Tuning a design's learning rate and L2: a walk to the best point of a logarithmic grid."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from autoctr.config.config import Config
from autoctr.config.model import TreesConfig

Point = tuple[float, float]  # steps from a config's own learning rate and L2
RATE, L2 = AXES = (0, 1)
_FACTORS = (2.0, math.sqrt(10))  # of one step
_FARTHEST = (6, 10)  # steps
_STEPS: tuple[Point, Point] = ((1, 0), (0, 1))  # along each axis
_LEAP = (0, 3)  # L2 has wide plateaus
_RIDGE = (1, -1)  # a higher rate does much of the work of L2
_LEAST_GAIN = 5e-4  # of a step that is taken; less is mostly the seed's luck


class _Knob(NamedTuple):
    axis: int
    path: tuple[str, ...]
    least: float = 0.0  # to start from, since no factor leads away from 0
    most: float = math.inf


def _knobs(single: Config) -> list[_Knob]:
    train = single.train
    if train.optimizer.kind == "adagrad":
        section = ("train", "optimizer")
        weights = [_Knob(L2, (*section, "l2"), 0.03), _Knob(L2, (*section, "occurrence_l2"), 1e-4)]
        return [_Knob(RATE, (*section, "learning_rate")), *weights]
    if "embedding_l2" in single.training_keys:
        most = train.cowclip.ratio / train.batch_growth if train.cowclip else math.inf
        return [_Knob(RATE, ("train", "learning_rate")), _Knob(L2, ("train", "embedding_l2"), 1e-5, most)]
    if isinstance(single.model, TreesConfig):
        return [_Knob(RATE, ("model", "learning_rate"), most=1), _Knob(L2, ("model", "l2"), 0.1)]
    of_a_users_learner = [_Knob(RATE, ("model", "learning_rate")), _Knob(L2, ("model", "l2"))]
    return [
        knob for knob in of_a_users_learner if isinstance(getattr(single.model, knob.path[-1], None), float)
    ]


def _get(settings: Any, path: tuple[str, ...]) -> Any:
    return _get(getattr(settings, path[0]), path[1:]) if path else settings


def _set(settings: Any, path: tuple[str, ...], value: float) -> Any:
    inner = _set(getattr(settings, path[0]), path[1:], value) if path[1:] else value
    return settings.model_copy(update={path[0]: inner})


def tuned_values(config: Config, axes: Collection[int] = AXES) -> dict[str, float]:
    """By dotted key. Those of an ensemble's members move together."""
    is_ensemble = config.model.kind == "ensemble"
    return {
        f"model.members.{number}." * is_ensemble + ".".join(knob.path): _get(single, knob.path)
        for number, (single, _) in enumerate(config.singles())
        for knob in _knobs(single)
        if knob.axis in axes
    }


def rate_and_l2(values: Mapping[str, float]) -> list[str]:
    """The first two of `tuned_values`, to be shown."""
    return [*(f"{value:.2g}" for value in values.values()), "", ""][:2]


def moved(config: Config, point: Point, axes: Collection[int]) -> Config:
    def move(single: Config) -> Config:
        for axis, path, least, most in _knobs(single):
            if axis in axes:
                value = max(_get(single, path), least) * _FACTORS[axis] ** point[axis]
                single = _set(single, path, min(float(f"{value:.3g}"), most))
        return single

    return config.with_each_single(move)


class Walk(NamedTuple):
    centre: Point  # the best point so far
    wanted: list[Point]  # none once it has ended
    top: Point  # where the scores around the centre put the peak


def walk(start: Point | None, axes: Collection[int], score_at: Callable[[Point], float | None]) -> Walk:
    """Move to a better neighbour until none is left. Without a start, it looks farther.

    A score is None if it is not known yet, minus infinity after divergence, and NaN after another failure.
    """
    centre = start or (0, 0)
    steps = [_STEPS[axis] for axis in axes]
    stages: list[list[Point]] = [steps]
    if start is None and L2 in axes:
        stages = [[_LEAP], [*steps, _RIDGE] if RATE in axes else steps]
    for strides in stages:
        while True:
            points = [centre, *_neighbours(centre, strides)]
            scores = {point: score for point in points if (score := score_at(point)) is not None}
            if math.isnan(scores.get(centre, 0)):
                return Walk(centre, [], centre)
            if wanted := [point for point in points if point not in scores]:
                return Walk(centre, wanted, centre)
            best = max(points, key=scores.__getitem__)
            if scores[best] == -math.inf and RATE in axes and centre[RATE] > -_FARTHEST[RATE]:
                best = _step(centre, _STEPS[RATE], -2)
            elif scores[best] <= scores[centre] + _LEAST_GAIN:
                break
            centre = best
    top = list(centre)
    for axis in axes:
        low, high = (scores.get(_step(centre, _STEPS[axis], by), -math.inf) for by in (-1, 1))
        if math.isfinite(low + high):
            # The peak of a parabola. The least curvature keeps noise from moving it far on a plateau.
            shift = (high - low) / (2 * max(2 * scores[centre] - low - high, 2 * _LEAST_GAIN))
            top[axis] += round(min(max(shift, -1), 1), 1)
    return Walk(centre, [], (top[RATE], top[L2]))


def _step(point: Point, stride: Point, times: int) -> Point:
    return point[RATE] + times * stride[RATE], point[L2] + times * stride[L2]


def _neighbours(centre: Point, strides: Sequence[Point]) -> list[Point]:
    points = (_step(centre, stride, times) for stride in strides for times in (-1, 1))
    return [point for point in points if all(abs(point[axis]) <= _FARTHEST[axis] for axis in AXES)]
