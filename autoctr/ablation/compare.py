"""The difference between a switch and the reference, with the uncertainty from seeds and from rows."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.paired import UNKNOWN_ERROR, Estimate, PairedScorer, standard_error, t_margin

_BLOCKS = 1000


class RunScore(BaseModel):
    """One model's metric and its influence terms, which are summed in random blocks to keep a run small."""

    value: float
    influence: list[float]
    degrees_of_freedom: int

    @classmethod
    def of(cls, logits: NDArray[Any], rows: Rows, metric: Metric) -> "RunScore":
        score, influence, freedom = PairedScorer(rows, metric).estimate(logits)
        blocks = np.random.default_rng(0).permutation(len(influence)) % _BLOCKS
        sums = np.bincount(blocks, influence).tolist()
        return cls(value=abs(score), influence=sums, degrees_of_freedom=min(freedom, _BLOCKS - 1))


class Difference(BaseModel):
    """A switch's metric minus the reference's. The margins are half the width of 95% intervals."""

    mean: float
    margin: float  # for other seeds and other rows like these
    seed_margin: float  # for other seeds on the same rows

    def verdict(self, metric: Metric) -> Literal["better", "worse", "no clear difference"]:
        if abs(self.mean) <= self.margin:
            return "no clear difference"
        return "better" if (self.mean < 0) == (metric == "logloss") else "worse"


def paired(scores: Sequence[RunScore], references: Sequence[RunScore]) -> Difference:
    """Both arguments hold a score for each of two or more seeds, in the same order."""
    by_seed = np.array([ours.value - theirs.value for ours, theirs in zip(scores, references, strict=True)])
    seed_margin = t_margin(by_seed.std(ddof=1) / math.sqrt(len(by_seed)), len(by_seed) - 1)
    error = standard_error(_mean(scores), _mean(references))
    row_margin = min(t_margin(error, scores[0].degrees_of_freedom), UNKNOWN_ERROR)
    return Difference(
        mean=by_seed.mean(), margin=math.hypot(seed_margin, row_margin), seed_margin=seed_margin
    )


def _mean(scores: Sequence[RunScore]) -> Estimate:
    value, influence = np.mean([one.value for one in scores]), np.mean([one.influence for one in scores], 0)
    return Estimate(float(value), influence, scores[0].degrees_of_freedom)
