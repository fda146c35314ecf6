"""Numbers that rise with time, such as ids that are handed out in order.

Served rows lie beyond all that training saw. What carries over is how far a number is ahead of the largest
that the model knew: for an item that it never saw, that is the only sign of its age.
"""

import numpy as np

from autoctr.data.timeline import Floats

SAMPLE_ROWS = 100_000
_LAST_SHARE = 0.2
_LEAST_SHARE, _FEWEST_VALUES = 0.05, 5  # of the last rows, which must be beyond all earlier ones


def largest_so_far(values: Floats) -> Floats:
    """[N+1]: the largest of the first n values, or -inf. A placeholder such as 999999999 does not count."""
    finite = values[np.isfinite(values)]
    middle, high = np.quantile(finite, [0.5, 0.99], method="nearest") if len(finite) else (0, 0)
    return np.maximum.accumulate(np.r_[-np.inf, np.where(values <= 2 * high - middle, values, -np.inf)])


def rises(values: Floats) -> bool:
    """`values` are in time order."""
    cut = int(len(values) * (1 - _LAST_SHARE))
    largest, late = largest_so_far(values)[cut], values[cut:]
    beyond = late[late > largest]
    is_common = len(beyond) > _LEAST_SHARE * len(late) and len(np.unique(beyond)) >= _FEWEST_VALUES
    return bool(is_common and np.isfinite(largest))
