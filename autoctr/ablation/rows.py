"""Which rows train, which tune and stop, and which compare. No row has two of these jobs in one run."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autoctr.data.dataset import Dataset
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.data.training import (
    MOST_VALIDATION_ROWS,
    TrainingData,
    at_true_rate,
    has_both_classes_in_each,
    spread_over,
)
from autoctr.errors import AutoCTRError

Part = Literal["train", "valid", "test"]  # that the compared rows are taken from
FOLDS = 5


def part_to_compare_on(asked: Part | None, reference: Dataset, others: Sequence[Dataset]) -> Part:
    """Training rows by default: no search has chosen on them, and they leave the test rows unspent."""
    if asked == "test":
        if reference.test is None:
            raise AutoCTRError("--on test needs test rows, and this split has none. Give --test.")
        return asked
    if asked != "valid":
        if not (obstacle := _why_not_training_rows(reference, others)):
            return "train"
        if asked:
            raise AutoCTRError(f"--on train: {obstacle}. Use valid.")
    if not has_both_classes_in_each(reference.valid, _halves(reference), 2):
        raise AutoCTRError("The log has too few clicks or non-clicks to tune on some and compare on others.")
    return "valid"


def _why_not_training_rows(reference: Dataset, others: Sequence[Dataset]) -> str | None:
    if not all(np.array_equal(one.train.clicks, reference.train.clicks) for one in others):
        return "a switch changes the training rows"
    if reference.training.split_by != "time":
        return next(filter(None, (one.why_no_folds(FOLDS) for one in (reference, *others))), None)
    has_both = has_both_classes_in_each(reference.train, _is_held_out(reference, 0).astype(np.intp), 2)
    return None if has_both else "the newest training rows, or the others, lack clicks or non-clicks"


def fold_of(seed: int, on: Part, reference: Dataset) -> int:
    """Seeds take turns with the folds, so that more seeds also bring more rows."""
    return seed % FOLDS if on == "train" and reference.training.split_by != "time" else 0


def divided(dataset: Dataset, reference: Dataset, on: Part, fold: int) -> tuple[TrainingData, Rows]:
    """What a learner gets, and the rows to compare on. `reference` decides, so all datasets part alike."""
    data = dataset.training
    if on == "test":
        assert dataset.test is not None
        return data, dataset.test
    is_compared = _is_held_out(reference, fold) if on == "train" else _halves(reference) == 1
    cache = data.cache and data.cache / f"fold-{on}-{sha256(np.packbits(is_compared).data).hexdigest()[:12]}"
    source, deciding = (data.train, reference.train) if on == "train" else (data.valid, reference.valid)
    places, kept = np.flatnonzero(is_compared), source.subset(np.flatnonzero(~is_compared))
    places = places[spread_over(deciding.without_features()[places], MOST_VALIDATION_ROWS)]
    # Which rows count as copies depends on the columns, and paired scores need the same sampling units.
    rows = replace(source[places], units=None if deciding.units is None else deciding.units[places])
    if on == "valid":
        return replace(data, valid=kept, cache=cache), rows
    if rows.unseen is not None:  # ids that were new at the time, as a served model would see them
        rows = replace(rows, ids=np.where(rows.unseen, UNKNOWN, rows.ids), unseen=None, cutoffs=None)
    return replace(data, train=kept, cache=cache), at_true_rate(rows, data.negative_rate)


def _is_held_out(reference: Dataset, fold: int) -> NDArray[np.bool_]:
    data = reference.training
    if data.split_by != "time":
        return data.fold_numbers(FOLDS) == fold
    is_newest, units = np.arange(len(data.train)) >= len(data.train) * (1 - 1 / FOLDS), data.train.units
    return is_newest if units is None else np.isin(units, units[is_newest])


def _halves(reference: Dataset) -> NDArray[np.intp]:
    return replace(reference.training, train=reference.valid).fold_numbers(2)
