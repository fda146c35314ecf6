"""Golden requests: rows with their graph inputs and scores, by which another scorer can be proved right."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.special import expit

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.vocabulary import TableLookup
from autoctr.data.parsing.cells import JOINER
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.serving.golden_cells import UNSEEN, Columns, time_with, written_time
from autoctr.serving.request import encode_rows
from autoctr.serving.runtime import ExportedModel

_FILE = "golden.jsonl"
_INPUTS = ("ids", "values", "sequences", "entry_weights", "vectors", "recency")
_KINDS = ("known", "unseen", "empty", "boundary", "spelling")
_MIXED_ROWS = 24

Row = dict[str, Any]
Request = tuple[str, Row]  # what it is about, and its cells


def write_golden(encoder: Encoder, model: ExportedModel, folder: Path) -> dict[str, Any]:
    """Returns the entry for `serving.json`."""
    with (folder / _FILE).open("w", encoding="utf-8") as file:
        for requests, rows in _encoded(encoder, list(_Requests(encoder))):
            scores = expit(model.logits(rows)).tolist()
            arrays = {name: one for name in _INPUTS if (one := getattr(rows, name)) is not None and one.size}
            for number, ((about, row), score) in enumerate(zip(requests, scores, strict=True)):
                inputs = {name: _with_nulls(one[number].tolist()) for name, one in arrays.items()}
                if np.isfinite(score).all():
                    line = {"about": about, "row": row, "inputs": inputs, "probability": score}
                    print(json.dumps(line, ensure_ascii=False), file=file)
    return {"golden": _FILE}


def _with_nulls(numbers: list[float]) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in numbers]


def _encoded(encoder: Encoder, requests: list[Request]) -> Iterator[tuple[list[Request], Rows]]:
    """Without the requests that this model refuses, such as one that finds no base score in a side table."""
    try:
        rows = Rows.joined([one.encoded for one in encode_rows(encoder, [row for _, row in requests])])
    except AutoCTRError:
        half = len(requests) // 2
        for part in (requests[:half], requests[half:]) if half else ():
            yield from _encoded(encoder, part)
        return
    if rule := encoder.plan.position:
        places = {text: place for place, text in enumerate(_positions(encoder))}
        rows = replace(
            rows, positions=np.array([places.get(row.get(rule.column, ""), 0) for _, row in requests])
        )
    yield requests, rows


def _positions(encoder: Encoder) -> list[str]:
    rule = encoder.plan.position
    return [*(repr(one).removesuffix(".0") for one in rule.numbers), *rule.names] if rule else []


class _Requests:
    """All columns vary at once, so a wide log needs no more requests than a narrow one."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._plan = encoder, encoder.plan
        self._cases, self._fields = Columns(encoder).cases, encoder.cache.picker.wanted

    def __iter__(self) -> Iterator[Request]:
        for kind in _KINDS:
            for number in range(
                max((len(self._cases[name].get(kind, ())) for name in self._fields), default=0)
            ):
                yield kind, self._row(kind, number)
        random = Random(0)
        for _ in range(_MIXED_ROWS):
            yield (
                "mixed",
                {
                    name: self._cell(name, random.choice(_KINDS), random.randrange(99))
                    for name in self._fields
                },
            )
        for about, found in (("cross", self._crosses()), ("events", self._events()), ("join", self._joins())):
            for number, cells in enumerate(found):  # among made-up ids, so that this is no row of the log
                yield about, self._row("unseen", number) | self._with_keys(cells)
        yield from (("new item", row) for row in self._new_items())
        if rule := self._plan.position:
            for number, text in enumerate(
                dict.fromkeys([*_positions(self._encoder)[:3], _positions(self._encoder)[-1]])
            ):
                yield "position", self._row("known", number) | {rule.column: text}

    def _cell(self, name: str, kind: str, number: int) -> Any:
        cells = self._cases[name].get(kind) or self._cases[name].get("known") or [None]
        return cells[number % len(cells)]

    def _row(self, kind: str, number: int) -> Row:
        return {name: self._cell(name, kind, number + place) for place, name in enumerate(self._fields)}

    def _with_keys(self, cells: Mapping[str, Any]) -> Row:
        """A row's own cell in a joined column counts only beside a key that the table lacks."""
        row = dict(cells)
        for join in reversed(self._plan.joins):
            if not join.columns.keys().isdisjoint(row):
                row = dict.fromkeys(join.key, UNSEEN[-1]) | row
        return row

    def _crosses(self) -> Iterator[Row]:
        for field in self._plan.fields.categorical:
            lookup, parts = self._encoder.vocabularies[field.vocabulary], self._plan.inputs[field.name]
            if not (field.is_cross and isinstance(lookup, TableLookup)):
                continue
            for key in (*lookup.values[:2].to_pylist(), *lookup.values[-1:].to_pylist()):
                pairs = list(zip(parts, key.split(JOINER), strict=False))
                row = {one.column: cell for one, cell in pairs if not one.part}
                for column in dict.fromkeys(one.column for one in parts if one.part):
                    own = {
                        one.part.removeprefix("local_"): cell
                        for one, cell in pairs
                        if one.part and one.column == column
                    }
                    row[column] = written_time(time_with(own), self._plan.times[column])
                yield row

    def _events(self) -> Iterator[Row]:
        """Just at and just after the times at which an event begins to count, or leaves a window."""

        def around(cells: Row, column: str, times: list[float]) -> Iterator[Row]:
            for time in dict.fromkeys(math.floor(one) + later for one in times for later in (0, 1)):
                yield cells | {column: written_time(time, self._plan.times[column])}

        for name, history in self._plan.histories.items():
            if found := self._encoder.events[name].of_busiest_user():
                user, times = found
                yield from around(
                    {history.user: user}, history.time, times[[0, len(times) // 2, -1]].tolist()
                )
                yield {history.user: user, history.time: None}
        if (log := self._encoder.event_log) and len(events := log.own_events):
            last, plan = int(events.times.argmax()), log.plan
            edges = [
                events.times[last] + plan.delay + window for window in (0, *plan.windows, 3 * plan.windows[0])
            ]
            for name, keys in zip(plan.columns, events.keys, strict=True):
                yield from around({name: keys.values[int(keys.codes[last])].as_py()}, plan.time, edges)

    def _joins(self) -> Iterator[Row]:
        """Whole keys of each table, since those of several columns would seldom meet by chance."""
        for table in (table for table in self._encoder.side_tables if table.columns):
            for row in dict.fromkeys([0, len(table) // 2, len(table) - 1]):
                yield {name: keys[row].as_py() for name, keys in zip(table.plan.key, table.keys, strict=True)}

    def _new_items(self) -> Iterator[Row]:
        """Rows with cells of their own for a table. The last has the table's key, so the table wins."""
        for table in (table for table in self._encoder.side_tables if table.columns):
            names = [name for name in table.columns if name in self._cases]
            for kind in _KINDS:
                for number in range(
                    min(max((len(self._cases[one].get(kind, ())) for one in names), default=0), 6)
                ):
                    own = {name: self._cell(name, kind, number) for name in names}
                    yield self._row("known", number) | self._with_keys(own)
            key = {name: keys[0].as_py() for name, keys in zip(table.plan.key, table.keys, strict=True)}
            yield self._row("known", 0) | self._with_keys(
                {name: self._cell(name, "unseen", 1) for name in names} | key
            )
