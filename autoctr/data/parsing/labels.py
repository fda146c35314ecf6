"""The columns that are not features: label, counts, weight and group."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.config.data import DataConfig
from autoctr.config.outcomes import LabelConfig
from autoctr.data.parsing.cells import (
    CellError,
    Cells,
    Floats,
    Locator,
    Mask,
    as_keys,
    is_among,
    is_empty,
    matches,
    stable_hash,
    texts,
)
from autoctr.data.parsing.identity import mixed
from autoctr.data.parsing.numbers import MIXED, WHOLE, is_missing, read_numbers
from autoctr.errors import AutoCTRError, suggest

DROPPED = -1  # a rating between the two thresholds
UNREADABLE = -2

_YES = ("1", "+1", "true", "t", "yes", "y")
_NO = ("0", "false", "f", "no", "n")
_HEAVIEST = 1e30  # sums of weights must fit float32


def _label_keys(cells: Cells) -> Cells:
    lower = pc.utf8_lower(cells.keys.values)
    return cells.keys.renamed(pc.replace_substring_regex(lower, r"^(-?\d+),0+$", r"\1"))


def _occurs(values: tuple[str, ...], keys: Cells) -> bool:
    return bool(keys.counts[is_among(keys.values, values)].any())


def _configured_keys(values: tuple[str, ...]) -> list[str]:
    return pc.utf8_lower(as_keys(texts(values))).to_pylist()


class LabelRule(Settings):
    column: str
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    positive_from: float | None = None
    negative_up_to: float | None = None

    @classmethod
    def fit(cls, config: DataConfig | LabelConfig, column: str, cells: Cells) -> "LabelRule":
        """If only the positive value is configured, the negative one is 0, or else the commonest other."""
        positive, negative = _configured_keys(config.positive), _configured_keys(config.negative)
        key = "data" if isinstance(config, DataConfig) else f"data.outcomes.{column}"
        spelt = _label_keys(cells)
        if positive:
            named = is_among(spelt.values, positive)
            if not spelt.counts[named].any():
                found = spelt.values.take(np.argsort(-spelt.counts)[:50]).to_pylist()
                raise AutoCTRError(
                    f"No row has '{config.positive[0]}', which {key}.positive names, in the label "
                    f"'{column}'. {suggest(positive[0], found)}"
                )
            others = np.where(named | is_empty(spelt.values), 0, spelt.counts)
            if not negative and others.any():
                has_zero = "0" not in positive and _occurs(("0",), spelt)
                negative = ["0" if has_zero else spelt.values[int(others.argmax())].as_py()]
        elif config.positive_from is None and _occurs(("0",), spelt) and _occurs(("-1",), spelt):
            positive, negative = list(_YES), list(_NO)  # so -1 is no label even in a batch without a 0
        return cls(
            column=column,
            positive=tuple(positive),
            negative=tuple(negative),
            positive_from=config.positive_from,
            negative_up_to=config.negative_up_to if isinstance(config, DataConfig) else None,
        )

    def read(self, cells: Cells, decimal: str | None) -> NDArray[np.int8]:
        """1, 0, DROPPED or UNREADABLE for each row."""
        if self.positive_from is not None:
            ratings = read_numbers(cells, decimal).values
            low = (
                ratings < self.positive_from
                if self.negative_up_to is None
                else ratings <= self.negative_up_to
            )
            outcomes = np.select(
                [ratings >= self.positive_from, low, ~np.isnan(ratings)], [1, 0, DROPPED], UNREADABLE
            )
            return outcomes.astype(np.int8)[cells.codes]
        cells = _label_keys(cells)
        # Beside 0, which is always the non-click, -1 means something else, such as "not known".
        usual = _NO if _occurs(("0",), cells) else (*_NO, "-1")
        negative = is_among(cells.values, self.negative if self.positive else usual)
        outcomes = np.select([is_among(cells.values, self.positive or _YES), negative], [1, 0], UNREADABLE)
        return outcomes.astype(np.int8)[cells.codes]

    def remedy(self, value: str) -> str:
        if is_missing(texts([value]))[0]:
            return "Fill them in, or set data.skip_bad_rows=true to leave them out."
        if self.positive_from is not None:
            return "Ratings must be numbers. Correct them, or set data.skip_bad_rows=true to leave them out."
        if self.positive:
            return "List every value under data.positive or data.negative, or set data.skip_bad_rows=true."
        return (
            "Labels are 0/1, -1/1, true/false or yes/no. For counts of clicks set data.impressions to the "
            "column that counts the impressions, for ratings data.positive_from, and for other values "
            "data.positive; data.skip_bad_rows=true leaves such rows out."
        )


@dataclass
class BadCells:
    """Counts the cells that have one problem, and remembers the first."""

    count: int = 0
    row: int = 0
    value: str = ""

    def add(self, cells: Cells, rows: NDArray[np.bool_], first_row: int) -> None:
        if self.count == 0 and rows.any():
            row = int(rows.argmax())
            self.row, self.value = first_row + row, cells.values[int(cells.codes[row])].as_py()[:60]
        self.count += int(rows.sum())

    def describe(self, noun: str) -> str:
        shown = f"'{self.value}'" if self.value.strip() else "an empty cell"
        return f"{self.count:,} {noun if self.count == 1 else noun + 's'}, first {shown}"


def bad_label_error(rule: LabelRule, bad: BadCells, place: str) -> AutoCTRError:
    return AutoCTRError(
        f"{place}: the label '{rule.column}' is neither a click nor a non-click in {bad.describe('row')}. "
        f"{rule.remedy(bad.value)}"
    )


def bad_label_warning(rule: LabelRule, bad: BadCells, line: str) -> str:
    return f"The label '{rule.column}' cannot be read in {bad.describe('row')} at {line}. They were skipped."


def read_weights(cells: Cells, decimal: str | None, used: NDArray[np.bool_]) -> NDArray[np.float32]:
    weights = read_numbers(cells, decimal).values
    valid = (weights >= 0) & (weights <= _HEAVIEST)
    bad = BadCells()
    bad.add(cells, ~valid[cells.codes] & used, 0)
    if bad.count:
        raise CellError(bad.row, f"a weight must be a number from 0 to {_HEAVIEST:g}, not '{bad.value}'.")
    return np.where(valid, weights, 0).astype(np.float32)[cells.codes]


def read_groups(cells: Cells) -> NDArray[np.int64]:
    """Number the groups by a hash, so that batches and files agree without a table of all groups."""
    return stable_hash(cells.keys.values).view(np.int64)[cells.keys.codes]


def read_requests(cells: Cells, first_row: int = 0) -> NDArray[np.int64]:
    """A hash for each row's request. A row without one is a request of its own."""
    own = mixed(first_row + np.arange(len(cells), dtype=np.uint64)).view(np.int64)
    return np.where(is_missing(cells.values)[cells.codes], own, read_groups(cells))


