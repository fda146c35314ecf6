"""Which other training rows a training row's features may come from, when they are made of labels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.training import TrainingData
from autoctr.metrics.scores import Floats

FOLDS = 10
_ROW_BITS = 32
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
    """Allows the rows with a strictly earlier time. The rows must be in time order."""

    def __init__(self, moments: NDArray[Any]) -> None:
        self.moments = np.asarray(moments)

    def sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        # Sorting each code joined to its row's number is several times as fast as a stable argsort.
        joined = np.sort(codes << _ROW_BITS | np.arange(len(codes)))
        order, opens_code = joined & (2**_ROW_BITS - 1), np.diff(joined >> _ROW_BITS, prepend=-1) != 0
        opens_moment = opens_code | (np.diff(self.moments[order], prepend=-1) != 0)
        code_start, moment_start = (
            np.maximum.accumulate(np.arange(len(codes)) * opens) for opens in (opens_code, opens_moment)
        )
        results = []
        for amount in amounts:
            before = np.r_[0, np.cumsum(amount[order])]
            results.append(np.empty(len(codes)))
            results[-1][order] = before[moment_start] - before[code_start]
        return results


def holdout_for(data: TrainingData) -> Holdout:
    """Keeps from a training row the labels that the split keeps from a held-out one."""
    if data.split_by == "time" and data.train.times is not None:
        return EarlierRows(np.nan_to_num(data.train.times, nan=-1e300))  # rows without a time come first
    return OtherFolds(len(data.train), data.train.units)
