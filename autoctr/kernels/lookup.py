"""Ids and scales of categories, and of numbers that lie among knots. `features.layout` defines them."""

import numpy as np

from autoctr.kernels.common import Array
from autoctr.kernels.compiling import serial_kernel


@serial_kernel
def look_up(
    categories: Array,
    limits: Array,
    values: Array,
    bins: tuple[Array, Array, Array],
    slots: int,
    ids: Array,
    scales: Array,
) -> None:
    """Fills the first C + M·slots columns of `ids` and `scales`.

    categories  [N,C], of which an id from its column's limit [C] on is unknown
    values      [N,M]
    bins        their sorted knots [M,K], filled up with infinity; the knots' count [M]; the largest value [M]
    slots       of a number: 1 for its bucket, or 2 for the knots on either side of it
    """
    first, (knots, counts, largest) = categories.shape[1], bins
    for row in range(len(ids)):
        for column in range(first):
            value = categories[row, column]
            ids[row, column], scales[row, column] = value if value < limits[column] else 0, 1
        for column in range(values.shape[1]):
            slot, number, last = np.uint64(first + column * slots), values[row, column], counts[column] - 1
            is_known, below = number == number, 0
            number = number if number < largest[column] else largest[column]
            for knot in range(knots.shape[1]):
                below += knots[column, knot] < number if slots == 1 else knots[column, knot] <= number
            if slots == 1:
                ids[row, slot], scales[row, slot] = is_known * (1 + below), 1
                continue
            lower = max(below - 1, 0)
            upper, following = min(lower + 1, last), slot + np.uint64(1)
            low, high = knots[column, np.uint64(lower)], knots[column, np.uint64(upper)]
            share = max(number - low, 0) / (high - low) if high > low else 0.0
            share = share if is_known else 0.5
            ids[row, slot], scales[row, slot] = is_known * (1 + lower), 1 - share
            ids[row, following], scales[row, following] = is_known * (1 + upper), share
