"""How formats 1 and 2 decided a column's kind. Frozen: it only repeats what was stored without a plan."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.config.plan import ColumnPlan
from autoctr.data.parsing.cells import Cells, Floats, Mask, as_keys, is_empty, matches
from autoctr.data.parsing.lists import are_lists, are_weighted, likeliest_separator, proven_separator
from autoctr.data.parsing.numbers import could_be_numbers, read_numbers
from autoctr.data.parsing.vectors import are_vectors
from autoctr.data.preprocessing.roles import history_targets
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.names import declared_kinds

_TIME_WORDS = "time timestamp ts date datetime dt hour day epoch unixtime at"
_ID_WORDS = (
    "id ids uid uuid guid key code zip zipcode postcode sku user item type category city country region "
    "userid itemid adid movieid sessionid"
)
_QUANTITY_WORDS = (
    "age count cnt num price cost amount duration seconds minutes days total sum length score "
    "income balance salary revenue clicks views visits impressions quantity qty"
)
_INDEX_NAME = r"column1|unnamed: \d+|__index_level_\d+__|index|idx|row_?(num|number|nr)?|#"
_CATEGORICAL, _NUMERIC = ColumnPlan(kind="categorical"), ColumnPlan(kind="numeric")
_ROW_ID = ColumnPlan(kind="ignored", reason="nearly unique, like a row id")


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name.partition(":")[0]).lower()) or [""]


def is_named_like_time(name: str) -> bool:
    return any(word in _TIME_WORDS.split() for word in _words(name)) and not _is_named_like_id(name)


def _is_named_like_id(name: str) -> bool:
    return _words(name)[-1] in _ID_WORDS.split()


def _is_named_like_quantity(name: str) -> bool:
    words = _words(name)
    return words[-1] in _QUANTITY_WORDS.split() or words[0] in ("n", "num", "count", "total", "days")


def _is_nearly_unique(training: Cells) -> bool:
    counts = training.counts[~is_empty(training.values)]
    rows = counts.sum()
    return bool(rows >= 30 and np.count_nonzero(counts) >= 0.98 * rows and rows * 2 > len(training))


def _categorical(training: Cells) -> ColumnPlan:
    return _ROW_ID if _is_nearly_unique(training) else _CATEGORICAL


@dataclass(frozen=True)
class ColumnRules:
    config: DataConfig  # its plan lists the time columns
    staged: StagedRows
    used: Mask
    trains: Mask
    version: int

    def plan(self, name: str) -> ColumnPlan | None:
        """None if the config leaves nothing open."""
        by_format: Any = self.staged.sources[0].kinds.get(name)
        if self.version == 1 and not re.fullmatch(r"(field|value)\d+", name):
            by_format = None
        if name in self.config.columns:
            return self._of_declared(name, by_format)
        if name in history_targets(self.config):
            return _CATEGORICAL
        time, head = self.config.planned(name), self.staged.head(name)
        looks_like_vectors = len(head) > 1 and not time and are_vectors(head) and not could_be_numbers(head)
        if self.version == 2 and (by_format == "vector" if by_format else looks_like_vectors):
            return ColumnPlan(kind="vector")
        cells = self.staged.column(name)
        if np.count_nonzero(cells.keys[self.trains].counts) == 1:
            return ColumnPlan(kind="ignored", reason="constant")
        if time or not by_format:
            return time or self._by_values(name, cells, cells[self.trains])
        weighted, separator = (
            by_format == "weighted",
            " " if declared_kinds([name]).get(name) == "multi" else None,
        )
        return ColumnPlan(kind="multi" if weighted else by_format, separator=separator, weighted=weighted)

    def _of_declared(self, name: str, by_format: str | None) -> ColumnPlan | None:
        if (column := self.config.columns[name]).kind not in ("multi", "history"):
            return None
        cells = self.staged.column(name)
        values = cells.values.filter(cells[self.trains].counts > 0)
        separator = column.separator or likeliest_separator(values)
        may_weigh = self.version == 2 and column.kind == "multi"
        weighted = may_weigh and (by_format == "weighted" or are_weighted(values, separator))
        return ColumnPlan(kind=column.kind, separator=separator, weighted=weighted)

    def _by_values(self, name: str, cells: Cells, training: Cells) -> ColumnPlan:
        present = np.bincount(cells.codes[self.used], minlength=len(cells.values)) > 0
        values = cells.values.filter(present)
        may_weigh = self.version == 2 and matches(values[:200], "[:=]").any()
        if may_weigh and are_weighted(values, separator := likeliest_separator(values)):
            return ColumnPlan(kind="multi", separator=separator, weighted=True)
        if are_lists(values):
            return ColumnPlan(kind="multi")
        if could_be_numbers(cells.values):
            numbers, is_text = read_numbers(cells, self.staged.decimal(name))
            is_text |= matches(cells.values, r"^\s*(--|[–—<>])")  # missing now, but text then
            if not (is_text & present).any():
                return self._of_numbers(name, training, numbers, present & ~np.isnan(numbers))
        separator = proven_separator(cells.values.filter(training.counts > 0))
        return ColumnPlan(kind="multi", separator=separator) if separator else _categorical(training)

    def _of_numbers(self, name: str, training: Cells, numbers: Floats, present: Mask) -> ColumnPlan:
        spelt, known = pc.utf8_trim_whitespace(training.values).filter(present), numbers[present]
        is_id, is_quantity = _is_named_like_id(name), _is_named_like_quantity(name)
        if not present.any() or matches(spelt, r"^(0\d+|\d{2,}e\d+|\de\d{4,})$").any():
            return _categorical(training)
        if (known != np.floor(known)).any():
            are_codes = self.version == 2 and not is_quantity and self._are_codes(name, spelt, known)
            return _categorical(training) if are_codes else _NUMERIC
        if np.abs(known).max() >= 2**53:
            are_codes = is_id or (bool(matches(spelt, r"^-?\d+$").all()) and not is_quantity)
            return _categorical(training) if are_codes else _NUMERIC
        if _is_nearly_unique(training):
            has_header = self.version == 1 or self.staged.sources[0].parts[0].has_header is not False
            is_running = np.ptp(known) + 1 <= len(self.staged) and not is_quantity
            if is_running or (has_header and re.fullmatch(_INDEX_NAME, name.lower())):
                return _ROW_ID
        if is_id or is_quantity:
            return _categorical(training) if is_id else _NUMERIC
        return self._of_whole_numbers(training, numbers, present & (training.counts > 0))

    def _are_codes(self, name: str, spelt: pa.Array, numbers: Floats) -> bool:
        is_text = name in self.staged.sources[0].stored_as_text
        is_long = matches(spelt, r"^\d{6,}\.\d{9,}$").mean() > 0.5
        merges = len(as_keys(spelt).unique()) > len(np.unique(numbers))
        return bool(
            (is_long and (is_text or len(spelt) < len(self.staged) / 2))
            or "version" in name.lower()
            or (is_text and _is_named_like_id(name))
            or (merges and len(spelt) <= (200 if is_text else 20))
        )

    def _of_whole_numbers(self, training: Cells, numbers: Floats, seen: Mask) -> ColumnPlan:
        values, positions = np.unique(numbers[seen].astype(np.int64), return_inverse=True)
        counts = np.bincount(positions, training.counts[seen]).astype(np.int64)
        is_quantity, is_doubtful = _guess(values, counts)
        if self.version == 1 or not is_doubtful:
            return _NUMERIC if is_quantity else _categorical(training)
        if _is_nearly_unique(training):
            return _NUMERIC
        are_ranks = (len(values) > 24 or values[0] > 0) and len(values) >= 0.9 * (np.ptp(values) + 1)
        if is_quantity and not are_ranks:
            return ColumnPlan(kind="numeric", also="categorical")
        return ColumnPlan(kind="categorical", also="numeric")


def _guess(values: NDArray[np.int64], counts: NDArray[np.int64]) -> tuple[bool, bool]:
    """Whether these ascending whole numbers were taken for a quantity, and whether that was in doubt."""
    if len(values) <= 2:
        return False, False
    peak = int(counts.argmax())
    starts_like_ranks = bool(0 <= values[0] <= 2 and peak <= 2)
    steps = (values - values[0]) // np.gcd.reduce(values - values[0])
    if len(steps) >= 150 and len(steps) >= 0.9 * (steps[-1] + 1):
        return False, True
    if len(values) > max(12, counts.sum() / 2) and steps[-1] > 1.5 * len(steps):
        return True, False
    if len(steps) >= 12 and counts.min() != counts.max():
        median = steps[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
        _, inverse, ties = np.unique(counts, return_inverse=True, return_counts=True)
        thins_out = np.corrcoef(np.arange(len(steps)), (np.cumsum(ties) - ties / 2)[inverse])[0, 1] < -0.4
        if thins_out and median < 0.05 * steps[-1] and np.median(steps) < 0.3 * steps[-1]:
            return True, starts_like_ranks
    adjacent = np.diff(steps) == 1
    below, above = np.append(0, counts[:-1] * adjacent), np.append(counts[1:] * adjacent, 0)
    stands_out = counts > 1.5 * np.where(np.arange(len(counts)) < peak, above, below) + np.sqrt(6.0 * counts)
    stands_out[peak] = below[peak] == above[peak] == 0
    ends_abruptly = len(values) <= 12 and (counts[:-1][~adjacent] >= 20).any()
    if ends_abruptly or stands_out.sum() > 0.15 * (counts >= 6).sum():
        return False, False
    if counts[-max(1, len(counts) // 10) :].mean() * 4 > counts[peak] or counts[peak] < 6:
        return False, len(values) > 12
    return True, starts_like_ranks
