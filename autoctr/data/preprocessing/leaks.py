"""Finding the columns that give a label away, from their cells in a sample of the training rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.config.outcomes import LabelConfig
from autoctr.data.parsing.cells import CellError, Cells, Floats, Integers, Mask
from autoctr.data.parsing.identity import mixed
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.parsing.lists import are_lists, as_separators, proven_separator, split_entries
from autoctr.data.parsing.numbers import could_be_numbers, is_missing, read_numbers
from autoctr.data.parsing.vectors import are_vectors, read_vectors, usual_size
from autoctr.data.preprocessing import leak_signs as signs
from autoctr.data.preprocessing.leak_signs import Outcomes
from autoctr.data.preprocessing.log import Log
from autoctr.data.readers.names import words_of

_MOST_ROWS = 20_000  # of each class
_FEWEST_ROWS = 10
_MOST_VECTOR_CELLS = 2_000_000
_MOST_ENTRIES = 32
_SUSPICIOUS_AUC = 0.97
_OUTCOME_WORDS = (
    "like liked follow comment forward share shared hate dislike enter stay dwell play watch hover "
    "purchase purchased buy bought convert converted conversion conversions conv revenue"
)
_UNIT_WORDS = "is was profile time ms sec seconds duration value amount"
_REPORT_WORDS = "all cost per rate"  # beside counts, these describe the same impressions too


class Leak(NamedTuple):
    label: str
    sign: str
    kind: str  # what to declare the column as, to keep it
    is_sure: bool = True


@dataclass(frozen=True)
class _Column:
    """A column's cells in some rows. Its kind is not decided yet, so it is read in every way that fits."""

    log: Log
    name: str
    rows: Integers

    @cached_property
    def cells(self) -> Cells:
        return self.log.staged.cells(self.name, self.rows).keys

    @cached_property
    def numbers(self) -> Floats | None:
        with suppress(CellError):  # which is reported when the column is fitted
            if could_be_numbers(self.cells.values):
                return read_numbers(self.cells, self.log.staged.decimal(self.name)).values[self.cells.codes]
        return None

    @cached_property
    def is_empty(self) -> Mask:
        return is_missing(self.cells.values)[self.cells.codes]

    @cached_property
    def kind(self) -> str:
        if self.name in self.log.times and self.log.times[self.name].digits != "counter":
            return "time"
        if self.numbers is not None:
            return "numeric"
        if are_vectors(self.cells.values[:200]):
            return "vector"
        return "multi" if are_lists(self.cells.values) or self._separator else "categorical"

    @cached_property
    def _separator(self) -> str | None:
        return proven_separator(self.cells.values)

    def entry_flags(self) -> Iterator[Mask]:
        """For each of a list's commonest entries, the rows that hold it."""
        is_weighted = self.log.staged.sources[0].kinds.get(self.name) == "weighted"
        entries = split_entries(self.cells.values, as_separators(self._separator), weighted=is_weighted)
        for key in np.argsort(-entries.counts(self.cells.counts))[:_MOST_ENTRIES]:
            holders = np.bincount(entries.owners[entries.keys.codes == key], minlength=len(self.cells.values))
            yield (holders > 0)[self.cells.codes]

    def vectors(self) -> NDArray[np.float32]:
        return read_vectors(self.cells.values, usual_size(self.cells.values[:200])).values[self.cells.codes]


