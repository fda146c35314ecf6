"""Sentences on how new rows differ from those that a bundle was trained on.

The limits are wide on purpose. They are for a broken pipeline, and not for the ordinary change of a log.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from autoctr.bundle.profile import Profiler
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.bundle.rhythm import Rhythm, rhythms_with
from autoctr.bundle.unseen import MOST_FIXED_VALUES
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.data.training import at_true_rate

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset

_RATE_FACTOR, _STANDARD_ERRORS = 1.5, 2.5
_LEAST_NEWEST_SHARE, _FALL_IN_ERRORS, _FALL_IN_SWINGS = 0.8, 3, 2.5
_STRETCHES = 8
_ROWS_PER_FIXED_VALUE = 20


def rate_shifts(
    trained: Mapping[str, ClickRate], found: Mapping[str, ClickRate], usual: Mapping[str, float] | None = None
) -> Iterator[str]:
    """The labels whose rate has moved by over a factor of 1.5, with sampling error allowed for.

    `usual` has the factor by which the time of day may explain each move.
    """
    for label, new in found.items():
        if not (old := trained.get(label)) or not old.rate or (not new.rate and old.rate * new.rows < 1):
            continue
        # A rare later label can be absent by chance, so no click is judged as one would be.
        ratio, seen = (new.rate or 1 / new.rows) / old.rate, max(new.clicks, 1)
        clicks = min(seen, seen / ratio)  # as found, or as expected
        margin = _STANDARD_ERRORS * math.sqrt(1 / clicks + 1 / old.clicks)
        move = min(abs(math.log(ratio / factor)) for factor in (1, (usual or {}).get(label, 1)))
        if move > math.log(_RATE_FACTOR) + margin:
            yield f"the rate of '{label}' is {new.rate:.2%}, against {old.rate:.2%} in training"


def missing_clicks(
    dataset: Dataset, earlier: Mapping[str, Rhythm] | None = None, *, with_test_rows: bool
) -> Iterator[str]:
    """The labels that are clearly far rarer in the newest rows that a model learns from than before them.

    `earlier` has the rhythms of the bundle that is updated.
    """
    if dataset.training.split_by != "time":
        return
    labels, valid = dataset.encoder.plan.label_columns, dataset.valid.without_features()
    train = at_true_rate(dataset.train.without_features(), dataset.encoder.negative_rate)
    trained, size = click_rates(train, labels), len(train) // _STRETCHES
    # The last stretches are left out, since the gap may reach into them.
    stretches = [click_rates(train[n * size : (n + 1) * size], labels) for n in range(_STRETCHES - 2)]
    rhythms = rhythms_with(earlier or {}, labels, [train[: (_STRETCHES - 2) * size]])
    # Each part, with the rows that give the evidence. A gap that has begun lasts to the end of the log.
    parts = [("validation", valid, valid)]
    if dataset.test is not None:
        test = dataset.test.without_features()
        parts += [("validation", valid, Rows.joined([valid, test])), *[("test", test, test)] * with_test_rows]
    for label, old in trained.items():
        swing = _swing(old, [one[label].rate for one in stretches if label in one])
        rhythm = rhythms.get(label, Rhythm())
        in_training = rhythm.factor(train)
        for name, *rows in parts:
            factor = min(rhythm.factor(rows[1]) / in_training, 1)
            usual = old.model_copy(update={"rate": old.rate * factor})
            new, evidence = (click_rates(one, labels).get(label, old) for one in rows)
            if max(new.rate, evidence.rate) < _LEAST_NEWEST_SHARE * usual.rate and _has_fallen(
                usual, evidence, swing
            ):
                yield (
                    f"the rate of '{label}' is {new.rate:.2%} in the {name} rows, against {old.rate:.2%} in "
                    "the training rows"
                )
                break


def _swing(whole: ClickRate, rates: list[float]) -> float:
    """By what share the rate varies between stretches of the log, if that is clearly more than chance."""
    if len(rates) < 2 or not whole.clicks:
        return 0
    swing = float(np.std(rates, ddof=1)) / whole.rate
    return swing if swing > 2 * math.sqrt((1 - whole.rate) * _STRETCHES / whole.clicks) else 0


def _has_fallen(old: ClickRate, new: ClickRate, swing: float) -> bool:
    expected = new.clicks * old.rate / new.rate if new.rate else old.rate * new.rows
    error = math.sqrt((1 - old.rate) * (1 / expected + 1 / old.clicks))
    return 1 - new.rate / old.rate > max(_FALL_IN_ERRORS * error, _FALL_IN_SWINGS * swing)


def replaced_values(trained: Schema, profiler: Profiler, rows: Rows, with_old_ids: Rows) -> Iterator[str]:
    """The columns of a few fixed values, such as devices, that now have about as many others instead.

    Columns of many values are left out, since a day may rightly bring only new sessions or articles.
    """
    for place, field in enumerate(trained.categorical):
        vocabulary = trained.vocabularies[field.vocabulary]
        values = vocabulary.size - 1
        is_fixed = (
            1 < values <= MOST_FIXED_VALUES and vocabulary.total_count >= _ROWS_PER_FIXED_VALUE * values
        )
        if is_fixed and field.name in profiler.id_columns and np.all(with_old_ids.ids[:, place] == UNKNOWN):
            found = np.setdiff1d(rows.ids[:, place], [UNKNOWN])
            if len(found) >= max(2, values / 2):
                yield f"'{field.name}' has none of the {values} values that it had in training"
