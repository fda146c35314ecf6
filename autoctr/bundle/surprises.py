"""What scoring says of rows that are unlike the training rows, for a bundle and for an export alike."""

from collections.abc import Mapping

from autoctr.bundle.drift import FEWEST_ROWS, column_shifts
from autoctr.bundle.profile import ColumnProfile, Profiler, StreamSample
from autoctr.bundle.unseen import unseen_warnings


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
