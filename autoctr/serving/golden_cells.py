"""The cells of golden requests: for each column, those on which a scorer in another language may go wrong.

They are made up, or are keys and quantiles that the export holds anyway. All are spelt as docs/serving.md
specifies, so none needs the other spellings that autoctr itself tolerates.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from itertools import cycle, islice
from math import inf, nextafter
from typing import Any

import numpy as np
import pyarrow as pa

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.vocabulary import TableLookup
from autoctr.data.parsing.cells import JOINER, Cells, texts
from autoctr.data.parsing.numbers import is_ambiguous
from autoctr.data.parsing.offsets import RANGES
from autoctr.data.parsing.rewriting import rewritten
from autoctr.data.parsing.times import DAY, TimeFormat, read_times
from autoctr.data.schema import NumericField, SequenceField, VectorField

Cases = dict[str, list[Any]]  # cells, by what they are about

UNSEEN = ["made-up", "Made up, é 新 😀", "987654321012"]
_EMPTY = [None, "", " ", "NULL", "NaN", "\\N"]
_SPELLINGS = ["7.0", "007.0", "7e+00", "1.5e-03", "68e123", "-0", "True", "FALSE", "\u3000a\u00a0b\t"]
_FLAGS = ["1", "0", "True", "false", "yes", "NO"]
_SORTS_OF_KEY = (r"[^\x00-\x7f]", r"^-?[1-9]\d*$", r"^0\d", " ", "^(true|false)$")
_MONDAY = 1_708_905_600  # 26 February 2024, in the week of a leap day
_EDGES = [-1, 0, 3599, 3600, 3 * DAY + 45_000, 5 * DAY - 1, 5 * DAY, 6 * DAY]
_SERIAL_OF_1970 = 25_569


def some_keys(values: pa.Array) -> list[str]:
    """The first keys, the last, and one of each sort that is easily mangled."""
    head = values[:1000].to_pylist()
    sorts = (next((key for key in head if re.search(sort, key)), "") for sort in _SORTS_OF_KEY)
    keys = [*head[:4], *values[-1:].to_pylist(), *sorts]
    return [key for key in dict.fromkeys(keys) if key and JOINER not in key]


def respelt(keys: Iterable[str]) -> list[str]:
    """Cells that are these keys, and some that only look so."""
    cells = []
    for key in keys:
        cells += [f" {key}\t", key.replace(" ", "\u00a0"), key.upper(), key.title()]
        if re.fullmatch(r"-?[1-9]\d{0,14}", key):
            cells += [f"{key}.0", f"0{key}", np.format_float_scientific(float(key), trim="-")]
    return cells


def written_time(seconds: float, known: TimeFormat) -> str:
    """In a spelling that loses nothing."""
    return repr(seconds) if known.is_counter else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def time_with(parts: dict[str, str]) -> int:
    """A time with this hour, weekday or weekend."""
    day = int(parts.get("weekday") or 5 * int(parts.get("weekend") or 0))
    return _MONDAY + day * DAY + 3600 * int(parts.get("hour") or 0)


def _as_in_the_log(seconds: int, known: TimeFormat) -> str:
    dates = {"day_first": "%d/%m/%Y %H:%M:%S", "month_first": "%m/%d/%Y %H:%M:%S", None: "%Y-%m-%d %H:%M:%S"}
    pattern = known.pattern or known.digits or dates[known.order]
    if pattern == "spreadsheet":
        return repr(seconds / DAY + _SERIAL_OF_1970)
    if "%" not in pattern:
        return str(seconds)
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern.replace("%g", "000"))


def _times(known: TimeFormat, latest: float) -> Cases:
    usual = [_as_in_the_log(int(latest) + 40_000 * step, known) for step in range(6)]
    edges = [_as_in_the_log(_MONDAY + edge, known) for edge in _EDGES]
    others = [f"{_MONDAY - 1}999", f"{_MONDAY}000000"] if known.digits == "unix" else []
    if not known.is_counter:
        for hours in (5.5, -8, 0):
            moment = datetime.fromtimestamp(_MONDAY - 900, timezone(timedelta(hours=hours)))
            others.append(moment.isoformat().replace("+00:00", "Z"))
        others += ["2024-03-02", "2024-03-01T23:59:59.750"]

    def readable(cells: list[str]) -> list[str]:  # a pattern may hold codes that Python lacks
        return [cell for cell in cells if not read_times(Cells.of(texts([cell])), known).is_text[0]]

    usual = readable(usual) or [written_time(_MONDAY, known)]
    return {"known": usual, "boundary": readable(edges), "spelling": readable(others), "empty": _EMPTY}


def _numbers(field: NumericField, mark: str | None, unit: str) -> Cases:
    def written(numbers: Iterable[float]) -> list[str]:
        cells = [repr(float(one)).removesuffix(".0") for one in numbers if abs(one) < inf]
        padded = [cell + "0" * int(one) for cell, one in zip(cells, is_ambiguous(texts(cells)), strict=True)]
        return [cell.replace(".", ",") if mark == "," else cell for cell in dict.fromkeys(padded)]

    points = field.quantiles or (0.0,)
    low, high, inner = points[0], points[-1], points[len(points) // 8 :: max(len(points) // 4, 1)]
    usual = written(inner)
    if field.offset:
        return {"known": usual, "boundary": written([low, high, *RANGES[field.offset]])}
    beside = [nextafter(one, side) for one in inner[:2] if one for side in (-inf, inf)]
    grouped = {".": ["1,234", "12,345.5"], ",": ["1.234", "12.345,5"], "whole": ["1,234", "1.234"]}
    return {
        "known": usual,
        "boundary": written([low, high, 2 * low - high - 1, 2 * high - low + 1, 0, -1, 2**24 + 1, *beside]),
        "spelling": [f" {usual[0]} ", "2.5e-01", *grouped.get(mark or "", ()), *[f"12 {unit}"] * bool(unit)],
        "empty": [*_EMPTY, "NA"],
    }


def _vectors(field: VectorField) -> Cases:
    random = np.random.default_rng(0)
    usual = random.normal(field.means, field.spreads, (3, field.size)).round(4).tolist()
    edges = [[0.0] * field.size, [None, *usual[0][1:]]]
    edges += [usual[1][:1], [*usual[2], 1.0]] if field.padded else []
    return {"known": usual, "boundary": edges, "empty": [None, []]}


class Columns:
    """`cases` has the cells for each column that the model reads or joins by."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, plan = encoder, encoder.plan
        self.cases: dict[str, Cases] = defaultdict(lambda: defaultdict(list))
        for table in encoder.side_tables:
            for name, keys in zip(table.plan.key, table.keys, strict=True) if table.columns else ():
                self._add(name, self._categories(name, some_keys(keys)))
        for name, history in plan.histories.items():
            self._add(history.user, self._categories(history.user, some_keys(encoder.events[name].users)))
        keyed = [one.column for parts in plan.inputs.values() for one in parts if not one.part]
        for name in dict.fromkeys([*keyed, *(plan.recency.columns if plan.recency else ())]):
            self._add(name, self._categories(name, self._known(name)))
        for number in plan.fields.numeric:
            mark, unit = plan.decimal_of(number.name), plan.rewrites.get(number.name, "").partition(" ")[2]
            is_sure = mark == "," or number.name not in plan.joined_columns
            self._add(number.name, _numbers(number, mark if is_sure else None, unit))
        for name, known in plan.times.items():
            self._add(name, _times(known, plan.recency.last_time if plan.recency else _MONDAY))
        for sequence in plan.fields.sequences:
            if sequence.name in plan.separators:
                self._add(sequence.name, self._lists(sequence, plan.separators[sequence.name]))
        for vector in plan.fields.vectors:
            self._add(vector.name, _vectors(vector))
        for name in (name for name, rewrite in plan.rewrites.items() if rewrite == "flag"):
            self._add(name, {"spelling": _FLAGS})
        for name in keyed:
            self.cases[name] = {about: self._exact(name, cells) for about, cells in self.cases[name].items()}

    def _add(self, column: str, cases: Cases) -> None:
        for about, cells in cases.items():
            own = self.cases[column][about]
            own += [cell for at, cell in enumerate(cells) if cell not in own and cell not in cells[:at]]

    def _known(self, vocabulary: str) -> list[str]:
        lookup = self._encoder.vocabularies.get(vocabulary)
        return some_keys(lookup.values) if isinstance(lookup, TableLookup) else []

    def _categories(self, name: str, keys: Sequence[str]) -> Cases:
        plan = self._encoder.plan
        if name in plan.times:
            return {}
        if any(name == field.name for field in plan.fields.numeric):  # so words would be mistakes
            wholes = [key for key in keys if re.fullmatch(r"-?[1-9]\d*", key)]
            return {"known": list(keys), "unseen": UNSEEN[-1:], "spelling": respelt(wholes[:1])}
        spellings = [*respelt(keys[:1]), *respelt(keys[4:]), *respelt(keys[1:4]), *_SPELLINGS]
        spellings = [cell for cell in spellings if cell not in keys]
        return {"known": list(keys) or UNSEEN, "unseen": UNSEEN, "empty": _EMPTY, "spelling": spellings}

    def _exact(self, name: str, cells: list[Any]) -> list[Any]:
        """Without the cells that autoctr finds only under another spelling."""
        lookup, plan = self._encoder.vocabularies.get(name), self._encoder.plan
        if not isinstance(lookup, TableLookup) or not cells:
            return cells
        read = Cells.of(texts([cell or "" for cell in cells]))
        if rewrite := plan.rewrites.get(name):
            read = rewritten(read, rewrite, "," if plan.decimal_of(name) == "," else ".")
        keys = read.keys
        is_exact = self._encoder.stored_keys[name].positions(keys.values) + 1 == lookup.ids(keys.values)
        return [cell for cell, code in zip(cells, keys.codes, strict=True) if is_exact[code]]

    def _lists(self, field: SequenceField, separator: str | None) -> Cases:
        special = re.compile(rf"""[][{{}}'":=]|{re.escape(separator or JOINER)}""")
        keys = [key for key in self._known(field.vocabulary) if not special.search(key)] or ["a", "b", "c"]
        first, last, new = keys[0], keys[-1], "madeup"

        def run(length: int) -> list[str]:
            return list(islice(cycle(keys), length))

        lists = {
            "known": [[last], run(2)[::-1], run(3)],
            "unseen": [[new], [new, first]],
            "empty": [[], [""]],
            "boundary": [run(field.length), [*run(field.length), new], [last, *run(field.length + 1)]],
            "spelling": [["", first, "NULL", f" {last} "], [first, first]],
        }
        if field.weight_unit:
            lists["known"] += [[f"{first}:0.5", f"{last}:3"]]
            lists["boundary"] += [[f"{first}:0", f"{last}:-1.5", first]]
        cases: Cases = {
            about: [separator.join(one) for one in own] if separator else own for about, own in lists.items()
        }
        cases["empty"].append(None)
        cases["spelling"] += [run(2)] if separator else []
        return cases