def find_leaks(log: Log, columns: Sequence[str], trains: Mask, units: Integers | None) -> dict[str, Leak]:
    """`trains` marks the rows to judge by. Rows with equal `units` depend on each other."""
    found: dict[str, Leak] = {}
    for label, labels in _labels(log, trains):
        rows = _sampled(labels, _MOST_ROWS)
        if np.bincount(labels[rows], minlength=2).min() < _FEWEST_ROWS:
            continue
        numbers: dict[str, Floats] = {}
        repeats: dict[str, Integers] = {}
        for name in columns:
            if name in found and found[name].is_sure:
                continue
            own = rows
            if log.staged.holds_vectors(name):
                own = _sampled(
                    labels, min(_MOST_ROWS, _MOST_VECTOR_CELLS // usual_size(log.staged.head(name)))
                )
            column = _Column(log, name, own)
            sign, auc = _judged(column, _outcomes(log, labels, own, units))
            if sign or auc >= _SUSPICIOUS_AUC:
                is_sure = bool(sign) or auc >= signs.PERFECT_AUC
                found[name] = Leak(label, sign or f"alone it reaches AUC {auc:.3f}", column.kind, is_sure)
            elif column.kind == "numeric" and column.numbers is not None and len(column.cells.values) > 2:
                numbers[name] = np.nan_to_num(column.numbers, nan=np.inf)
            if column.kind in ("numeric", "categorical") and (pairs := _repeats(column.cells)) is not None:
                repeats[name] = pairs
        for name, sign in _counted_from_labels(log, labels, numbers, repeats):
            found[name] = Leak(label, sign, "numeric")
    return found


def _labels(log: Log, trains: Mask) -> Iterator[tuple[str, NDArray[np.int8]]]:
    """Each label's outcomes, which are below 0 where they are not to be looked at."""
    yield log.rule.column, np.where(trains, log.labels, -1).astype(np.int8)
    for name in log.config.labels[1:]:
        cells = log.staged.column(name)[trains]
        filled = cells[~is_missing(cells.values)[cells.codes]]
        labels = np.full(len(trains), -1, np.int8)
        with suppress(CellError):
            rule = LabelRule.fit(log.config.outcomes.get(name, LabelConfig()), name, filled)
            labels[trains] = rule.read(cells, log.staged.decimal(name))
        yield name, labels


def _sampled(labels: NDArray[np.int8], most: int) -> NDArray[np.intp]:
    random, classes = np.random.default_rng(0), (np.flatnonzero(labels == one) for one in (0, 1))
    picks = [random.choice(rows, most, replace=False) if len(rows) > most else rows for rows in classes]
    return np.sort(np.concatenate(picks))


def _outcomes(log: Log, labels: NDArray[np.int8], rows: NDArray[np.intp], units: Integers | None) -> Outcomes:
    totals = np.array([np.count_nonzero(labels == one) for one in (0, 1)], float)
    totals *= (1 / log.config.source_negative_rate, 1)
    weights = totals / np.bincount(labels[rows]) * (1 if log.class_weights is None else log.class_weights)
    halves = mixed((rows if units is None else units[rows]).astype(np.uint64)) % 2 == 0
    return Outcomes(labels[rows], weights, halves)


def _is_named_as_outcome(name: str, fillers: str = _UNIT_WORDS) -> bool:
    """Any other word, as in `past_purchase` or `like_count`, may make it known beforehand."""
    words = set(words_of(name)) - set(fillers.split())
    return bool(words) and words <= set(_OUTCOME_WORDS.split()) and not any(map(str.isdigit, name))


def _judged(column: _Column, sample: Outcomes) -> tuple[str | None, float]:
    """The sign of a leak, if any, and the AUC of the column alone."""
    codes = column.cells.codes
    if len(column.cells.values) < 2:
        return None, 0.5
    table = sample.table(codes)
    is_set = codes != table[:, 0].argmax()  # it differs from what it usually is without a click
    found = [signs.flag_leaps(sample, is_set), signs.flag_leaps(sample, column.is_empty)]
    found.append(signs.category_leaps(sample, codes))
    numbers = [] if column.numbers is None or column.kind == "time" else [column.numbers]
    if column.kind == "vector":
        vectors = column.vectors()
        gaps = np.abs(np.nan_to_num(np.subtract(*(_means(vectors[sample.labels == one]) for one in (0, 1)))))
        telling = np.argsort(-gaps / (np.nan_to_num(vectors).std(0) + 1e-9))[:_MOST_ENTRIES]
        numbers = [signs.linear_scores(sample, vectors), *vectors.T[telling].astype(np.float64)]
    elif column.kind == "multi":
        found += [signs.flag_leaps(sample, flag, least_share=0.1) for flag in column.entry_flags()]
    found += [signs.number_leaps(sample, one) for one in numbers]
    auc = max([signs.category_auc(sample, codes), *(signs.number_auc(sample, one) for one in numbers)])
    if _is_named_as_outcome(column.name) and (auc >= 0.75 or signs.is_far_likelier(sample, is_set)):
        found.append("it is named as an outcome, and comes far more often with a click")
    return next(filter(None, found), None), auc


def _means(vectors: NDArray[np.float32]) -> Floats:
    return np.nan_to_num(vectors, posinf=0, neginf=0).mean(0, dtype=np.float64)


def _repeats(cells: Cells) -> Integers | None:
    """[2, values]: two rows for each of some values that repeat, if these are many, as an id's are."""
    if len(repeated := np.flatnonzero(cells.counts > 1)) < _MOST_ENTRIES:
        return None
    order, ends = np.argsort(cells.codes, kind="stable"), np.cumsum(cells.counts)
    return np.array([order[(ends - cells.counts)[repeated]], order[ends[repeated] - 1]])[:, -1000:]


def _counted_from_labels(
    log: Log, labels: NDArray[np.int8], numbers: dict[str, Floats], repeats: dict[str, Integers]
) -> Iterator[tuple[str, str]]:
    """The `numbers` that total the clicks of an id which determines them, or of a line of counts."""
    rows = np.flatnonzero(labels >= 0)

    @cache
    def totals(key: str | None) -> tuple[Integers, Floats, Floats, Floats]:
        """For some of the key's values: a row that has it, its impressions and clicks, and all its rows."""
        every = np.arange(len(labels))
        codes = log.staged.lines_of(every) if key is None else log.staged.column(key).keys.codes
        values, firsts, shown = np.unique(codes[rows], return_index=True, return_counts=True)
        picks = np.argsort(firsts)[:: len(values) // (5 * _MOST_ROWS) + 1]
        clicks, in_log = np.bincount(codes[rows], labels[rows]), np.bincount(codes).astype(float)
        return rows[firsts[picks]], shown[picks].astype(float), clicks[values[picks]], in_log[values[picks]]

    def signs_of(name: str) -> Iterator[str | None]:
        own = numbers[name]
        keys = [key for key, (first, last) in repeats.items() if (own[first] == own[last]).all()]
        if log.config.impressions and _is_named_as_outcome(name, f"{_UNIT_WORDS} {_REPORT_WORDS}"):
            yield "it is named as an outcome of the same impressions"
        for key in [*([None] if log.config.impressions else []), *keys]:
            holders, shown, clicks, in_log = totals(key)
            if (values := _Column(log, name, holders).numbers) is not None:
                yield signs.knows_the_luck(shown, clicks, in_log, values)
                if key is None:
                    yield signs.marks_lines_without_clicks(shown, clicks, np.nan_to_num(values) == 0)

    for name in numbers:
        if sign := next(filter(None, signs_of(name)), None):
            yield name, sign
