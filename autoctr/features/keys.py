"""Finding the keys that are worth a place in a table, and finding their places."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.kernels.counting import fill_slots, find_places

Keys = NDArray[np.int64]
MOST_KEYS = 250_000  # per column or pair
_ROWS_OF_SINGLES = 500_000


def fewest_rows(rows: int) -> int:
    """What a key needs in a log of so many rows. The longer the log, the less its rare keys matter."""
    return max(int((rows / _ROWS_OF_SINGLES) ** 0.5), 1)


def recurring(keys: Keys, fewest: int) -> Keys:
    """The distinct keys that occur at least so often, rising."""
    if keys.max(initial=0) <= len(keys):
        return np.flatnonzero(np.bincount(keys) >= fewest)
    keys = np.sort(keys)
    firsts = keys[: max(len(keys) - fewest + 1, 0)]
    is_wanted = firsts == keys[fewest - 1 :]
    is_wanted[1:] &= firsts[1:] != firsts[:-1]
    return firsts[is_wanted]


def fewest_to_fit(rows: NDArray[Any], fewest: int) -> int:
    """Raised if over MOST_KEYS of the keys have so many `rows`."""
    if len(rows) <= MOST_KEYS:
        return fewest
    return max(fewest, int(np.partition(rows, -MOST_KEYS - 1)[-MOST_KEYS - 1]) + 1)


class KeyPlaces:
    def __init__(self, keys: Keys) -> None:
        """`keys` [U] are distinct."""
        self._keys = np.require(keys, np.int64, ["C", "W"])
        self._slots = np.full(2 << (3 * len(keys) // 2).bit_length(), len(keys), np.int32)
        fill_slots(self._keys, self._slots)

    def places(self, wanted: Keys) -> NDArray[np.int32]:
        """In the shape of `wanted`. Any other key has the place U."""
        places = np.empty(wanted.shape, np.int32)
        find_places(wanted.ravel(), self._keys, self._slots, places.ravel())
        return places
