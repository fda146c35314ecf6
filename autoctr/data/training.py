"""The part of a dataset that learners may see, and samples and folds of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import NOT_KNOWN, Rows, Schema

SplitBy = Literal["row", "time", "group"]
_BEYOND_CHANCE = 2.5  # standard errors
_STRETCHES, _CHI_SQUARE = 12, 21.9  # chance exceeds it once in 40 times
_FEWEST_GROUPS = 20  # a sample of fewer groups would not be representative
MOST_VALIDATION_ROWS = 200_000  # for evaluating a model that trained on a sample


def _classes(rows: Rows) -> NDArray[np.integer]:
    """Each row's class, from 0 up. With several labels, each combination of outcomes is a class."""
    if rows.outcomes is None:
        return rows.clicks
    classes = np.zeros(len(rows), np.intp)
    for outcomes in rows.outcomes.T:
        classes = 3 * classes + (outcomes - NOT_KNOWN)
        classes = (np.bincount(classes) > 0).cumsum()[classes] - 1
    return classes


def has_both_classes_in_each(rows: Rows, parts: NDArray[np.intp], count: int) -> bool:
    """Whether each of `count` parts has both classes of every label. `parts` numbers the rows."""
    return all(
        np.bincount(parts[outcomes == outcome], minlength=count).all()
        for outcomes in rows.targets.reshape(len(rows), -1).T
        for outcome in (0, 1)
    )


def spread_over_classes(rows: Rows, most: int) -> NDArray[np.intp]:
    """About `most` sorted row indices, evenly spaced within each class so that rare clicks are kept."""
    if len(rows) <= most:
        return np.arange(len(rows))
    numbers = _classes(rows)
    classes = (np.flatnonzero(numbers == one) for one in range(numbers.max() + 1))
    picks = [
        places[np.linspace(0, len(places) - 1, max(round(most * len(places) / len(rows)), 1)).astype(int)]
        for places in classes
    ]
    return np.sort(np.concatenate(picks))


def spread_over(rows: Rows, most: int) -> NDArray[np.intp]:
    """About `most` row indices to evaluate on. Groups or requests are taken whole, for ranking metrics."""
    return _whole(rows, rows.units if rows.groups is None else rows.groups, most)


def _whole(rows: Rows, marks: NDArray[np.int64] | None, most: int) -> NDArray[np.intp]:
    """Rows with equal marks are taken together. These are hashes, so this is a random draw."""
    if len(rows) > most and marks is not None:
        places = np.flatnonzero(marks % 2**32 < most / len(rows) * 2**32)
        enough = len(np.unique(marks[places])) >= _FEWEST_GROUPS and most / 2 < len(places) < 2 * most
        if enough and has_both_classes_in_each(rows.without_features()[places], 0 * places, 1):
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


def _swings(labels: NDArray[np.uint8]) -> bool:
    """Whether the click rate differs between stretches of these rows by more than chance."""
    rate, stretches = labels.mean(), np.array_split(labels, min(_STRETCHES, len(labels)))
    squares = sum(len(one) * (one.mean() - rate) ** 2 for one in stretches)
    return bool(squares > _CHI_SQUARE * rate * (1 - rate))


@dataclass(frozen=True)
class TrainingData:
    """There are no test rows here, so no learner can see them."""

    schema: Schema
    train: Rows
    valid: Rows
    negative_rate: float = 1.0  # the share of training negatives that the log and downsampling kept
    split_by: SplitBy = "row"  # by time, each part is in time order, and rows without a time come first
    cache: Path | None = None  # the folder for features that are derived from these rows and no others

    @property
    def cutoffs(self) -> NDArray[np.float64]:
        """Under a split by time, a training row's inputs may come from the rows before this time."""
        cutoffs = self.train.times if self.train.cutoffs is None else self.train.cutoffs
        assert cutoffs is not None
        return cutoffs[:]

    def sampled(self, rows: int | None) -> Self:
        if rows is None or rows >= len(self.train):
            return self
        picks = _whole(
            self.train, self.train.requests if self.split_by == "group" else self.train.units, rows
        )
        return replace(
            self,
            train=self.train.subset(picks),
            valid=self.valid.subset(spread_over(self.valid, MOST_VALIDATION_ROWS)),
            cache=self.cache and self.cache / f"sample-{rows}",
        )

    def valid_at_pooled_rate(self) -> Rows | None:
        """The validation rows, weighted to the click rate of all these rows, which is known more exactly.

        None if their own rate differs by more than chance, as after a drift, or the rate swings with time.
        """
        parts = at_true_rate(self.train, self.negative_rate), self.valid
        train, valid = (np.bincount(rows.clicks, rows.weights, 2) for rows in parts)  # [non-clicks, clicks]
        counts = np.concatenate([np.bincount(rows.clicks, minlength=2) for rows in parts])
        if not (train.all() and valid.all()):
            return None
        log_odds_ratio = np.log(valid[1] / valid[0] * train[0] / train[1])
        if abs(log_odds_ratio) > _BEYOND_CHANCE * np.sqrt((1 / counts).sum()):
            return None
        if self.split_by == "time" and _swings(self.train.clicks):
            return None
        factors = ((train + valid) / valid)[self.valid.clicks]
        weights = factors if self.valid.weights is None else factors * self.valid.weights
        return replace(self.valid, weights=weights.astype(np.float32))

    def for_label(self, label: int) -> Self:
        """As if this one of several labels were the only one. Rows for which it is not known are left out."""
        return replace(
            self,
            schema=self.schema.for_one_label(),
            train=self.train.for_label(label),
            valid=self.valid.for_label(label),
            cache=self.cache and self.cache / f"label-{label}-{len(self.train)}",
        )

    def fold_numbers(self, folds: int) -> NDArray[np.intp]:
        """Each training row's fold. Folds have equal click rates, or else whole units."""
        random = np.random.default_rng([folds, 2])
        if self.train.units is not None:
            units = np.unique(self.train.units, return_inverse=True)[1]
            return (random.permutation(units.max() + 1) % folds)[units]
        shuffled, numbers = random.permutation(len(self.train)), np.empty(len(self.train), np.intp)
        by_class = shuffled[np.argsort(_classes(self.train)[shuffled], kind="stable")]
        numbers[by_class] = np.arange(len(numbers)) % folds
        return numbers

    def fold(self, number: int, folds: int) -> Self:
        """With this fold of the training rows in place of the validation rows."""
        assert self.split_by != "time"
        is_held_out = self.fold_numbers(folds) == number
        return replace(
            self,
            train=self.train.subset(np.flatnonzero(~is_held_out)),
            valid=at_true_rate(self.train[is_held_out], self.negative_rate),
            cache=self.cache and self.cache / f"fold-{number}-of-{folds}",
        )
