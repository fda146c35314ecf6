"""Hyperparameter importance: which of a search's choices are associated with better scores.

Scores are replaced by their ranks, so that one very bad trial cannot dominate.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, chdtrc

FEWEST_TRIALS = 8  # a parameter is tested only if this many trials drew it
FEWEST_OF_A_VALUE = 6  # the median of fewer trials has no 95% interval
_MOST_LEVELS, _BANDS = 6, 3  # a number with more than 6 values is cut into 3 bands
_FALSE_DISCOVERIES = 0.1


class Level(NamedTuple):
    """One value of a parameter, or one band of its values."""

    name: str
    members: list[int]  # the places of its trials
    median: float
    interval: tuple[float, float] | None  # of the median; None with too few trials


class Effect(NamedTuple):
    parameter: str
    family: str  # the one that it was judged in, if several drew it
    trials: list[int]  # the places of those that it was judged on
    explained: float  # the share of their ranks' variance, less what chance alone would explain
    p_value: float  # of the hypothesis that the parameter has no effect
    levels: list[Level]
    is_clear: bool = False

    @property
    def best(self) -> Level | None:
        """The value with the best median, if the effect is clear and two values or more had enough trials."""
        enough = sorted((level for level in self.levels if level.interval), key=lambda level: -level.median)
        if self.is_clear and len(enough) > 1 and enough[0].median > enough[1].median:
            return enough[0]
        return None


def effects(
    params: Sequence[Mapping[str, Any]], scores: Sequence[float], families: Sequence[str] | None = None
) -> list[Effect]:
    """The Kruskal-Wallis test for each parameter, the most convincing first. Trials are in order of time.

    Among many parameters some look good by luck, so `is_clear` follows Benjamini and Hochberg (1995).
    """
    families = families or [""] * len(params)
    drawn = defaultdict[str, list[int]](list)
    for place, own in enumerate(params):
        for name in own:
            drawn[name].append(place)
    found = []
    for name, places in drawn.items():
        family, counts = "", Counter(families[place] for place in places)
        # Across families, a shared parameter would get the credit for the family that favours its value.
        if len(counts) > 1 and any(params[place][name] != families[place] for place in places):
            family = counts.most_common(1)[0][0]
            places = [place for place in places if families[place] == family]
        own_scores = np.array([scores[place] for place in places])
        levels = levels_of([params[place][name] for place in places], own_scores)
        if test := _rank_test(levels, own_scores):
            found.append(Effect(name, family, places, *test, levels))
    found.sort(key=lambda one: one.p_value)
    passing = (n for n, one in enumerate(found, 1) if one.p_value <= _FALSE_DISCOVERIES * n / len(found))
    clear = max(passing, default=0)
    return [one._replace(is_clear=place < clear) for place, one in enumerate(found)]


def _rank_test(levels: list[Level], scores: NDArray[Any]) -> tuple[float, float] | None:
    """The share explained and the p-value, or None if these trials cannot tell."""
    _, places, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[places]
    count, freedom = len(ranks), len(levels) - 1
    if count < max(FEWEST_TRIALS, len(levels) + 2) or not freedom or len(ties) == 1:
        return None
    has_level = np.zeros((count, len(levels)))
    for column, level in enumerate(levels):
        has_level[level.members, column] = 1
    means = has_level @ (ranks @ has_level / has_level.sum(0))  # [trials]
    statistic = (count - 1) * means.var() / ranks.var()
    explained = max((statistic - freedom) / (count - 1 - freedom), 0)
    return float(explained), float(chdtrc(freedom, statistic / _inflation(has_level, ranks)))


def _inflation(has_level: NDArray[Any], ranks: NDArray[Any]) -> float:
    """Bartlett's factor for the variance of a correlation between two series that each resemble their past.

    A sampler copies the values of good trials while scores rise, so idle values would look important too.
    """
    x, y = has_level - has_level.mean(0), ranks - ranks.mean()
    products = sum(np.vdot(x[lag:], x[:-lag]) * (y[lag:] @ y[:-lag]) for lag in range(1, len(y) // 4 + 1))
    return max(1 + 2 * float(products / (np.vdot(x, x) * (y @ y))), 1)


def levels_of(values: Sequence[Any], scores: Sequence[float] | NDArray[Any]) -> list[Level]:
    """The trials grouped by value, in the values' order. Tests and figures share these groups."""
    names, members = _level_names(values), defaultdict[str, list[int]](list)
    are_numbers = all(type(value) in (int, float) for value in values)
    for place in sorted(range(len(values)), key=(values if are_numbers else names).__getitem__):
        members[names[place]].append(place)
    return [
        Level(name, places, *_median(np.sort(np.asarray(scores)[places]))) for name, places in members.items()
    ]


def _median(ordered: NDArray[Any]) -> tuple[float, tuple[float, float] | None]:
    """The interval runs between order statistics, so it assumes no distribution."""
    count = len(ordered)
    outside = int((bdtr(np.arange(count), count, 0.5) <= 0.025).sum())
    interval = (float(ordered[outside - 1]), float(ordered[-outside])) if outside else None
    return float(np.median(ordered)), interval


def is_scale(values: Sequence[Any]) -> bool:
    """Whether these are numbers with too many values to treat each on its own."""
    return all(type(value) in (int, float) for value in values) and len(set(values)) > _MOST_LEVELS


def value_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _level_names(values: Sequence[Any]) -> list[str]:
    if not is_scale(values):
        return [value_text(value) for value in values]
    numbers = np.array(values)
    bands = np.searchsorted(np.quantile(numbers, np.arange(1, _BANDS) / _BANDS), numbers)
    ends = {band: (numbers[bands == band].min(), numbers[bands == band].max()) for band in set(bands)}
    return [" to ".join(dict.fromkeys(value_text(end.item()) for end in ends[band])) for band in bands]
