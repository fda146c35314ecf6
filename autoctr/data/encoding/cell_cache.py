"""What `BatchEncoder` made of the cells of earlier requests.

Reusing that is sound because a field depends on the encoder and on the cells of its own columns alone.
"""

from collections.abc import Sequence, Set
from copy import copy
from pickle import PicklingError, dumps
from types import NoneType
from typing import Any

import numpy as np

from autoctr.data.encoding.field_groups import (
    FieldGroup,
    FlatLayout,
    field_groups,
    own_columns,
    recency_group,
)
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.offsets import RANGES
from autoctr.data.readers.cell_lists import ColumnPicker, TypedCell

_MOST_ENTRIES = 40_000  # of one group. Growing or freeing a larger dict would hold up a request
_MOST_BYTES = 32 << 20
# Equal values of these types are equal cells. That fails for others: True == 1.
_OWN_KEYS = frozenset({str, int, NoneType, np.str_, np.int32, np.int64, TypedCell})


def cache_keys(columns: Sequence[list[Any]]) -> list[Any]:
    """For each row, something hashable that is equal only for equal cells. The pickles are never loaded."""
    keys = [
        cells
        if _OWN_KEYS.issuperset(map(type, cells))
        else [cell if type(cell) in _OWN_KEYS else _pickled(cell) for cell in cells]
        for cells in columns
    ]
    return list(zip(*keys, strict=True)) if keys[1:] else keys[0]


def _pickled(cell: Any) -> object:
    try:
        return dumps(cell)
    except (PicklingError, TypeError, AttributeError, RecursionError):
        return object()


class GroupCache:
    """One field group's encodings, as bytes. An entry never changes, so threads need no lock."""

    def __init__(self, group: FieldGroup, layout: FlatLayout) -> None:
        self.width = np.arange(len(layout.owners))[group.slots].size
        self.group, schema = group, group.plan.fields
        fields = [*schema.categorical, *schema.numeric, *schema.sequences, *schema.vectors]
        is_plain = (
            len(group.needed) == 1 and not group.plan.times and "flag" not in group.plan.rewrites.values()
        )
        self.is_one_number = is_plain and len(fields) == 1 and bool(schema.numeric)
        self.is_both_ways = is_plain and len(fields) == 2 and bool(group.plan.read_both_ways)
        # Set if the group is no more than a column's id, or its id and its number.
        plain = [field.vocabulary for field in schema.categorical if not field.is_cross]
        self.vocabulary = plain[0] if is_plain and plain and (len(fields) == 1 or self.is_both_ways) else None
        self._range = RANGES[schema.offset[1]] if schema.offset else None
        self.clear()

    def allows(self, numbers: list[Any]) -> bool:
        """Only an offset can be refused."""
        if self._range is None:
            return True
        lowest, highest = self._range
        return None not in numbers and all(lowest <= one <= highest for one in numbers)

    def clear(self) -> None:
        self.known: dict[Any, bytes] = {}
        self._bytes = 0

    def add(self, entries: dict[Any, bytes], size: int) -> None:
        """A full cache starts afresh, which costs a hit nothing and soon has the common cells again."""
        if len(self.known) + len(entries) > _MOST_ENTRIES or self._bytes + size > _MOST_BYTES:
            self.clear()
        self._bytes += size
        self.known.update(entries)


class CellCache:
    def __init__(self, plan: EncodingPlan) -> None:
        joined = [name for name in plan.columns if name in plan.joined_columns]
        self.picker = ColumnPicker(own_columns(plan, plan.feature_columns), plan.reader_hints, joined)
        self.layout = FlatLayout(plan.fields)
        self.groups = [GroupCache(group, self.layout) for group in field_groups(plan, self.layout)]
        self.recency = recency_group(plan)  # never cached, since events may be added

    def clear(self) -> None:
        for group in self.groups:
            group.clear()

    def forgetting(self, columns: Set[str]) -> "CellCache":
        """A copy without the encodings that depend on these columns. It shares all the others."""
        cache = copy(self)
        cache.groups = [
            one if columns.isdisjoint(one.group.needed) else GroupCache(one.group, self.layout)
            for one in self.groups
        ]
        return cache
