"""The columns that are not features: label, weight and group."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.config.data import DataConfig
from autoctr.config.outcomes import LabelConfig
from autoctr.data.parsing.cells import CellError, Cells, as_keys, is_among, is_empty, stable_hash, texts
from autoctr.data.parsing.numbers import is_missing, read_numbers
from autoctr.errors import AutoCTRError, suggest

DROPPED = -1  # a rating between the two thresholds
UNREADABLE = -2

_YES = ("1", "+1", "true", "t", "yes", "y")
_NO = ("0", "-1", "false", "f", "no", "n")
_HEAVIEST = 1e30  # sums of weights must fit float32


def _label_keys(cells: Cells) -> Cells:
    lower = pc.utf8_lower(cells.keys.values)
    return cells.keys.renamed(pc.replace_substring_regex(lower, r"^(-?\d+),0+$", r"\1"))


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
        """If only the positive value is configured, the commonest other value becomes the negative one."""
        positive, negative = _configured_keys(config.positive), _configured_keys(config.negative)
        key = "data" if isinstance(config, DataConfig) else f"data.outcomes.{column}"
        if positive:
            spelt = _label_keys(cells)
            named = is_among(spelt.values, positive)
            if not spelt.counts[named].any():
                found = spelt.values.take(np.argsort(-spelt.counts)[:50]).to_pylist()
                raise AutoCTRError(
                    f"No row has '{config.positive[0]}', which {key}.positive names, in the label "
                    f"'{column}'. {suggest(positive[0], found)}"
                )
            others = np.where(named | is_empty(spelt.values), 0, spelt.counts)
            if not negative and others.any():
                negative = [spelt.values[int(others.argmax())].as_py()]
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
        negative = is_among(cells.values, self.negative if self.positive else _NO)
        if not self.positive:
            zero, minus_one = (is_among(cells.values, [value]) for value in ("0", "-1"))
            rarer = min(minus_one, zero, key=lambda chosen: int(cells.counts[chosen].sum()))
            negative &= ~rarer  # a column with both 0 and -1 has three values, which is an error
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


def read_counts(cells: Cells, decimal: str | None) -> NDArray[np.int64]:
    counts = read_numbers(cells, decimal).values
    valid = (counts >= 0) & (counts < 2**53) & (np.floor(counts) == counts)
    if not valid[cells.codes].all():
        row, value = cells.first(~valid)
        raise CellError(
            row, f"with data.impressions this is a count, a whole number from 0 up, not '{value}'."
        )
    return np.where(valid, counts, 0).astype(np.int64)[cells.codes]