class CountReader:
    """Reads the clicks and impressions of a log of counts, for the batches of one pass."""

    def __init__(self, label: str, impressions: str, place: Locator, *, skip_bad_rows: bool) -> None:
        self._label, self._impressions = label, impressions
        self._place, self._skip_bad_rows = place, skip_bad_rows
        self._blank, self._bad = BadCells(), BadCells()
        self._first_problem = ""

    def __call__(
        self, columns: Mapping[str, Cells], decimals: Mapping[str, str | None], first_row: int
    ) -> NDArray[np.int64]:
        """[rows, 2]: each row's non-clicks and clicks. A row that is skipped has none of either."""
        shown, _ = _counts(columns[self._impressions], decimals[self._impressions])
        clicks, is_blank = _counts(columns[self._label], decimals[self._label])
        is_bad = ~(clicks <= shown)
        if is_bad.any() and not self._bad.count:
            row = int(is_bad.argmax())
            name = self._impressions if np.isnan(shown[row]) else self._label
            self._first_problem = (
                f"'{columns[name][row : row + 1].to_arrow()[0].as_py()[:60]}' in '{name}' is not a count, "
                "a whole number from 0 up"
                if np.isnan(shown[row] + clicks[row])
                else f"{clicks[row]:,.0f} clicks are more than the {shown[row]:,.0f} impressions"
            )
            if not self._skip_bad_rows:
                raise AutoCTRError(
                    f"{self._place(first_row + row)}: {self._first_problem}. "
                    "Correct the row, or set data.skip_bad_rows=true to leave such rows out."
                )
        self._bad.add(columns[self._label], is_bad, first_row)
        self._blank.add(columns[self._label], is_blank & (shown > 0), first_row)
        return np.where(is_bad[:, None], 0, np.column_stack([shown - clicks, clicks])).astype(np.int64)

    def warnings(self, line: Locator) -> list[str]:
        bad, blank, found = self._bad, self._blank, []
        if bad.count:
            found.append(
                f"Rows with impossible counts were skipped: {bad.count:,}. "
                f"At {line(bad.row)}, {self._first_problem}."
            )
        if blank.count:
            found.append(
                f"'{self._label}' has no count in {blank.describe('row')} at {line(blank.row)}. Read as 0."
            )
        return found


def _counts(cells: Cells, decimal: str | None) -> tuple[Floats, Mask]:
    """Each row's count or else NaN, and whether its cell is blank, which is how reports write 0."""
    numbers, is_text = read_numbers(cells, WHOLE if decimal in (None, MIXED) else decimal)
    is_blank = np.isnan(numbers) & ~is_text & ~matches(cells.values, r"^\s*#")  # not a spreadsheet's error
    is_count = (numbers >= 0) & (numbers < 2**53) & (np.floor(numbers) == numbers)
    return np.select([is_count, is_blank], [numbers, 0], np.nan)[cells.codes], is_blank[cells.codes]
