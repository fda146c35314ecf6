"""A short way to encode a few rows in memory, where Arrow's cost for each column outweighs the model.

It takes only cells whose reading is obvious, and leaves everything else, errors included, to `Stream`.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from autoctr.data.plan import Plan
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.data.sources.part import LONGEST_CELL, MOST_COLUMNS
from autoctr.data.values.cells import JOINER, SPELLINGS
from autoctr.data.vocabulary import Hashed, Table

MOST_ROWS = 64
_LARGEST_PLAIN = 1e9  # Arrow spells larger floats with an exponent
_MAY_BE_RESPELT = re.compile(r"-?\d+(\.|[eE][+-])")
_ARROW_TYPES = {pa.null(), pa.bool_(), pa.float64(), pa.string(), pa.large_string(), pa.string_view()} | {
    pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class _NotPlainError(Exception):
    pass


class FewRows:
    def __init__(self, plan: Plan, vocabularies: Mapping[str, Table | Hashed]) -> None:
        self._vocabularies, self._columns = vocabularies, plan.feature_columns
        self._is_possible = not (plan.times or plan.fields.sequences)
        self._numbers = [field.name for field in plan.fields.numeric]
        self._categories = [
            (field.vocabulary, [one.column for one in plan.inputs[field.name]])
            for field in plan.fields.categorical
        ]
        self._ids: dict[str, dict[str, int]] = {}

    def encode(self, table: object) -> Rows | None:
        if not self._is_possible:
            return None
        try:
            rows = self._records(table)
            values = [[_number(row[name]) for name in self._numbers] for row in rows]
            ids = [
                [
                    self._id(words, JOINER.join([_key(row[one]) for one in names]))
                    for words, names in self._categories
                ]
                for row in rows
            ]
        except _NotPlainError:
            return None
        return Rows(np.array(ids, np.int32), np.array(values, np.float64), np.empty((len(rows), 0), np.int32))

    def _records(self, table: Any) -> list[dict[str, Any]]:
        if not (hasattr(table, "columns") and 0 < len(table) <= MOST_ROWS):
            raise _NotPlainError
        # As text, which is how a Stream reads it, a float32 is not the number that it widens to.
        if hasattr(table, "iloc"):
            names, is_plain = table.columns.tolist(), all(map(_is_plain_dtype, set(table.dtypes.tolist())))
            rows = table.to_numpy(object).tolist()
        elif hasattr(table, "__arrow_c_stream__"):
            table = table if isinstance(table, pa.Table) else pa.table(table)
            names, is_plain = table.column_names, _ARROW_TYPES.issuperset(table.schema.types)
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        else:
            raise _NotPlainError
        distinct = {name.strip() for name in names if type(name) is str}
        if not (
            is_plain and len(distinct) == len(names) <= MOST_COLUMNS and set(names).issuperset(self._columns)
        ):
            raise _NotPlainError
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _id(self, name: str, key: str) -> int:
        vocabulary = self._vocabularies[name]
        if isinstance(vocabulary, Hashed):
            digest = hashlib.md5(key.encode(), usedforsecurity=False).digest()
            return int.from_bytes(digest[:8], "little") % vocabulary.buckets + 1
        if name not in self._ids:
            self._ids[name] = {value: id_ for id_, value in enumerate(vocabulary.values.to_pylist(), 1)}
        return self._ids[name].get(key, UNKNOWN)


def _is_plain_dtype(dtype: Any) -> bool:
    return dtype.kind in "biuO" or (dtype.kind == "f" and dtype.itemsize == 8)


def _key(cell: object) -> str:
    if type(cell) is str:
        is_plain = cell.isprintable() and cell == cell.strip() and len(cell) <= LONGEST_CELL
        if is_plain and not _MAY_BE_RESPELT.match(cell):
            return SPELLINGS.get(cell, cell)
    elif type(cell) is bool:
        return "true" if cell else "false"
    elif type(cell) is int or (type(cell) is float and cell.is_integer() and abs(cell) < _LARGEST_PLAIN):
        return str(int(cell))
    elif cell is None or (type(cell) is float and cell != cell):
        return ""
    raise _NotPlainError


def _number(cell: object) -> float:
    if type(cell) is float or (type(cell) is int and abs(cell) < 2**64):
        return float(cell)
    if cell is None:
        return np.nan
    raise _NotPlainError
