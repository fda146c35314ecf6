"""Which other training rows a training row's features may come from, when they are made of labels."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.timeline import Floats, known_times
from autoctr.data.training import TrainingData
from autoctr.features.storage import Arrays, cached_columns
from autoctr.kernels.counting import add_by_code, sum_windows

FOLDS = 10
_PERIODS = 32
Codes = NDArray[np.integer]  # [N], from 0 to the number of distinct values
Parts = NDArray[np.uint8]  # [N]


def sums_by_code(codes: Codes, amounts: NDArray[Any], size: int) -> Floats:
    """[size,3]: the count of each code's rows, and the sums of their `amounts` [N,2]."""
    sums = np.zeros((size, 3))
    add_by_code(codes.astype(np.int32, copy=False), amounts, sums)
    return sums


class Holdout(ABC):
    """The rows also fall into a few parts, so that a long log needs sums only for each value and part."""

    part_count: int

    def sums(self, codes: Codes, *amounts: Floats) -> list[Floats]:
        """For each row, each amount summed over the allowed rows that share its code."""
        paired = (np.column_stack([one, one]).astype(np.float64) for one in amounts)
        return [self.by_row(codes, pair, int(codes.max()) + 1)[1] for pair in paired]

    def by_row(self, codes: Codes, amounts: NDArray[Any], size: int) -> NDArray[Any]:
        """[3,N]: the count of those rows, and the sums of `amounts` [N,2].

        No label can leak through the count, so a subclass may allow it more rows.
        """
        found = np.empty((3, len(codes)), amounts.dtype)
        sum_windows(codes.astype(np.int32, copy=False), amounts, *self._windows, np.zeros((size, 3)), found)
        return found

    def by_part(self, codes: Codes, amounts: NDArray[Any], size: int) -> NDArray[np.float32]:
        """[3,size,P]: as `by_row`, for a row that has this code and this one of `viewpoints`."""
        cells = codes * np.int32(self.part_count)
        cells += self.parts
        sums = sums_by_code(cells, amounts, size * self.part_count).reshape(size, self.part_count, 3)
        return np.ascontiguousarray(self._allowed(sums).transpose(2, 0, 1), np.float32)

    @property
    @abstractmethod
    def parts(self) -> Parts: ...

    @property
    def viewpoints(self) -> Parts:
        """Each row is allowed at least what the rows of this part are."""
        return self.parts

    @abstractmethod
    def _allowed(self, sums: Floats) -> Floats:
        """[U,P,3]: from the sums in each part, those that it is allowed."""

    @property
    @abstractmethod
    def _windows(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The events and windows of `sum_windows`."""


class OtherFolds(Holdout):
    """Allows the rows of other folds. Rows with equal `groups` share a fold."""

    part_count = FOLDS

    def __init__(self, rows: int, groups: NDArray[np.int64] | None = None) -> None:
        self._rows, self._groups = rows, groups

    @cached_property
    def parts(self) -> Parts:
        units = None if self._groups is None else np.unique(self._groups, return_inverse=True)[1]
        folds = np.resize(np.arange(FOLDS, dtype=np.uint8), self._rows if units is None else units.max() + 1)
        np.random.default_rng(0).shuffle(folds)
        return folds if units is None else folds[units]

    def by_row(self, codes: Codes, amounts: NDArray[Any], size: int) -> NDArray[Any]:
        found = super().by_row(codes, amounts, size)
        if self._groups is None:
            found[0] = (np.bincount(codes) - 1).take(codes)
        return found

    def _allowed(self, sums: Floats) -> Floats:
        totals = sums.sum(1, keepdims=True)
        np.subtract(totals, sums, out=sums)
        if self._groups is None:
            sums[..., 0] = np.maximum(totals[..., 0] - 1, 0)
        return sums

    @cached_property
    def _windows(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """With the folds in a circle, a window runs from the end of a row's fold round to its start."""
        order, sizes = np.argsort(self.parts, kind="stable"), np.bincount(self.parts)
        ends = np.cumsum(sizes)
        bounds = np.repeat(np.column_stack([ends, ends - sizes + self._rows]), sizes, 0)
        return np.tile(order, 2).astype(np.int32), np.column_stack([order, bounds]).astype(np.int32)


class EarlierRows(Holdout):
    """Allows the rows before each row's cutoff. The rows must be in time order. A part is a run of them."""

    part_count = _PERIODS

    def __init__(self, data: TrainingData) -> None:
        self._data, self._rows = data, len(data.train)

    @cached_property
    def _cutoffs(self) -> Arrays:
        def search(_: int) -> Arrays:
            assert self._data.train.times is not None
            cutoffs = known_times(self._data.cutoffs)
            order, visible = np.argsort(cutoffs).astype(np.int32), np.empty(self._rows, np.int32)
            visible[order] = np.searchsorted(known_times(self._data.train.times[:]), cutoffs[order])
            return {"order": order, "visible": visible}

        return cached_columns(self._data, "cutoffs-v1", ["all"], search)[0] if self._data.cache else search(0)

    @property
    def visible(self) -> NDArray[np.int32]:
        """[N]: how many rows each is allowed."""
        return self._cutoffs["visible"]

    @property
    def by_cutoff(self) -> NDArray[np.int32]:
        return self._cutoffs["order"]

    @cached_property
    def parts(self) -> Parts:
        return np.repeat(np.arange(_PERIODS, dtype=np.uint8), -(-self._rows // _PERIODS))[: self._rows]

    @property
    def viewpoints(self) -> Parts:
        return self.parts.take(self.visible, mode="clip")

    def _allowed(self, sums: Floats) -> Floats:
        before = np.zeros_like(sums)
        np.cumsum(sums[:, :-1], 1, out=before[:, 1:])
        return before

    @cached_property
    def _windows(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        windows = np.zeros((self._rows, 3), np.int32)
        windows[:, 0], windows[:, 2] = self.by_cutoff, self.visible[self.by_cutoff]
        return np.arange(len(windows), dtype=np.int32), windows


def holdout_for(data: TrainingData) -> Holdout:
    """Keeps from a training row the labels that the split keeps from a held-out one."""
    if data.split_by == "time" and data.train.times is not None:
        return EarlierRows(data)
    return OtherFolds(len(data.train), data.train.units)
