"""Paired differences, with intervals for the luck of the seeds and of the rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import stdtrit

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.scores import score_of_logits

BLOCKS = 30
_UNKNOWN_ERROR = 1.0  # with too few clicks or groups to tell


class Score(BaseModel):
    """One model's metric on all the rows, and without each block of them in turn."""

    whole: float
    left_out: list[float]  # empty if the rest ever lacks a class

    @classmethod
    def of(cls, logits: NDArray[Any], rows: Rows, metric: Metric) -> "Score":
        units = np.arange(len(rows))
        if metric == "group_auc" and rows.groups is not None:
            units = np.unique(rows.groups, return_inverse=True)[1]
        blocks = (np.random.default_rng(0).permutation(units.max() + 1) % BLOCKS)[units]
        bare = replace(rows, ids=rows.ids[:, :0], values=rows.values[:, :0], sequences=rows.sequences[:, :0])

        def on(kept: NDArray[np.bool_]) -> float:
            return abs(score_of_logits(logits[kept], bare[kept], metric))

        left_out = [on(blocks != block) for block in np.unique(blocks)] if blocks.any() else []
        return cls(whole=on(blocks >= 0), left_out=[] if np.isnan(left_out).any() else left_out)


class Difference(BaseModel):
    """A switch's metric minus the reference's. The margins are half the width of 95% intervals."""

    mean: float
    margin: float  # for other seeds and other rows like these
    seed_margin: float  # for other seeds on these very rows

    def verdict(self, metric: Metric) -> Literal["better", "worse", "no clear difference"]:
        if abs(self.mean) <= self.margin:
            return "no clear difference"
        return "better" if (self.mean < 0) == (metric == "logloss") else "worse"


def paired(scores: Sequence[Score], references: Sequence[Score]) -> Difference:
    """Both hold a score for each of two or more seeds, in the same order."""
    pairs = list(zip(scores, references, strict=True))
    by_seed = np.array([ours.whole - theirs.whole for ours, theirs in pairs])
    seed_margin = _t(len(by_seed)) * by_seed.std(ddof=1) / math.sqrt(len(by_seed))
    by_block = np.mean([np.subtract(ours.left_out, theirs.left_out) for ours, theirs in pairs], axis=0)
    blocks = len(by_block)
    row_margin = _t(blocks) * math.sqrt((blocks - 1) * by_block.var()) if blocks else _UNKNOWN_ERROR
    return Difference(
        mean=by_seed.mean(), margin=math.hypot(seed_margin, row_margin), seed_margin=seed_margin
    )


def _t(count: int) -> float:
    return float(stdtrit(count - 1, 0.975))
