"""What scoring says of rows that are unlike the training rows, for a bundle and for an export alike.

The limits are wide on purpose. They are for a broken pipeline, and not for the ordinary change of a log.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from autoctr.bundle.profile import ColumnProfile, Magnitudes, Profiler, StreamSample
from autoctr.bundle.unseen import unseen_warnings
from autoctr.data.schema import Rows

FEWEST_ROWS = 20
_SCALE_FACTOR = 5
_FEWEST_DISTINCT = 5  # flags, and the date or hour of a short log, have no scale
_MANY_DISTINCT = 32  # more than an hour or a day of the month has, which may well be 0 throughout
_MOST_REQUEST_ROWS = 2000


def surprises(
    profiler: Profiler,
    trained: Mapping[str, ColumnProfile] | None,
    unseen: Mapping[str, float],
    rows: int,
    seen: StreamSample,
) -> list[str]:
    """Warnings of unseen values and of drift. `unseen` has each field's share of values without an id."""
    found = unseen_warnings(unseen, rows, profiler.encoder.plan)
    if trained and seen.count >= FEWEST_ROWS:
        shifts = column_shifts(trained, profiler, seen.rows, seen.count)
        found += [f"{shift}. The scores may be wrong, so check where it comes from." for shift in shifts]
    return found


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
