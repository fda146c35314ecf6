"""Finding a stored key that another format spells differently: a flag, a UUID, a time, a number or bytes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.encoding.index import KeyIndex
from autoctr.data.parsing.cells import Cells, matches, may_contain, texts
from autoctr.data.parsing.flags import flag_digit, flag_places
from autoctr.data.parsing.spelling import common_spelling, have_one_spelling

_MOST_FLAG_KEYS = 4  # on, off, empty and a word such as "unknown"
_FRACTION = r"^-?\d+\.\d+$"


def _as_text(digits: str) -> str:
    """Decode hexadecimal digits that hide control characters, which a vocabulary may hold as text."""
    try:
        word = bytes.fromhex(digits).decode()
    except ValueError:
        return digits
    return digits if word.isprintable() else word


class StoredKeys:
    def __init__(self, index: KeyIndex, are_numbers: bool) -> None:
        self._index, self._values, self._were_typed = index, index.values, are_numbers

    @cached_property
    def _are_numbers(self) -> bool:
        """Text keys count as numbers only if padded to one scale, since 2.1 and 2.10 may be versions."""
        if self._were_typed or not may_contain(self._values, b"."):
            return self._were_typed
        fractions = self._values.filter(matches(self._values, _FRACTION))
        scales = pc.subtract(pc.binary_length(fractions), pc.find_substring(fractions, "."))
        return len(scales.unique()) == 1 and bool(matches(fractions, "0$").any())

    @cached_property
    def _common(self) -> KeyIndex:
        common = common_spelling(self._values, self._are_numbers)
        return self._index if common is self._values or common.equals(self._values) else KeyIndex(common)

    @cached_property
    def _flags(self) -> dict[str, int]:
        return flag_places(self._values.to_pylist()) if len(self._values) <= _MOST_FLAG_KEYS else {}

    def build_indexes(self) -> None:
        self._index.build()
        self._common.build()

    def lacks(self, unseen: Sequence[str]) -> bool:
        """A quick test that keys which are not stored as they are spelt are not stored in any other way."""
        if not have_one_spelling(unseen) or (self._flags and any(map(flag_digit, unseen))):
            return False
        return self._common is self._index or max(self._common.find(unseen)) < 0

    def _other_positions(self, keys: pa.Array) -> NDArray[np.int32]:
        common = common_spelling(keys, self._are_numbers)
        if common is keys and self._common is self._index:
            return np.full(len(keys), -1, np.int32)
        distinct = Cells.of(common)
        return self._common.positions(distinct.values)[distinct.codes]

    def positions(self, keys: pa.Array, *, are_bytes: bool = False) -> NDArray[np.int32]:
        """Where each of the distinct `keys` is stored, in its own spelling or else in another, or -1."""
        positions = self._index.positions(keys)
        if (unseen := positions < 0).any():
            positions[unseen] = self._other_positions(keys.filter(unseen))
        if self._flags and (unseen := positions < 0).any():
            digits = map(flag_digit, keys.filter(unseen).to_pylist())
            positions[unseen] = [self._flags.get(digit or "", -1) for digit in digits]
        for respell in (lambda key: key.encode().hex(), _as_text) if are_bytes else ():
            if (unseen := positions < 0).any():
                others = Cells.of(texts(list(map(respell, keys.filter(unseen).to_pylist())))).keys
                positions[unseen] = self.positions(others.values)[others.codes]
        return positions

    def respelled(self, keys: pa.Array, *, are_bytes: bool = False) -> pa.Array:
        positions = self.positions(keys, are_bytes=are_bytes)
        return pc.coalesce(self._values.take(pa.array(positions, mask=positions < 0)), keys)
