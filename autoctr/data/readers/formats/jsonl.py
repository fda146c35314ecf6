"""JSON Lines."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import JOINER
from autoctr.data.readers.base import MOST_COLUMNS, FileHead, ReaderHints, column_names
from autoctr.data.readers.names import find
from autoctr.data.readers.records import RecordFile
from autoctr.errors import AutoCTRError

_THREE_DIGITS = re.compile(r"[.,]\d{3}(?![\d.,])")  # text whose value may depend on the decimal mark


class _Number(str):
    """A number's exact text."""

    __slots__ = ()


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return JOINER + JOINER.join(map(_text, value))
    return "" if value is None else json.dumps(value)


def _among_text(cell: str) -> str:
    """Write the number 12.345 as 1.2345e+1, which a decimal comma in the column's strings cannot change."""
    return f"{Decimal(cell):e}" if type(cell) is _Number and cell[-4:-3] == "." else cell


def _flatten(
    record: dict[str, Any], prefix: str, flat: dict[str, str], known: Sequence[str]
) -> dict[str, str]:
    for key, value in record.items():
        if isinstance(value, dict) and key in known:  # training had a map or a weighted list here
            flat[key] = _text([f"{name}:{_text(one)}" for name, one in value.items() if one is not None])
        elif isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", flat, ())
        else:
            flat[prefix + key] = _text(value)
    return flat


class JsonLinesFile(RecordFile[dict[str, str]]):
    """Nested objects become dotted columns. A key that a record lacks is an empty cell."""

    has_optional_keys = True
    usual_decimal = "."

    @staticmethod
    def recognises(head: FileHead) -> bool:
        first = "".join(head.lines[:1]).strip()
        if re.match(r"\[\s*(\{|$)", first):
            raise AutoCTRError(
                f"{head.path} is one JSON array. Write it as JSON Lines, one object on each line."
            )
        return first.startswith("{") or head.mostly(lambda line: line.startswith('{"'))

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        self._decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number)
        known = [*hints.columns, *hints.joined]
        parents = {name.partition(".")[0] for name in known if "." in name}
        self._maps = [name for name in known if name not in parents]
        keys: dict[str, str] = {}
        numbers: set[str] = set()
        fractions: set[str] = set()
        strings: set[str] = set()
        ambiguous: set[str] = set()
        for record in self._records():
            keys.update(record)
            for key, value in record.items():
                if type(value) is _Number:
                    (fractions if "." in value else numbers).add(key)
                elif value:
                    strings.add(key)
                    if hints.columns and _THREE_DIGITS.search(value):
                        ambiguous.add(key)
            if len(keys) > MOST_COLUMNS:
                break
        keys = keys or dict.fromkeys(hints.features, "")
        if not keys:
            raise AutoCTRError(f"{self.name} is empty.")
        # Records may spell a known column in several ways, and each spelling must reach that column.
        own = cache(lambda key: find(key, hints.columns) or key)
        names = list(dict.fromkeys(map(own, keys)))
        self.columns = column_names(names, self.name)
        self._keys = {
            column: [key for key in keys if own(key) == name]
            for column, name in zip(self.columns, names, strict=True)
        }

        def holding(found: set[str]) -> frozenset[str]:
            return frozenset(name for name, spelt in self._keys.items() if found.intersection(spelt))

        # A whole number beside strings such as "1,500" must not decide their decimal mark.
        self.typed = holding(fractions) | (holding(numbers) - holding(strings))
        self._mixed = holding(fractions) & holding(ambiguous)
        self.typed -= self._mixed
        self.stored_as_text = frozenset(self.columns) - holding(numbers | fractions)

    def _parse(self, line: str) -> dict[str, str]:
        try:
            record = self._decoder.decode(line)
            if isinstance(record, dict):
                flat = _flatten(record, "", {}, self._maps)
                if "\\ud" in line.lower():
                    "".join([*flat, *flat.values()]).encode()  # half of a surrogate pair is not text
                return flat
        except (ValueError, RecursionError):
            pass
        raise ValueError("is not one JSON object on one line")

    def _cells(self, record: dict[str, str], columns: Sequence[str]) -> list[str]:
        spellings = (self._keys[name] for name in columns)
        cells = [
            record.get(keys[0], "") if len(keys) == 1 else next(filter(None, map(record.get, keys)), "")
            for keys in spellings
        ]
        if not self._mixed:
            return cells
        return [
            _among_text(cell) if name in self._mixed else cell
            for name, cell in zip(columns, cells, strict=True)
        ]


READER = JsonLinesFile
