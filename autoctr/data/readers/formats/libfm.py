"""libFM and libsvm: `label index:value ...`."""

import re
from collections.abc import Sequence
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import JOINER
from autoctr.data.readers.base import MOST_COLUMNS, FileHead, ReaderHints, column_names
from autoctr.data.readers.records import LIBFM_LIST, RecordFile
from autoctr.errors import first_few

_LINE = re.compile(r"\s*([^\s:,;]+\s+)?((qid|\d+):[-+.\deE]+(\s+|$))+(#.*\s*)?")
_FEATURE_NAME = re.compile(rf"(field|value)\d+|{LIBFM_LIST}|qid")


def label_and_tokens(line: str) -> tuple[str, list[str]]:
    tokens = line.partition("#")[0].split()
    return tokens.pop(0) if tokens and ":" not in tokens[0] else "", tokens


def is_one(value: str) -> bool:
    return value == "1" or float(value) == 1


def has_lines_like(shape: re.Pattern[str], head: FileHead) -> bool:
    """A lone pair or a lone label could be any text, so it counts only for a model trained on this format."""
    is_sparse_model = bool(head.hints.columns) and all(map(_FEATURE_NAME.fullmatch, head.hints.features))
    gap = " " if head.prefers_delimited else "[ \t]"
    lines = [
        line for line in head.records if not (is_sparse_model and re.fullmatch(r"\s*[-+]?[01]\s*", line))
    ]
    fitting = [line for line in lines if shape.fullmatch(line) and (is_sparse_model or re.search(gap, line))]
    return len(fitting) * 2 > len(lines) or bool(head.records and not lines)


class LibfmFile(RecordFile[tuple[str, dict[str, str]]]):
    """An index that takes values other than 1 becomes the numeric column `value<index>`, 0 where absent.

    The other indices are categories: `field1`, `field2`... when each has its own place in every row,
    otherwise the one multi-valued column `features`.
    """

    @staticmethod
    def recognises(head: FileHead) -> bool:
        return has_lines_like(_LINE, head)

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        self._fields: int | None = None
        quantities: set[str] = set()
        labelled = has_query = False
        for label, pairs in self._records():
            labelled |= bool(label)
            has_query |= pairs.pop("qid", None) is not None
            quantities.update(index for index, value in pairs.items() if not is_one(value))
            if len(quantities) > MOST_COLUMNS and not hints.columns:
                break
        known = [name for name in hints.columns if _FEATURE_NAME.fullmatch(name) and name != "qid"]
        features = known or [f"value{index}" for index in sorted(quantities, key=int)]
        self._quantities = {"qid", *(name[len("value") :] for name in features if name.startswith("value"))}
        if unread := sorted(quantities - self._quantities, key=int):
            self._file_warnings = [
                "These indices had no value but 1 in training, so their other values here are read as 1: "
                f"{first_few(unread)}."
            ]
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
        label, tokens = label_and_tokens(line)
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


READER = LibfmFile
