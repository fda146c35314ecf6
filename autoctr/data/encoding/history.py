"""Histories built from the log itself.

Only training rows become events. Validation, test and predicted rows all look into the same fixed
events, so no held-out label reaches a feature and a row's score does not depend on its neighbours.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.data.encoding.index import KeyIndex
from autoctr.data.parsing.cells import Cells, Floats, Integers, is_empty
from autoctr.data.schema import PADDING


class UserEvents:
    def __init__(self, users: Cells, times: Floats, items: Integers) -> None:
        known = ~is_empty(users.values)[users.codes] & ~np.isnan(times)
        users, times, items = users[known].compacted(), times[known], items[known]
        order = np.lexsort([items, times, users.codes])
        self._users, self._items = users[order], items[order].astype(np.int32)
        self._moments, ranks = np.unique(times[order], return_inverse=True)
        self._keys = self._key(self._users.codes, ranks)  # ascending
        self.index = KeyIndex(self._users.values)

    @property
    def users(self) -> pa.Array:
        return self._users.values

    def _key(self, users: Integers, time_ranks: Integers | int) -> NDArray[np.int64]:
        return users.astype(np.int64) * (len(self._moments) + 1) + time_ranks

    def before(self, users: Cells, times: Floats, length: int) -> NDArray[np.int32]:
        """[rows, length]: the item ids of each user's last events strictly before each time, oldest first."""
        if len(self._keys) == 0:
            return np.full((len(users), length), PADDING, np.int32)
        own = self.index.positions(users.values)[users.codes]
        earlier_moments = np.where(np.isnan(times), 0, np.searchsorted(self._moments, times))
        end = np.searchsorted(self._keys, self._key(own, earlier_moments))
        start = np.maximum(np.searchsorted(self._keys, self._key(own, 0)), end - length)
        slots = start[:, None] + np.arange(length)
        return np.where(slots < end[:, None], self._items.take(slots, mode="clip"), np.int32(PADDING))

    @property
    def _times(self) -> Floats:
        return self._moments[self._keys % (len(self._moments) + 1)]

    def of_busiest_user(self) -> tuple[str, Floats] | None:
        """The user with the most events, and their times."""
        if len(self._keys) == 0:
            return None
        user = int(self._users.counts.argmax())
        return self.users[user].as_py(), self._times[self._users.codes == user]

    def after(self, earlier: UserEvents, length: int, new_ids: Integers) -> UserEvents:
        """Put each user's last `length` events from `earlier` before these, renumbered by `new_ids`."""
        codes = earlier._users.codes
        kept = np.searchsorted(codes, codes, side="right") - np.arange(len(codes)) <= length
        return UserEvents(
            Cells.of(pa.concat_arrays([earlier._users[kept].to_arrow(), self._users.to_arrow()])),
            np.r_[earlier._times[kept], self._times],
            np.r_[new_ids[earlier._items[kept]], self._items],
        )

    def save(self, path: Path) -> None:
        table = pa.table({"user": self._users.to_arrow(), "time": self._times, "item": self._items})
        pq.write_table(table, path, compression="zstd")

    @classmethod
    def load(cls, path: Path) -> UserEvents:
        table = pq.ParquetFile(path).read()
        users = Cells.of(table["user"].combine_chunks())
        return cls(users, table["time"].to_numpy(), table["item"].to_numpy())
