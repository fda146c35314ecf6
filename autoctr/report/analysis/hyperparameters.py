"""Hyperparameter importance: which of a search's choices are associated with better scores.

Scores are replaced by their ranks, so that one very bad trial cannot dominate and pruned trials can count.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from autoctr.config.blocks.base import BlockConfig
from autoctr.config.blocks.basic import ConcatConfig
from autoctr.config.blocks.cross import CoupledConfig, CrossConfig, CrossStream
from autoctr.config.config import Config

FEWEST_TRIALS = 8  # a parameter is tested only if this many trials drew it
TRAITS = ("crossing type", "mask", "fusion", "expert count", "depth", "loss weighting")
_MOST_LEVELS, _BANDS = 6, 3  # a number with more than 6 values is cut into 3 bands
_FALSE_DISCOVERIES = 0.1


class Effect(NamedTuple):
    parameter: str
    trials: int  # that drew it
    explained: float  # the share of their ranks' variance, less what chance alone would explain
    p_value: float  # of the hypothesis that the parameter has no effect
    best: str  # the value or band with the best mean rank
    is_clear: bool = False


def effects(params: Sequence[Mapping[str, Any]], scores: Sequence[float]) -> list[Effect]:
    """The Kruskal-Wallis test for each parameter, the most convincing first.

    Among many parameters some look good by luck, so `is_clear` follows Benjamini and Hochberg (1995).
    """
    drawn = defaultdict[str, list[tuple[Any, float]]](list)
    for own, score in zip(params, scores, strict=True):
        for name, value in own.items():
            drawn[name].append((value, score))
    judged = (_effect(name, *zip(*pairs, strict=True)) for name, pairs in drawn.items())
    found = sorted((one for one in judged if one), key=lambda one: one.p_value)
    passing = (n for n, one in enumerate(found, 1) if one.p_value <= _FALSE_DISCOVERIES * n / len(found))
    clear = max(passing, default=0)
    return [one._replace(is_clear=place < clear) for place, one in enumerate(found)]


def _effect(name: str, values: Sequence[Any], scores: Sequence[float]) -> Effect | None:
    labels, levels = np.unique(_levels(values), return_inverse=True)
    _, places, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[places]
    count, freedom = len(ranks), len(labels) - 1
    if count < max(FEWEST_TRIALS, len(labels) + 2) or not freedom or len(ties) == 1:
        return None
    means = np.bincount(levels, ranks) / np.bincount(levels)
    statistic = (count - 1) * means[levels].var() / ranks.var()
    explained = max((statistic - freedom) / (count - 1 - freedom), 0)
    return Effect(
        name, count, float(explained), float(chdtrc(freedom, statistic)), str(labels[means.argmax()])
    )


def is_scale(values: Sequence[Any]) -> bool:
    """Whether these are numbers with too many values to treat each on its own."""
    return all(type(value) in (int, float) for value in values) and len(set(values)) > _MOST_LEVELS


def value_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _levels(values: Sequence[Any]) -> list[str]:
    if not is_scale(values):
        return [value_text(value) for value in values]
    numbers = np.array(values)
    bands = np.searchsorted(np.quantile(numbers, np.arange(1, _BANDS) / _BANDS), numbers)
    ends = {band: (numbers[bands == band].min(), numbers[bands == band].max()) for band in set(bands)}
    return [" to ".join(dict.fromkeys(value_text(end.item()) for end in ends[band])) for band in bands]


def traits(config: Config) -> dict[str, str | int]:
    """The model's values for TRAITS. They are read from the config, so a space's own names do not matter."""
    model = config.model
    if model.kind != "network":
        return {}
    blocks = [block for chain in model.towers.values() for block in _blocks(chain)]
    coupled = [block for block in blocks if isinstance(block, CoupledConfig)]
    crosses: list[CrossConfig | CrossStream] = [block for block in blocks if isinstance(block, CrossConfig)]
    crosses += [block.explicit for block in coupled if block.explicit.kind == "cross"]
    found: dict[str, set[Any]] = {
        "crossing type": {cross.crossing for cross in crosses},
        "mask": {cross.weight.mask for cross in crosses if cross.weight.kind == "half"},
        "fusion": {block.fusion for block in coupled if block.depth > 1 or block.fuse_last},
        "expert count": {block.router.experts for block in coupled if block.router.kind == "broker"}
        or {cross.weight.experts for cross in crosses if cross.weight.kind == "mixture"},
        "depth": {max(getattr(block, "depth", 0) for block in blocks)} - {0},
        "loss weighting": {model.loss.kind} if model.head.kind.startswith("mean") else set(),
    }
    return {name: values.pop() if len(values) == 1 else "mixed" for name, values in found.items() if values}


def _blocks(chain: Sequence[BlockConfig]) -> Iterator[BlockConfig]:
    for block in chain:
        yield block
        for branch in block.branches if isinstance(block, ConcatConfig) else ():
            yield from _blocks(branch)
