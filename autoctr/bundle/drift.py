"""Sentences on how new rows differ from those that a bundle was trained on.

The limits are wide on purpose. They are for a broken pipeline, and not for the ordinary change of a log.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from autoctr.bundle.profile import ColumnProfile, Magnitudes, Profiler
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.bundle.unseen import MOST_FIXED_VALUES
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.data.training import at_true_rate

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset

FEWEST_ROWS = 20
_SCALE_FACTOR = 5
_FEWEST_DISTINCT = 5  # flags, and the date or hour of a short log, have no scale
_MANY_DISTINCT = 32  # more than an hour or a day of the month has, which may well be 0 throughout
_MOST_REQUEST_ROWS = 2000
_RATE_FACTOR, _STANDARD_ERRORS = 1.5, 2.5
_LEAST_NEWEST_SHARE, _FALL_IN_ERRORS, _FALL_IN_SWINGS = 0.8, 3, 2.5
_STRETCHES = 8
_ROWS_PER_FIXED_VALUE = 20


def column_shifts(
    trained: Mapping[str, ColumnProfile], profiler: Profiler, sample: Rows, rows: int
) -> Iterator[str]:
    """The columns that have gone empty or changed their scale, from a `sample` of so many `rows`."""
    is_narrow = rows <= _MOST_REQUEST_ROWS and _are_few_requests(profiler, sample)
    for name, new in profiler(sample).items():
        old = trained[name]
        if _has_gone_empty(old, new, rows, len(sample)):
            if not (is_narrow and old.empty_share):
                yield (
                    f"'{name}' is empty in {new.empty_share:.0%} of the rows, against "
                    f"{old.empty_share:.0%} in training"
                )
        elif old.magnitudes and new.magnitudes:
            if _has_changed_scale(old.magnitudes, new.magnitudes, len(sample), is_narrow=is_narrow):
                yield (
                    f"'{name}' has changed its scale: its typical size is {new.magnitudes.median:.4g}, "
                    f"against {old.magnitudes.median:.4g} in training"
                )
        elif old.magnitudes and new.empty_share < 0.5 and not is_narrow:
            usual = old.magnitudes
            if usual.share > 0.5 and usual.distinct >= _MANY_DISTINCT and rows >= FEWEST_ROWS:
                yield f"'{name}' holds only zeros, and had other values in {usual.share:.0%} of training rows"


def _are_few_requests(profiler: Profiler, rows: Rows) -> bool:
    """Whether an id that varied in training stays the same for long runs, as a user does over candidates.

    Such rows are a handful of observations, however many they are.
    """
    runs = 1 + (rows.ids[1:] != rows.ids[:-1]).sum(0)
    for place in np.flatnonzero((runs < FEWEST_ROWS) & (rows.ids[0] != profiler.empty_ids)):
        field = profiler.schema.categorical[place]
        vocabulary = profiler.schema.vocabularies[field.vocabulary]
        is_varied = not vocabulary.frequencies or 2 * vocabulary.frequencies[0][0] < vocabulary.total_count
        if is_varied and field.name in profiler.id_columns:
            return True
    return False


def _has_gone_empty(old: ColumnProfile, new: ColumnProfile, rows: int, sampled: int) -> bool:
    was, now = 1 - old.empty_share, 1 - new.empty_share
    # Squared, because the few rows that fill a sparse column tend to come together, from a few users.
    is_enough = rows * was**2 >= FEWEST_ROWS and sampled * was >= FEWEST_ROWS
    return is_enough and (now <= was / 10 or was - now >= 0.5)


def _has_changed_scale(old: Magnitudes, new: Magnitudes, sampled: int, *, is_narrow: bool) -> bool:
    """The median has moved far, and the middle half has left that of training, or all of training's range."""
    if min(old.distinct, new.distinct) < _FEWEST_DISTINCT or round(new.share * sampled) < FEWEST_ROWS:
        return False
    low, high = old.quantiles[::4] if is_narrow else old.quantiles[1::2]
    has_grown = new.median >= _SCALE_FACTOR * old.median and new.quantiles[1] > high
    return has_grown or (new.median <= old.median / _SCALE_FACTOR and new.quantiles[3] < low)


def rate_shifts(trained: Mapping[str, ClickRate], found: Mapping[str, ClickRate]) -> Iterator[str]:
    """The labels whose rate has moved by over a factor of 1.5, with sampling error allowed for."""
    for label, new in found.items():
        old = trained[label]
        if not old.rate or (not new.rate and old.rate * new.rows < 1):
            continue
        # A rare later label can be absent by chance, so no click is judged as one would be.
        ratio, seen = (new.rate or 1 / new.rows) / old.rate, max(new.clicks, 1)
        clicks = min(seen, seen / ratio)  # as found, or as expected
        margin = _STANDARD_ERRORS * math.sqrt(1 / clicks + 1 / old.clicks)
        if abs(math.log(ratio)) > math.log(_RATE_FACTOR) + margin:
            yield f"the rate of '{label}' is {new.rate:.2%}, against {old.rate:.2%} in training"


def missing_clicks(dataset: Dataset, *, with_test_rows: bool) -> Iterator[str]:
    """The labels that are clearly far rarer in the newest rows that a model learns from than before them."""
    if dataset.training.split_by != "time":
        return
    labels, valid = dataset.encoder.plan.label_columns, dataset.valid.without_features()
    train = at_true_rate(dataset.train.without_features(), dataset.encoder.negative_rate)
    trained, size = click_rates(train, labels), len(train) // _STRETCHES
    # The last stretches are left out, since the gap may reach into them.
    stretches = [click_rates(train[n * size : (n + 1) * size], labels) for n in range(_STRETCHES - 2)]
    # Each part, with the rows that give the evidence. A gap that has begun lasts to the end of the log.
    parts = [("validation", valid, valid)]
    if dataset.test is not None:
        test = dataset.test.without_features()
        parts += [("validation", valid, Rows.joined([valid, test])), *[("test", test, test)] * with_test_rows]
    for label, old in trained.items():
        swing = _swing(old, [one[label].rate for one in stretches if label in one])
        for name, *rows in parts:
            new, evidence = (click_rates(one, labels).get(label, old) for one in rows)
            if max(new.rate, evidence.rate) < _LEAST_NEWEST_SHARE * old.rate and _has_fallen(
                old, evidence, swing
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
