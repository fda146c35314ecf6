"""Formats with one self-describing record per line: JSON Lines, and libFM or libsvm."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from autoctr.config.reading import Reading
from autoctr.data.sources.part import LINES_SHOWN, MOST_COLUMNS, TextFile, column_names, open_lines
from autoctr.data.values.cells import JOINER, Cells, texts
from autoctr.errors import AutoCTRError

LIBFM_LINE = re.compile(r"\s*([^\s:,;]+\s+)?((qid|\d+):[-+.\deE]+(\s+|$))+(#.*\s*)?")
LIBFM_LIST = "features"

_BATCH_CELLS = 400_000  # cells are Python objects here, so batches are smaller

Record = TypeVar("Record")


class _RecordFile(TextFile, Generic[Record]):
    @abstractmethod
    def _parse(self, line: str) -> Record:
        """Raises ValueError with words that follow "this row"."""

    @abstractmethod
    def _cells(self, record: Record, columns: Sequence[str]) -> list[str]: ...

    def _records(self, *, report: bool = False) -> Iterator[tuple[int, Record]]:
        bad, bad_lines, problem = 0, [], ""
        with open_lines(self.path, self.reading.encoding) as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip() or line.startswith("#"):
                    continue
                try:
                    record = self._parse(line)
                except ValueError as error:
                    bad, problem = bad + 1, problem or str(error)
                    bad_lines += [number] if bad <= LINES_SHOWN else []
                    if bad > LINES_SHOWN and not self.reading.skip_bad_rows:
                        break
                else:
                    yield number, record
        if bad and (report or not self.reading.skip_bad_rows):
            self.report_bad_lines(bad, bad_lines, problem)

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        rows = (self._cells(record, columns) for _, record in self._records(report=True))
        while batch := list(islice(rows, _BATCH_CELLS // max(len(columns), 20))):
            yield [Cells.of(texts(column)) for column in zip(*batch, strict=True)]


def _json_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return JOINER + JOINER.join(map(_json_text, value))
    return "" if value is None else json.dumps(value)


def _flatten(record: dict[str, Any], prefix: str, flat: dict[str, str]) -> dict[str, str]:
    for key, value in record.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", flat)
        else:
            flat[prefix + key] = _json_text(value)
    return flat


class JsonLinesFile(_RecordFile[dict[str, str]]):
    """Nested objects become dotted columns. A key that a record lacks is an empty cell."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # exact text
        keys: dict[str, str] = {}
        for _, record in self._records():
            keys.update(record)
            if len(keys) > MOST_COLUMNS:
                break
        if not keys:
            raise AutoCTRError(f"{self.name} is empty.")
        self.columns = column_names(list(keys), self.name)
        self._keys = dict(zip(self.columns, keys, strict=True))
        self.typed = frozenset(self.columns if reading.decimal is None else ())

    def _parse(self, line: str) -> dict[str, str]:
        try:
            record = self._decoder.decode(line)
            if isinstance(record, dict):
                flat = _flatten(record, "", {})
                if "\\ud" in line.lower():
                    "".join([*flat, *flat.values()]).encode()  # half of a surrogate pair is not text
                return flat
        except (ValueError, RecursionError):
            pass
        raise ValueError("is not one JSON object on one line")

    def _cells(self, record: dict[str, str], columns: Sequence[str]) -> list[str]:
        return [record.get(self._keys[name], "") for name in columns]


class LibfmFile(_RecordFile[tuple[str, dict[str, str]]]):
    """An index that takes values other than 1 becomes the numeric column `value<index>`, 0 where absent.

    The other indices are categories: `field1`, `field2`... when each has its own place in every row,
    otherwise the one multi-valued column `features`.
    """

    def __init__(self, path: Path, reading: Reading, known: Sequence[str], as_list: bool) -> None:
        super().__init__(path, reading)
        self._fields: int | None = None
        quantities: set[str] = set()
        labelled = has_query = False
        for _, (label, pairs) in self._records():
            labelled |= bool(label)
            has_query |= pairs.pop("qid", None) is not None
            quantities.update(index for index, value in pairs.items() if value != "1" and float(value) != 1)
            if len(quantities) > MOST_COLUMNS:
                break
        known = [name for name in known if re.fullmatch(rf"(field|value)\d+|{LIBFM_LIST}", name)]
        if known:
            quantities = {name.removeprefix("value") for name in known if name.startswith("value")}
        self._quantities = {*quantities, "qid"}
        features = known or [f"value{index}" for index in sorted(quantities, key=int)]
        if not known and len(features) <= MOST_COLUMNS:
            features = [*([LIBFM_LIST] if as_list else self._category_columns()), *features]
        self.columns = column_names(["label"] * labelled + ["qid"] * has_query + list(features), self.name)
        self.label = "label" if labelled else None
        self.typed = frozenset(self.columns)
        kinds = {"field": "categorical", "value": "numeric"}
        self.kinds = {name: kinds[name[:5]] for name in features if name != LIBFM_LIST}
        self._fields = sum(name.startswith("field") for name in features) or None

    def _categories(self, pairs: dict[str, str]) -> list[str]:
        return [index for index in pairs if index not in self._quantities]

    def _category_columns(self) -> list[str]:
        places: dict[str, int] = {}
        counts = set()
        for _, (_, pairs) in self._records():
            indices = self._categories(pairs)
            counts.add(len(indices))
            if len(counts) > 1 or any(places.setdefault(index, at) != at for at, index in enumerate(indices)):
                return [LIBFM_LIST]
        return [f"field{place}" for place in range(1, max(counts, default=0) + 1)]

    def _parse(self, line: str) -> tuple[str, dict[str, str]]:
        tokens = line.partition("#")[0].split()
        label = tokens.pop(0) if tokens and ":" not in tokens[0] else ""
        try:
            pairs = dict(token.split(":") for token in tokens)
            for index, value in pairs.items():
                if value != "1" or not index.isdecimal():
                    float(value), index == "qid" or int(index)
        except ValueError:
            raise ValueError("is not a label followed by index:value pairs") from None
        if self._fields and (found := len(self._categories(pairs))) != self._fields:
            raise ValueError(
                f"has {found} categories where the training rows have {self._fields} "
                f"(to allow any number, train with data.columns.{LIBFM_LIST}=multi)"
            )
        return label, pairs

    def _cells(self, record: tuple[str, dict[str, str]], columns: Sequence[str]) -> list[str]:
        label, pairs = record
        indices = self._categories(pairs)
        cells = {"label": label, "qid": pairs.get("qid", ""), LIBFM_LIST: JOINER + JOINER.join(indices)}
        if self._fields:
            cells.update((f"field{place}", index) for place, index in enumerate(indices, 1))
        return [cells[name] if name in cells else pairs.get(name[len("value") :], "0") for name in columns]
