"""libffm: `label field:index:value ...`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.readers.base import FileHead, ReaderHints, column_names
from autoctr.data.readers.formats.libfm import has_lines_like, is_one, label_and_tokens
from autoctr.data.readers.records import RecordFile, entries_text
from autoctr.errors import first_few

_LINE = re.compile(r"\s*([-+.\d]+\s+)?(\d+:\d+:[-+.\deE]+(\s+|$))+(#.*\s*)?")

_Fields = dict[str, list[tuple[str, str]]]  # each field's indices and values


class LibffmFile(RecordFile[tuple[str, _Fields]]):
    """Field N is the numeric column `valueN`, 0 where absent, if it has one index and values other than 1.

    Otherwise it is `fieldN`: a category, a list of them, or a list with weights.
    """

    @staticmethod
    def recognises(head: FileHead) -> bool:
        return not head.prefers_delimited and has_lines_like(_LINE, head)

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
                    if not is_one(value):
                        weighted.add(field)
        for field in sorted(first_index, key=int):
            if field in weighted - varied - listed:
                self.kinds[f"value{field}"] = "numeric"
            else:
                kind = "weighted" if field in weighted else "multi" if field in listed else "categorical"
                self.kinds[f"field{field}"] = kind
        if known and (unread := sorted(set(first_index) - {name[5:] for name in known}, key=int)):
            self._file_warnings = [f"Fields that training lacked are left out: {first_few(unread)}."]
        self.columns = column_names(["label"] * labelled + (known or list(self.kinds)), self.name)
        self.label = "label" if labelled else None
        self.typed = frozenset(self.columns)

    def _parse(self, line: str) -> tuple[str, _Fields]:
        label, tokens = label_and_tokens(line)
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


READER = LibffmFile
