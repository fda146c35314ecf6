"""A side table in memory, with a hash index on its key, and its form on disk."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.data.parsing.cells import JOINER, TEXT, Cells, as_keys, text, texts
from autoctr.data.parsing.flags import are_flags, as_flags, flag_places
from autoctr.data.parsing.numbers import is_ambiguous
from autoctr.data.parsing.spelling import common_spelling

NO_MATCH = -1
_OTHER_MARK = str.maketrans(".,", ",.")


class JoinPlan(Settings):
    """What training decided about one side table."""

    name: str  # in messages: the key, numbered if an earlier table has it too
    key: tuple[str, ...]  # columns of the log, or of earlier joins
    table_key: tuple[str, ...]
    columns: dict[str, str]  # from a joined column's name to its name in the table
    header: tuple[str, ...]  # all of the table's columns, to name those of a newer file without a header
    decimals: dict[str, str | None] = {}  # noqa: RUF012 - per joined column
    typed: tuple[str, ...] = ()  # the joined columns that were stored as numbers
    literal_quotes: bool = False

    def only(self, names: Collection[str]) -> JoinPlan:
        kept = {
            "columns": {name: own for name, own in self.columns.items() if name in names},
            "decimals": {name: mark for name, mark in self.decimals.items() if name in names},
            "typed": tuple(name for name in self.typed if name in names),
        }
        return self.model_copy(update=kept)


def needed_columns(plans: Sequence[JoinPlan], wanted: Sequence[str]) -> list[str]:
    """The `wanted` columns, and then the keys that it takes to join them."""
    needed = dict.fromkeys(wanted)
    for plan in reversed(plans):
        if any(name in needed for name in plan.columns):
            needed |= dict.fromkeys(plan.key)
    return list(needed)


def with_cells(cells: Cells, rows: NDArray[Any], new: Cells) -> Cells:
    """`cells` with the `new` ones in these rows. Only the new values are hashed."""
    places = pc.index_in(cells.values, new.values).fill_null(NO_MATCH).to_numpy()
    codes = np.where(places == NO_MATCH, len(new.values) + np.arange(len(places)), places)[cells.codes]
    codes[rows] = new.codes
    return Cells(pa.concat_arrays([new.values, cells.values]), codes).compacted()


@dataclass(frozen=True)
class SideTable:
    plan: JoinPlan
    keys: Sequence[pa.Array]  # for each column of the key: [rows], none empty
    columns: Mapping[str, Cells]  # [rows + 1]: an empty cell comes last, where NO_MATCH points

    @classmethod
    def of(cls, plan: JoinPlan, keys: Sequence[pa.Array], columns: Mapping[str, pa.Array]) -> SideTable:
        padded = {name: pa.concat_arrays([column, texts([""])]) for name, column in columns.items()}
        return cls(plan, keys, {name: Cells.of(column) for name, column in padded.items()})

    def __len__(self) -> int:
        return len(self.keys[0])

    @cached_property
    def _are_flags(self) -> list[bool]:
        distinct = [part.unique() for part in self.keys]
        return [are_flags(keys) and bool(flag_places(keys.to_pylist())) for keys in distinct]

    def match_keys(self, parts: Sequence[pa.Array]) -> list[str]:
        """For each row of the key's columns, one text that is the same however the values are spelt."""
        spelt = [
            common_spelling(
                as_flags(Cells.of(part)).to_arrow() if is_flag else as_keys(part), are_numbers=False
            )
            for part, is_flag in zip(parts, self._are_flags, strict=True)
        ]
        return (pc.binary_join_element_wise(*spelt, text(JOINER)) if spelt[1:] else spelt[0]).to_pylist()

    @cached_property
    def index(self) -> dict[str, int]:
        """The row of each key, as `match_keys` spells it."""
        return dict(zip(self.match_keys(self.keys), range(len(self)), strict=True))

    @cached_property
    def bytes_per_row(self) -> int:
        return sum(cells.values.nbytes // len(cells.values) for cells in self.columns.values())

    def rows_of(self, keys: Sequence[pa.Array]) -> NDArray[np.int32]:
        """The row for each of the keys, or NO_MATCH. The time taken does not grow with the table."""
        return np.fromiter(
            map(self.index.get, self.match_keys(keys), repeat(NO_MATCH)), np.int32, len(keys[0])
        )

    def cells(self, name: str, rows: NDArray[np.int32]) -> Cells:
        """A column's cells in these rows. Its values are only theirs, in the order of their first rows."""
        column = self.columns[name]
        found = pa.array(column.codes[rows]).dictionary_encode()
        return Cells(column.values.take(found.dictionary), found.indices.to_numpy())

    def in_own_spelling(self, name: str, cells: Cells, decimal: str | None) -> Cells:
        """Cells from elsewhere, in which 1.234 means under this column's mark what it did under `decimal`."""
        other = "." if self.plan.decimals.get(name) == "," else ","
        if decimal != other or not (chosen := is_ambiguous(cells.values)).any():
            return cells
        swapped = [value.translate(_OTHER_MARK) for value in cells.values.filter(chosen).to_pylist()]
        return cells.renamed(pc.replace_with_mask(cells.values, chosen, texts(swapped)))

    def with_rows(self, newer: SideTable) -> SideTable:
        """A copy in which the rows of `newer` replace those with their keys, or are added."""
        rows = self.rows_of(newer.keys)
        is_new = rows == NO_MATCH
        rows[is_new] = len(self) + np.arange(is_new.sum())
        added = [part.filter(is_new) for part in newer.keys]
        keys = [pa.concat_arrays(parts) for parts in zip(self.keys, added, strict=True)]
        columns = {}
        for name, old in self.columns.items():
            new = self.in_own_spelling(name, newer.columns[name][:-1], newer.plan.decimals[name])
            longer = np.minimum(np.arange(len(keys[0]) + 1), len(self))  # repeats the empty cell
            columns[name] = with_cells(old[longer], rows, new)
        table = SideTable(self.plan, keys, columns)
        index = self.index | dict(zip(self.match_keys(added), rows[is_new].tolist(), strict=True))
        vars(table).update(index=index, _are_flags=self._are_flags)  # much quicker than building them
        return table

    def only(self, names: Collection[str]) -> SideTable:
        """Without the other columns. If that leaves none, the keys go too."""
        columns = {name: cells for name, cells in self.columns.items() if name in names}
        keys = self.keys if columns else [texts([])] * len(self.keys)
        return replace(self, plan=self.plan.only(names), keys=keys, columns=columns)

    def to_arrow(self) -> pa.Table:
        """The key's columns under the log's names for them, and the joined columns."""
        joined = {name: cells[:-1].to_arrow() for name, cells in self.columns.items()}
        return pa.table(dict(zip(self.plan.key, self.keys, strict=True)) | joined)

    @classmethod
    def from_arrow(cls, plan: JoinPlan, table: pa.Table) -> SideTable:
        columns = {name: table[name].cast(TEXT).combine_chunks() for name in (*plan.key, *plan.columns)}
        return cls.of(plan, [columns.pop(name) for name in plan.key], columns)

    def save(self, path: Path) -> None:
        pq.write_table(self.to_arrow(), path, compression="zstd")

    @classmethod
    def load(cls, plan: JoinPlan, path: Path) -> SideTable:
        return cls.from_arrow(plan, pq.ParquetFile(path).read())
