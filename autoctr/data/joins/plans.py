"""Naming the columns that side tables add to a log, and replacing a model's tables with newer ones."""

import re
from collections.abc import Sequence

from autoctr.data.joins.reading import SideSource
from autoctr.data.joins.table import JoinPlan, SideTable
from autoctr.data.readers import names
from autoctr.data.readers.base import MOST_COLUMNS
from autoctr.data.readers.source import Source
from autoctr.errors import AutoCTRError, first_few, quoted

_SAVED_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def is_among(name: str, columns: Sequence[str]) -> bool:
    return any(names.find(name, [column]) for column in columns)


def _is_row_number(name: str, table: Source) -> bool:
    """The index that pandas or R saved. In a log it would be ignored, but once joined its values repeat."""
    is_unnamed = name == "column1" and table.parts[0].has_header and "column2" not in table.columns
    return bool(is_unnamed or _SAVED_INDEX.fullmatch(name))


def plan_joins(sides: Sequence[SideSource], log: Source) -> list[JoinPlan]:
    """A column keeps its name unless the log or an earlier table has it. It is then `KEY.NAME`."""
    plans: list[JoinPlan] = []
    taken = list(log.columns)
    for side in sides:
        table = side.source
        key = tuple(
            names.require(name, taken, f"the join of {table.name}", log.name) for name in side.join.key
        )
        side.open()
        table_key, prefix = side.key_columns(), "_".join(map(names.untyped, key))
        offered = [
            name for name in table.columns if name not in table_key and not _is_row_number(name, table)
        ]
        if not offered:
            raise AutoCTRError(f"{table.name} has no column besides its key, so there is nothing to join.")
        columns = {f"{prefix}.{name}" if is_among(name, taken) else name: name for name in offered}
        if len(columns) < len(offered) or any(is_among(name, taken) for name in columns):
            name = next(own for own in offered if is_among(f"{prefix}.{own}", [*taken, *offered]))
            raise AutoCTRError(
                f"The column '{name}' of {table.name} needs a name, and '{name}' and '{prefix}.{name}' are "
                "both taken. Rename it, or check that no table is joined twice."
            )
        taken += columns
        if len(taken) > MOST_COLUMNS:
            raise AutoCTRError(
                f"With {table.name} there are {len(taken):,} columns; the limit is {MOST_COLUMNS:,}."
            )
        earlier = sum(plan.key == key for plan in plans)
        plans.append(
            JoinPlan(
                name=",".join(key) + (f" ({earlier + 1})" if earlier else ""),
                key=key,
                table_key=table_key,
                columns=columns,
                header=tuple(table.columns),
                literal_quotes=side.join.quoting is False,
            )
        )
    return plans


def is_same_key(one: Sequence[str], other: Sequence[str]) -> bool:
    return len(one) == len(other) and all(names.find(a, [b]) for a, b in zip(one, other, strict=True))


def _replaced_by(side: SideSource, plans: Sequence[JoinPlan], waiting: Sequence[int]) -> int:
    """The table with the same key. Among several, the one whose columns are most like those of `side`."""
    key = ",".join(side.join.key)
    same = [number for number in waiting if is_same_key(side.join.key, plans[number].key)]
    if not same:
        if any(is_same_key(side.join.key, plan.key) for plan in plans):
            raise AutoCTRError(f"More tables are given for '{key}' than the model has. Give each once.")
        known = first_few([f"'{','.join(plan.key)}'" for plan in plans])
        has = f"Its tables are joined by {known}" if plans else "It was trained without side tables"
        raise AutoCTRError(
            f"The model joins no table by '{key}'. {has}. To add a table, train a new model with it."
        )
    if len(same) == 1:
        return same[0]
    side.open()

    def likeness(number: int) -> float:
        header, columns = plans[number].header, side.source.columns
        return len(names.match(header, columns)) / (len(header) + len(columns))

    return max(same, key=likeness)


def with_newer(
    tables: Sequence[SideTable], sides: Sequence[SideSource], decimal: str | None, *, adding: bool = False
) -> tuple[SideTable, ...]:
    """A model's tables, with each of `sides` read in the place of one of them, or else `adding` to it."""
    tables, waiting = list(tables), list(range(len(tables)))
    for side in sides:
        number = _replaced_by(side, [table.plan for table in tables], waiting)
        waiting.remove(number)
        plan = tables[number].plan
        side.open(plan)
        if adding and (
            absent := [one for one in plan.columns.values() if not is_among(one, side.source.columns)]
        ):
            raise AutoCTRError(
                f"The rows for '{plan.name}' lack {quoted(absent)}. Give whole rows, with null for no value."
            )
        newer = side.read(plan.model_copy(update={"table_key": side.key_columns(plan)}), decimal)
        if not plan.columns:
            side.warnings.append(f"The model uses no column of the table for '{plan.name}'.")
        tables[number] = tables[number].with_rows(newer) if adding and plan.columns else newer
    return tuple(tables)
