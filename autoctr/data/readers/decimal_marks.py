"""Detecting the decimal mark of each column of one file."""

from collections.abc import Sequence

import pyarrow as pa

from autoctr.data.parsing.cells import matches, may_contain
from autoctr.data.parsing.numbers import PROBED_VALUES, merged_mark, proven_mark, share_of_numbers

_PLAIN_WITH_POINT = r"^(-?\d+(\.\d+)?([eE][+-]?\d+)?)?$"
_PROVES_POINT = r"^-?0\.|\.(\d\d?|\d{4,})$"


class MarkDetector:
    """A column's own numbers decide its mark. If they show none, the file's other columns decide."""

    def __init__(self, default: str | None) -> None:
        self._default = default
        self._of_column: dict[str, str | None] = {}
        self._of_file: str | None = None

    def add(self, columns: dict[str, pa.Array]) -> None:
        """Take in the distinct values of a batch's text columns."""
        shown_by_numbers = []
        for name, values in columns.items():
            has_comma = may_contain(values, b",")
            if not (has_comma or may_contain(values, b".")):
                continue
            head = values[:PROBED_VALUES]
            if not has_comma and matches(head, _PLAIN_WITH_POINT).all():  # the usual case, kept fast
                share, shown = 1.0, "." if matches(head, _PROVES_POINT).any() else proven_mark(values)
            elif matches(values, r"\d[.,]\d").any() and (share := share_of_numbers(head)) >= 0.5:
                shown = proven_mark(values)
            else:
                continue
            self._of_column[name] = merged_mark(self._of_column.get(name), shown)
            if share == 1:
                shown_by_numbers.append(shown)
        self._of_file = merged_mark(self._of_file, merged_mark(*shown_by_numbers))

    def marks(self, columns: Sequence[str]) -> dict[str, str | None]:
        return {name: self._of_column.get(name) or self._of_file or self._default for name in columns}
