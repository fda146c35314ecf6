"""libFM or libsvm (`label index:value ...`) and libffm (`label field:index:value ...`)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import JOINER, Cells
from autoctr.data.readers.base import MOST_COLUMNS, ReaderHints, column_names
from autoctr.data.readers.records import LIBFM_LIST, RecordFile, entries_text
from autoctr.errors import first_few

LIBFM_LINE = re.compile(r"\s*([^\s:,;]+\s+)?((qid|\d+):[-+.\deE]+(\s+|$))+(#.*\s*)?")
LIBFFM_LINE = re.compile(r"\s*([-+.\d]+\s+)?(\d+:\d+:[-+.\deE]+(\s+|$))+(#.*\s*)?")
FEATURE_NAME = re.compile(rf"(field|value)\d+|{LIBFM_LIST}|qid")

_Fields = dict[str, list[tuple[str, str]]]  # each field's indices and values


def _label_and_tokens(line: str) -> tuple[str, list[str]]:
    tokens = line.partition("#")[0].split()
    return tokens.pop(0) if tokens and ":" not in tokens[0] else "", tokens


def _is_one(value: str) -> bool:
    return value == "1" or float(value) == 1


class LibfmFile(RecordFile[tuple[str, dict[str, str]]]):
    """An index that takes values other than 1 becomes the numeric column `value<index>`, 0 where absent.

    The other indices are categories: `field1`, `field2`... when each has its own place in every row,
    otherwise the one multi-valued column `features`.
    """

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        self._fields: int | None = None
        quantities: set[str] = set()
        labelled = has_query = False
        for label, pairs in self._records():
            labelled |= bool(label)
            has_query |= pairs.pop("qid", None) is not None
            quantities.update(index for index, value in pairs.items() if not _is_one(value))
            if len(quantities) > MOST_COLUMNS and not hints.columns:
                break
        known = [name for name in hints.columns if FEATURE_NAME.fullmatch(name) and name != "qid"]
        features = known or [f"value{index}" for index in sorted(quantities, key=int)]
        self._quantities = {"qid", *(name[len("value") :] for name in features if name.startswith("value"))}
        self._unread_values = sorted(quantities - self._quantities, key=int)
        if not known and len(features) <= MOST_COLUMNS:
            features = [*([LIBFM_LIST] if hints.as_list else self._category_columns()), *features]
        has_query |= "qid" in hints.columns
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
        for _, pairs in self._records():
            indices = self._categories(pairs)
            counts.add(len(indices))
            if len(counts) > 1 or any(places.setdefault(index, at) != at for at, index in enumerate(indices)):
                return [LIBFM_LIST]
        return [f"field{place}" for place in range(1, max(counts, default=0) + 1)]

    def _parse(self, line: str) -> tuple[str, dict[str, str]]:
        label, tokens = _label_and_tokens(line)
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

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        yield from super().batches(columns)
        if self._unread_values:
            self.warnings.append(
                "These indices had no value but 1 in training, so their other values here are read as 1: "
                f"{first_few(self._unread_values)}."
            )


class LibffmFile(RecordFile[tuple[str, _Fields]]):
    """Field N is the numeric column `valueN`, 0 where absent, if it has one index and values other than 1.

    Otherwise it is `fieldN`: a category, a list of them, or a list with weights.
    """

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        known = [name for name in hints.columns if re.fullmatch(r"(field|value)\d+", name)]
        self._numeric = {name[len("value") :] for name in known if name.startswith("value")}
        first_index: dict[str, str] = {}
        varied, listed, weighted = set(), set(), set()
        labelled = False
        for label, fields in self._records():
            labelled |= bool(label)
            for field, entries in fields.items():
                if len(entries) > 1:
                    listed.add(field)
                for index, value in entries:
                    if first_index.setdefault(field, index) != index:
                        varied.add(field)
                    if not _is_one(value):
                        weighted.add(field)
        for field in sorted(first_index, key=int):
            if field in weighted - varied - listed:
                self.kinds[f"value{field}"] = "numeric"
            else:
                kind = "weighted" if field in weighted else "multi" if field in listed else "categorical"
                self.kinds[f"field{field}"] = kind
        self._unread = sorted(set(first_index) - {name[5:] for name in known}, key=int) if known else []
        self.columns = column_names(["label"] * labelled + (known or list(self.kinds)), self.name)
        self.label = "label" if labelled else None
        self.typed = frozenset(self.columns)

    def _parse(self, line: str) -> tuple[str, _Fields]:
        label, tokens = _label_and_tokens(line)
        fields: _Fields = defaultdict(list)
        try:
            float(label or 0)
            for token in tokens:
                field, index, value = token.split(":")
                int(field), int(index), float(value)
                fields[field].append((index, value))
        except ValueError:
            raise ValueError("is not a label followed by field:index:value triples") from None
        if crowded := [field for field in self._numeric if len(fields.get(field, ())) > 1]:
            raise ValueError(f"has several entries in field {crowded[0]}, which held one number in training")
        return label, fields

    def _cells(self, record: tuple[str, _Fields], columns: Sequence[str]) -> list[str]:
        label, fields = record

        def cell(name: str) -> str:
            entries = fields.get(name[5:], [])
            if name.startswith("value"):
                return entries[0][1] if entries else "0"
            return entries_text(entries)

        return [label if name == "label" else cell(name) for name in columns]

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        yield from super().batches(columns)
        if self._unread:
            self.warnings.append(f"Fields that training lacked are left out: {first_few(self._unread)}.")
