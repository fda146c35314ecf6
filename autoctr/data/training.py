"""The part of a dataset that learners may see, and samples of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows, Schema

SplitBy = Literal["row", "time", "group"]
_FEWEST_GROUPS = 20  # a sample of fewer groups would not be representative
MOST_VALIDATION_ROWS = 200_000  # for evaluating a model that trained on a sample


def spread_over_classes(rows: Rows, most: int) -> NDArray[np.intp]:
    """About `most` sorted row indices, evenly spaced within each class so that rare clicks are kept."""
    if len(rows) <= most:
        return np.arange(len(rows))
    classes = (np.flatnonzero(rows.clicks == label) for label in (0, 1))
    picks = [
        places[np.linspace(0, len(places) - 1, max(round(most * len(places) / len(rows)), 1)).astype(int)]
        for places in classes
    ]
    return np.sort(np.concatenate(picks))


def spread_over(rows: Rows, most: int) -> NDArray[np.intp]:
    """About `most` row indices to evaluate on. Groups are taken whole, as the per-group AUC needs."""
    if len(rows) > most and rows.groups is not None:  # group numbers are hashes, so this is a random draw
        places = np.flatnonzero(rows.groups % 2**32 < most / len(rows) * 2**32)
        clicks, enough = rows.clicks[places].sum(), len(np.unique(rows.groups[places])) >= _FEWEST_GROUPS
        if enough and most / 2 < len(places) < 2 * most and 0 < clicks < len(places):
            return places
    return spread_over_classes(rows, most)


def true_rate_weights(
    labels: NDArray[np.uint8], weights: NDArray[np.float32] | None, negative_rate: float
) -> NDArray[np.float32] | None:
    """Weights under which rows that kept only this share of their non-clicks have the true click rate."""
    if negative_rate == 1:
        return weights
    return (np.where(labels, 1, 1 / negative_rate) * (1 if weights is None else weights)).astype(np.float32)


def at_true_rate(rows: Rows, negative_rate: float) -> Rows:
    return replace(rows, weights=true_rate_weights(rows.clicks, rows.weights, negative_rate))


@dataclass(frozen=True)
class TrainingData:
    """There are no test rows here, so no learner can see them."""

    schema: Schema
    train: Rows
    valid: Rows
    negative_rate: float = 1.0  # the share of training negatives that the log and downsampling kept
    split_by: SplitBy = "row"
    moments: NDArray[np.int32] | None = None  # under a split by time, the rank of each training row's time
    cache: Path | None = None  # the folder for features that are derived from these rows

    def sampled(self, rows: int | None) -> Self:
        if rows is None or rows >= len(self.train):
            return self
        picks = spread_over_classes(self.train, rows)
        return replace(
            self,
            train=self.train[picks],
            valid=self.valid[spread_over(self.valid, MOST_VALIDATION_ROWS)],
            moments=None if self.moments is None else self.moments[picks],
            cache=self.cache and self.cache / f"sample-{rows}",
        )
