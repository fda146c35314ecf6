"""Rows with only some of their fields, and back."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from autoctr.data.schema import PADDING, UNKNOWN, Rows, Schema

_BLANKS = {
    "ids": np.int32(UNKNOWN),
    "values": np.float64(np.nan),
    "sequences": np.int32(PADDING),
    "vectors": np.float32(np.nan),
    "entry_weights": np.float32(0),
}
_OPTIONAL = ("vectors", "entry_weights", "unseen")  # None in rows that have no such columns


class FieldSelection:
    """`schema` has the fields of `whole` that have these names."""

    def __init__(self, whole: Schema, names: Collection[str]) -> None:
        self.names, self._owners = frozenset(names), whole.owners
        schema = whole.only(self.names)
        used = {one.vocabulary for one in schema.categorical} | {one.vocabulary for one in schema.sequences}
        vocabularies = {name: one for name, one in whole.vocabularies.items() if name in used}
        self.schema = schema.model_copy(update={"vocabularies": vocabularies})
        # For each array of `Rows`, the columns that stay.
        self.places = {
            array: np.flatnonzero([bool(kept) and name in self.names for name in self._owners[array]])
            for array, kept in self.schema.owners.items()
        }

    def narrowed(self, rows: Rows) -> Rows:
        arrays: dict[str, Any] = {}
        for name, places in (self.places | {"unseen": self.places["ids"]}).items():
            is_absent = getattr(rows, name) is None or (name in _OPTIONAL and not len(places))
            arrays[name] = None if is_absent else getattr(rows, name).take(places, 1)
        return replace(rows, **arrays)

    def widened(self, rows: Rows) -> Rows:
        """The other fields are empty."""
        arrays: dict[str, Any] = {}
        for name, places in self.places.items():
            if width := len(self._owners[name]):
                arrays[name] = np.full((len(rows), width), _BLANKS[name])
                if len(places):
                    arrays[name][:, places] = getattr(rows, name)
        if "entry_weights" in arrays and rows.entry_weights is None:
            arrays["entry_weights"][:] = arrays["sequences"] != PADDING
        return replace(rows, **arrays)
