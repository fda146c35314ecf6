"""Differences between designs, with the uncertainty from seeds and from rows.

For a pair, let d be the difference under each of n seeds. Seeds that are scored on the same rows share those
rows' luck, which their spread cannot show. So Var(mean d) = Var(d) / n + the mean covariance of two seeds' d,
and that covariance is the product of their influence terms.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy.special import stdtrit

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.paired import CONFIDENCE, UNKNOWN_ERROR, PairedScorer

_BLOCKS = 500
_WILD = 6  # times the median: a pair with a more erratic option counts only so much in the pooled variance


class RunScore(BaseModel):
    """One model's metric and its influence terms, which are summed in random blocks to keep a run small."""

    value: float
    influence: list[float]
    degrees_of_freedom: int
    fold: int = 0  # runs of different folds share no rows

    @classmethod
    def of(cls, logits: NDArray[Any], rows: Rows, metric: Metric, fold: int = 0) -> "RunScore":
        score, influence, freedom = PairedScorer(rows, metric).estimate(logits)
        blocks = np.random.default_rng(0).permutation(len(influence)) % _BLOCKS
        sums, freedom = np.bincount(blocks, influence, _BLOCKS).tolist(), min(freedom, _BLOCKS - 1)
        return cls(value=abs(score), influence=sums, degrees_of_freedom=freedom, fold=fold)


class Difference(BaseModel):
    """One design's metric minus another's. The margins are half the width of intervals."""

    mean: float
    margin: float  # for other seeds and other rows like these
    seed_margin: float  # the part that more seeds would narrow
    seeds: int
    spread: float = Field(0, exclude=True)  # the standard deviation under one seed
    freedom: float = Field(1, exclude=True)  # its degrees of freedom

    def __str__(self) -> str:
        return f"{self.mean:+.4f} ± {self.margin:.4f}"

    @property
    def row_margin(self) -> float:
        return math.sqrt(max(self.margin**2 - self.seed_margin**2, 0))


class Pair(NamedTuple):
    """What the common seeds of two designs show."""

    mean: float
    seeds: int
    variance: float  # of the difference under one seed
    row_noise: float  # the part of that which the finite rows explain
    covariance: float  # of two seeds' differences
    row_freedom: int

    @classmethod
    def of(cls, ours: Sequence[RunScore], theirs: Sequence[RunScore]) -> "Pair":
        """Both hold a score for each of two or more seeds, in the same order."""
        seeds = min(len(ours), len(theirs))
        ours, theirs = ours[:seeds], theirs[:seeds]
        by_seed = np.array([one.value for one in ours]) - np.array([one.value for one in theirs])
        terms = np.array([one.influence for one in ours]) - np.array([one.influence for one in theirs])
        folds = np.array([one.fold for one in ours])
        products = terms @ terms.T * (folds[:, None] == folds)  # [seeds, seeds]
        covariance = max((products.sum() - products.trace()) / (seeds * (seeds - 1)), 0)
        freedom = min(one.degrees_of_freedom for one in ours)
        row_noise = max(products.trace() / seeds - covariance, 0)
        return cls(by_seed.mean(), seeds, by_seed.var(ddof=1), row_noise, covariance, freedom)


def _level(claims: int) -> float:
    return 1 - (1 - CONFIDENCE) / (2 * claims)


def margin_with(seeds: int, so_far: Difference, claims: int) -> float:
    """The margin to expect with so many seeds."""
    quantile = stdtrit(so_far.freedom + seeds - so_far.seeds, _level(claims))
    return math.hypot(so_far.row_margin, quantile * so_far.spread / math.sqrt(seeds))


class Judge:
    """Gives margins that all hold at once with 95% confidence, for so many `claims`.

    A few seeds say little of a pair's variance. But it is a similar multiple of the row noise in all pairs,
    and the row noise is known well. So that multiple is pooled, with `freedom` degrees of freedom. A pair
    that varies more keeps its own variance, and the degrees of freedom of the sum are Satterthwaite's.
    """

    def __init__(self, pairs: Sequence[Pair], freedom: int, claims: int) -> None:
        self._level, self._freedom = _level(claims), freedom
        noisy, self._multiple = [pair for pair in pairs if pair.row_noise > 0], 0.0
        if noisy:
            multiples = np.array([pair.variance / pair.row_noise for pair in noisy])
            capped = np.minimum(multiples, _WILD * max(float(np.median(multiples)), 1))
            self._multiple = max(float(np.average(capped, weights=[one.seeds - 1 for one in noisy])), 1)

    def difference(self, pair: Pair) -> Difference:
        pooled = self._multiple * pair.row_noise
        variance = max(pair.variance, pooled)
        doubt = pooled**2 / self._freedom + (variance - pooled) ** 2 / (pair.seeds - 1)
        freedom = min(variance**2 / doubt, self._freedom) if doubt else 1
        seed_margin = stdtrit(freedom, self._level) * math.sqrt(variance / pair.seeds)
        row_margin = stdtrit(max(pair.row_freedom, 1), self._level) * math.sqrt(pair.covariance)
        margin = math.hypot(seed_margin, row_margin) if pair.row_freedom > 0 else UNKNOWN_ERROR
        margin = min(margin, UNKNOWN_ERROR)
        return Difference(
            mean=pair.mean,
            margin=margin,
            seed_margin=min(seed_margin, margin),
            seeds=pair.seeds,
            spread=math.sqrt(variance),
            freedom=freedom,
        )


def paired(scores: Sequence[RunScore], references: Sequence[RunScore]) -> Difference:
    """One comparison on its own."""
    pair = Pair.of(scores, references)
    return Judge([pair], pair.seeds - 1, 1).difference(pair)
