"""Telling whole numbers that measure something from whole numbers that name something.

A quantity's values grow steadily rarer away from the commonest one. Codes are common or rare regardless
of their neighbours. Frequencies cannot tell counts from ids that were numbered by falling frequency, nor
evenly spread amounts from numbered ids. In such doubtful cases the model gets the column both ways.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_DENSE_RANGE = 150
_FEW_VALUES = 12
_FREQUENT = 6


class IntegerGuess(NamedTuple):
    is_quantity: bool
    reason: str
    is_doubtful: bool = False  # the other reading is plausible too


def _ranks(values: NDArray[np.int64]) -> NDArray[np.float64]:
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[inverse]


def _has_long_tail(steps: NDArray[np.int64], counts: NDArray[np.int64]) -> bool:
    if len(steps) < _FEW_VALUES or counts.min() == counts.max():
        return False
    median = steps[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    thins_out = np.corrcoef(np.arange(len(steps)), _ranks(counts))[0, 1] < -0.4
    return bool(thins_out and median < 0.05 * steps[-1] and np.median(steps) < 0.3 * steps[-1])


def guess_integer_kind(values: NDArray[np.int64], counts: NDArray[np.int64]) -> IntegerGuess:
    """`values` are distinct and ascending."""
    if len(values) <= 2:
        return IntegerGuess(False, "only two values")
    starts_like_ranks = bool(0 <= values[0] <= 2 and counts.argmax() <= 2)
    steps = values - values[0]
    steps //= np.gcd.reduce(steps)
    if len(steps) >= _DENSE_RANGE and len(steps) >= 0.9 * (steps[-1] + 1):
        return IntegerGuess(False, "whole numbers that fill their range, as numbered ids do", True)
    if len(values) > max(_FEW_VALUES, counts.sum() / 2) and steps[-1] > 1.5 * len(steps):
        return IntegerGuess(True, "whole numbers that seldom repeat")
    if _has_long_tail(steps, counts):
        return IntegerGuess(True, "whole numbers, mostly small, with a long tail", starts_like_ranks)

    adjacent = np.diff(steps) == 1
    below, above = np.append(0, counts[:-1] * adjacent), np.append(counts[1:] * adjacent, 0)
    peak = int(counts.argmax())
    inner = np.where(np.arange(len(counts)) < peak, above, below)  # the neighbour on the peak's side
    # Larger than the neighbour by more than chance explains.
    stands_out = counts > 1.5 * inner + np.sqrt(6.0 * counts)
    stands_out[peak] = below[peak] == above[peak] == 0
    ends_abruptly = len(values) <= _FEW_VALUES and (counts[:-1][~adjacent] >= 20).any()
    if ends_abruptly or stands_out.sum() > 0.15 * len(counts[counts >= _FREQUENT]):
        return IntegerGuess(False, "whole numbers whose frequencies jump about, as those of codes do")
    if counts[-max(1, len(counts) // 10) :].mean() * 4 > counts[peak] or counts[peak] < _FREQUENT:
        return IntegerGuess(
            False, "whole numbers that are all about as common, as codes are", len(values) > _FEW_VALUES
        )
    return IntegerGuess(True, "whole numbers that grow steadily rarer, as amounts do", starts_like_ranks)


def are_ranks(values: NDArray[np.int64]) -> bool:
    """Whether a doubtful quantity looks like ids by frequency. Counts start at 0 or have gaps."""
    is_long_or_from_one = len(values) > 2 * _FEW_VALUES or values[0] > 0
    return bool(is_long_or_from_one) and len(values) >= 0.9 * (values[-1] - values[0] + 1)
