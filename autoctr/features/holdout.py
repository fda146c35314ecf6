"""Which other training rows a training row's features may come from, when they are made of labels."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from autoctr.data.timeline import Timeline, known_times
from autoctr.data.training import TrainingData
from autoctr.metrics.scores import Floats

FOLDS = 10
Codes = NDArray[np.intp]  # [N], from 0 to the number of distinct values


class Holdout(ABC):
    @abstractmethod
    def sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        """For each row, each amount summed over the allowed rows that share its code."""

    def counts_and_sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        """First the number of such rows. No label can leak through it, so a subclass may allow more rows."""
        return self.sums(codes, np.ones(len(codes)), *amounts)


class OtherFolds(Holdout):
    """Allows the rows of other folds. Rows with equal `groups` share a fold."""

    def __init__(self, rows: int, groups: NDArray[np.int64] | None = None) -> None:
        self.by_group = groups is not None
        units = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.folds = (np.random.default_rng(0).permutation(units.max() + 1) % FOLDS)[units]

    def sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        cells, size = codes * FOLDS + self.folds, (codes.max() + 1) * FOLDS
        by_fold = (np.bincount(cells, amount, size).reshape(-1, FOLDS) for amount in amounts)
        return [(sums.sum(1, keepdims=True) - sums).ravel()[cells] for sums in by_fold]

    def counts_and_sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        if self.by_group:
            return super().counts_and_sums(codes, *amounts)
        return [np.bincount(codes)[codes].astype(float) - 1, *self.sums(codes, *amounts)]


class EarlierRows(Holdout):
    """Allows the rows before each row's cutoff. The rows must be in time order."""

    def __init__(self, times: Floats, cutoffs: Floats) -> None:
        self.visible = np.searchsorted(known_times(times), known_times(cutoffs))

    def sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        return self.counts_and_sums(codes, *amounts)[1:]

    def counts_and_sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        timeline = Timeline(codes, codes.max() + 1)
        begin, end = timeline.before(codes, self.visible)
        return [
            (end - begin).astype(float),
            *(one[end] - one[begin] for one in map(timeline.running, amounts)),
        ]


def holdout_for(data: TrainingData) -> Holdout:
    """Keeps from a training row the labels that the split keeps from a held-out one."""
    if data.split_by == "time" and data.train.times is not None:
        return EarlierRows(data.train.times[:], data.cutoffs)
    return OtherFolds(len(data.train), data.train.units)
