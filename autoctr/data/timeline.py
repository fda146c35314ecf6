"""What was known of a value at some time.

Frozen and live inputs differ only in their cutoffs: a row's time minus the model's age, or minus the delay of
events. It is plain NumPy, since scorers have no compiler.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

NEVER = -1e300  # the time of a row that has none. It is finite, so that differences are numbers
_PLACE_BITS = 32
_PLACE_MASK = (1 << _PLACE_BITS) - 1


def known_times(times: Floats) -> Floats:
    return np.where(np.isfinite(times), times, NEVER)


def usual_period(times: Floats) -> tuple[float, float]:
    """The first and last of these `known_times`, but for a few stray dates that lie far from the others."""
    times = times[times > NEVER] if times.max() > NEVER else times
    early, late = np.quantile(times, [0.01, 0.99], method="nearest")
    margin = (late - early) / 10
    usual = times[(times >= early - margin) & (times <= late + margin)]
    return float(usual.min()), float(usual.max())


def are_young(times: Floats, delay: float) -> NDArray[np.bool_]:
    """The rows whose labels may still change, in a log that was written at the time of its newest row."""
    times = known_times(times)
    return (times > usual_period(times)[1] - delay) & (times > NEVER)


def numbered(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], Places]:
    """The distinct keys, rising, and each key's place among them. Small keys need no sorting."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]


class Span(NamedTuple):
    """For each query, the events of its value before its cutoff, as places in a `Timeline`."""

    begin: Places
    end: Places


class Timeline:
    """Events in order of value and then of time, so that each value's past is one run of them."""

    def __init__(self, codes: NDArray[Any], size: int) -> None:
        """`codes` [N] are the values of events that are in time order, from 0 to below `size`."""
        # Sorting each code joined to its event's number is several times as fast as a stable argsort.
        self._keys = np.sort(codes.astype(np.int64) << _PLACE_BITS | np.arange(len(codes)))
        self._order = self._keys & _PLACE_MASK
        self._starts = np.r_[0, np.cumsum(np.bincount(codes, minlength=size))]

    def before(self, codes: NDArray[Any], counts: Places) -> Span:
        """Each code's events among the first `counts` in time. The code `size` has none. Shapes broadcast."""
        wanted = codes.astype(np.int64) << _PLACE_BITS | counts
        order = np.argsort(wanted, axis=None)  # a binary search is far quicker for sorted queries
        end = np.empty(wanted.size, np.intp)
        end[order] = np.searchsorted(self._keys, wanted.ravel()[order])
        return Span(self._starts[codes], end.reshape(wanted.shape))

    def whole(self) -> Span:
        """All events of each code."""
        return Span(self._starts[:-1], self._starts[1:])

    def arranged(self, amounts: NDArray[Any]) -> NDArray[Any]:
        """[N] in time order, put into this timeline's order."""
        return amounts[self._order]

    def running(self, amounts: Floats) -> Floats:
        """[N+1]: the sum over a span is the difference between its end and its begin."""
        return np.r_[0, np.cumsum(self.arranged(amounts))]

    def decayed(self, times: Floats, amounts: Sequence[Floats], half_life: float) -> Floats:
        """[A,N]: each value's sums just after each event. `times` and `amounts` are `arranged`."""
        kept = np.exp2(np.minimum(-np.diff(times, prepend=NEVER), 0) / half_life)
        kept[self._starts[self._starts < len(kept)]] = 0
        return _recurrence(kept, np.array(amounts))


def first_and_last(times: Floats, span: Span) -> tuple[Floats, Floats]:
    """The times of each span's ends, from `arranged` times. An empty span has infinity and its negative."""
    is_filled = span.end > span.begin
    first, last = times.take(span.begin, mode="clip"), times.take(span.end - 1, mode="clip")
    return np.where(is_filled, first, np.inf), np.where(is_filled, last, -np.inf)


def _recurrence(kept: Floats, sums: Floats) -> Floats:
    """sums[:,i] += kept[i] * sums[:,i-1] for rising i, in place. Merging pairs halves the problem."""
    if len(kept) > 1:
        odd, even = sums[:, 1::2], sums[:, 2::2]
        odd += kept[1::2] * sums[:, :-1:2]
        _recurrence(kept[1::2] * kept[:-1:2], odd)
        even += kept[2::2] * odd[:, : even.shape[1]]
    return sums
