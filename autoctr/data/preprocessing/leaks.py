"""Finding the columns that give a label away, from their cells in a sample of the training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.cells import CellError, Cells, Floats, Integers, Mask
from autoctr.data.parsing.identity import Hashes, mixed, text_hashes
from autoctr.data.parsing.lists import Entries, are_lists, as_separators, proven_separator, split_entries
from autoctr.data.parsing.numbers import could_be_numbers, is_missing, read_numbers
from autoctr.data.parsing.rewriting import units_of, without_unit
from autoctr.data.parsing.vectors import read_vectors, usual_size
from autoctr.data.preprocessing import leak_signs as signs
from autoctr.data.preprocessing.leak_signs import Outcomes
from autoctr.data.preprocessing.log import Log
from autoctr.data.preprocessing.outcomes import later_rule
from autoctr.data.preprocessing.requests import names_something_lasting
from autoctr.data.readers.names import words_of
from autoctr.data.threads import cached

_MOST_ROWS = 20_000  # of each class
_MOST_IDS = 100_000
_MOST_PROBED_ROWS = 1_000_000
_FEWEST_ROWS = 10
_MOST_VECTOR_CELLS = 2_000_000
_MOST_ENTRIES = 32
_PROBED_CLICKS = 200
_MOST_KEYS = 8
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


@dataclass(frozen=True)
class _Column:
    """A column's cells in some rows. Its kind is not decided yet, so it is read in every way that fits."""

    log: Log
    name: str
    rows: Integers

    @cached
    def cells(self) -> Cells:
        cells = self.log.staged.cells(self.name, self.rows)
        units = units_of(cells.values)
        return (without_unit(cells, units[0]) if len(units) == 1 else cells).keys

    @cached
    def numbers(self) -> Floats | None:
        with suppress(CellError):  # which is reported when the column is fitted
            if could_be_numbers(self.cells.values):
                return read_numbers(self.cells, self.log.staged.decimal(self.name)).values[self.cells.codes]
        return None

    @cached
    def is_empty(self) -> Mask:
        return is_missing(self.cells.values)[self.cells.codes]

    @cached
    def kind(self) -> str:
        if self.name in self.log.times and not self.log.times[self.name].is_counter:
            return "time"
        if self.numbers is not None:
            return "numeric"
        if self.log.staged.holds_vectors(self.name):
            return "vector"
        return "multi" if are_lists(self.cells.values) or self._separator else "categorical"

    @cached
    def _separator(self) -> str | None:
        return proven_separator(self.cells.values)

    @cached
    def entries(self) -> Entries:
        is_weighted = self.log.staged.sources[0].kinds.get(self.name) == "weighted"
        return split_entries(self.cells.values, as_separators(self._separator), weighted=is_weighted)

    def entry_flags(self) -> Iterator[Mask]:
        """For each of a list's commonest entries, the rows that hold it."""
        entries, size = self.entries, len(self.cells.values)
        for key in np.argsort(-entries.counts(self.cells.counts))[:_MOST_ENTRIES]:
            yield (np.bincount(entries.owners[entries.keys.codes == key], minlength=size) > 0)[
                self.cells.codes
            ]

    def marks(self, places: Integers) -> Hashes:
        """A hash of each of these places in the sample with each value that it holds."""
        codes = self.cells.codes[places]
        if self.kind != "multi":
            return text_hashes(self.cells.values.take(codes)) + mixed(places.astype(np.uint64))
        lengths = self.entries.lengths[codes]
        shifts = np.cumsum(self.entries.lengths)[codes] - np.cumsum(lengths)
        keys = self.entries.keys[np.repeat(shifts, lengths) + np.arange(lengths.sum())]
        return text_hashes(keys.values)[keys.codes] + mixed(np.repeat(places, lengths).astype(np.uint64))

    def vectors(self) -> NDArray[np.float32]:
        size = usual_size(self.log.staged.head(self.name))
        return read_vectors(self.cells.values, size, padded=True).values[self.cells.codes]


def find_leaks(log: Log, columns: Sequence[str], trains: Mask, units: Integers | None) -> dict[str, Leak]:
    """`trains` marks the rows to judge by. Rows with equal `units` depend on each other."""
    found: dict[str, Leak] = {}
    for label, labels in _labels(log, trains):
        if min(np.count_nonzero(labels == one) for one in (0, 1)) < _FEWEST_ROWS:
            continue
        rows = _sampled(labels, _MOST_ROWS)
        sample, cleared = _outcomes(log, labels, rows, units), []
        judge = partial(_judged, log, labels, units, rows, sample)
        for column, sign in log.staged.map(judge, [one for one in columns if one not in found]):
            if sign:
                found[column.name] = Leak(label, sign, column.kind)
            elif column.rows is rows:
                cleared.append(column)
        for column, sign in (
            *_counted_from_labels(log, labels, cleared),
            *_naming_the_choice(cleared, sample),
            *_running_totals(log, cleared, sample),
        ):
            found[column.name] = Leak(label, sign, column.kind)
    return found


def _judged(
    log: Log, labels: NDArray[np.int8], units: Integers | None, rows: Integers, sample: Outcomes, name: str
) -> tuple[_Column, str | None]:
    if log.staged.holds_vectors(name):
        rows = _sampled(labels, min(_MOST_ROWS, _MOST_VECTOR_CELLS // usual_size(log.staged.head(name))))
        sample = _outcomes(log, labels, rows, units)
    column = _Column(log, name, rows)
    return column, _sign_in(column, sample)


def _labels(log: Log, trains: Mask) -> Iterator[tuple[str, NDArray[np.int8]]]:
    """Each label's outcomes, which are below 0 where they are not to be looked at."""
    yield log.rule.column, np.where(trains, log.labels, -1).astype(np.int8)
    for name in log.config.labels[1:]:
        cells = log.staged.column(name)[trains]
        labels = np.full(len(trains), -1, np.int8)
        with suppress(CellError):
            labels[trains] = later_rule(log.config, name, cells).read(cells, log.staged.decimal(name))
        yield name, labels


def _sampled(labels: NDArray[np.int8], most: int) -> NDArray[np.intp]:
    random, classes = np.random.default_rng(0), (np.flatnonzero(labels == one) for one in (0, 1))
    picks = [random.choice(rows, most, replace=False) if len(rows) > most else rows for rows in classes]
    return np.sort(np.concatenate(picks))


def _outcomes(log: Log, labels: NDArray[np.int8], rows: Integers, units: Integers | None) -> Outcomes:
    totals = np.array([np.count_nonzero(labels == one) for one in (0, 1)], float)
    totals *= (1 / log.config.source_negative_rate, 1)
    weights = totals / np.bincount(labels[rows]) * (1 if log.class_weights is None else log.class_weights)
    halves = mixed((rows if units is None else units[rows]).astype(np.uint64)) % 2 == 0
    return Outcomes(labels[rows], weights, halves)


def _is_named_as_outcome(name: str, fillers: str = _UNIT_WORDS) -> bool:
    """Any other word, as in `past_purchase` or `like_count`, may make it known beforehand."""
    words = set(words_of(name)) - set(fillers.split())
    return bool(words) and words <= set(_OUTCOME_WORDS.split()) and not any(map(str.isdigit, name))


def _sign_in(column: _Column, sample: Outcomes) -> str | None:
    codes = column.cells.codes
    if len(column.cells.values) < 2:
        return None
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
    found.append(signs.is_nearly_perfect(sample, auc))
    if _is_named_as_outcome(column.name) and (auc >= 0.75 or signs.is_far_likelier(sample, is_set)):
        found.append("it is named as an outcome, and comes far more often with a click")
    return next(filter(None, found), None)


def _means(vectors: NDArray[np.float32]) -> Floats:
    return np.nan_to_num(vectors, posinf=0, neginf=0).mean(0, dtype=np.float64)


def _repeats(cells: Cells) -> Integers | None:
    """[2, values]: two rows for each of some values that repeat, if these are many, as an id's are."""
    if len(repeated := np.flatnonzero(cells.counts > 1)) < _MOST_ENTRIES:
        return None
    order, ends = np.argsort(cells.codes, kind="stable"), np.cumsum(cells.counts)
    return np.array([order[(ends - cells.counts)[repeated]], order[ends[repeated] - 1]])[:, -1000:]


def _counted_from_labels(
    log: Log, labels: NDArray[np.int8], columns: list[_Column]
) -> Iterator[tuple[_Column, str]]:
    """The numbers that total the clicks of an id which determines them, or of a line of counts."""
    is_judged, is_click = labels >= 0, labels == 1
    rows, impressions = np.flatnonzero(is_judged), log.config.impressions
    paired = zip(columns, log.staged.map(lambda one: _repeats(one.cells), columns), strict=True)
    repeats = {one.name: pairs for one, pairs in paired if pairs is not None}

    def numbers_at(name: str, holders: Integers) -> Floats:
        numbers = _Column(log, name, holders).numbers
        return np.full(len(holders), np.nan) if numbers is None else numbers

    @cache
    def of_lines(impressions: str) -> tuple[Integers, Floats, Floats]:
        """For some lines: a row of it, its impressions and its clicks."""
        holders = rows[np.diff(log.staged.lines_of(rows), prepend=-1) > 0]
        holders = holders[:: len(holders) // _MOST_IDS + 1]
        shown, clicks = (np.nan_to_num(numbers_at(name, holders)) for name in (impressions, log.rule.column))
        return holders, shown, clicks

    @cache
    def of_ids(key: str) -> tuple[Integers, Floats, Floats, Floats]:
        """The same for some of the key's values, and how many rows each has in the whole log."""
        keys = log.staged.column(key).keys
        counts = keys[is_judged].counts, keys[is_click].counts, keys.counts
        # Most values are in any large sample, and the rarest have too few rows to tell anything.
        probed = rows[:: len(rows) // _MOST_PROBED_ROWS + 1]
        codes, holders = keys[probed].codes, np.full(len(keys.values), -1)
        holders[codes] = np.arange(len(probed))
        holders = np.sort(holders[holders >= 0])
        holders = holders[:: len(holders) // _MOST_IDS + 1]
        own, clicks, in_log = (one[codes[holders]].astype(np.float64) for one in counts)
        holders = probed[holders]
        return holders, own, clicks, in_log

    def signs_of(column: _Column) -> Iterator[str | None]:
        if impressions:
            holders, shown, clicks = of_lines(impressions)
            numbers = numbers_at(column.name, holders)
            yield signs.knows_the_luck(shown, clicks, shown, numbers)
            yield signs.marks_lines_without_clicks(shown, clicks, np.nan_to_num(numbers) == 0)
            if _is_named_as_outcome(column.name, f"{_UNIT_WORDS} {_REPORT_WORDS}"):
                yield "it is named as an outcome of the same impressions"
        codes = column.cells.codes
        for key, (first, last) in repeats.items() if len(column.cells.values) > 2 else ():
            if (codes[first] == codes[last]).all():
                holders, shown, clicks, in_log = of_ids(key)
                yield signs.knows_the_luck(shown, clicks, in_log, numbers_at(column.name, holders))

    numeric = [column for column in columns if column.kind == "numeric"]
    found = log.staged.map(lambda column: next(filter(None, signs_of(column)), None), numeric)
    yield from ((column, sign) for column, sign in zip(numeric, found, strict=True) if sign)


def _running_totals(log: Log, columns: list[_Column], sample: Outcomes) -> Iterator[tuple[_Column, str]]:
    """An id's count or rate of clicks so far, if it takes in the row's own, rises just with a click."""
    if log.config.impressions or not columns:
        return
    rows = columns[0].rows
    in_time = np.argsort(log.clock[1][rows] if log.clock else rows, kind="stable")
    keys = [one for one in columns if np.count_nonzero(one.cells.counts > 1) >= _MOST_ENTRIES]
    keys.sort(key=lambda one: (not names_something_lasting(one.name), one.kind != "categorical"))
    for key in keys[:_MOST_KEYS]:
        order = in_time[np.argsort(key.cells.codes[in_time], kind="stable")]
        follows = np.flatnonzero(np.diff(key.cells.codes[order]) == 0)
        earlier, later = order[follows], order[follows + 1]
        steps = Outcomes(sample.labels[later], sample.class_weights, sample.halves[later])
        probed = np.flatnonzero(steps.labels)[:_PROBED_CLICKS]
        for column in columns if steps.totals.all() else ():
            if (numbers := column.numbers) is None:
                continue
            mostly_rises = 2 * np.sum(numbers[later[probed]] > numbers[earlier[probed]]) > len(probed)
            if mostly_rises and (sign := signs.flag_leaps(steps, numbers[later] > numbers[earlier], 0.5)):
                yield column, f"by rising since the last row of its '{key.name}', {sign}"


def _naming_the_choice(columns: list[_Column], sample: Outcomes) -> Iterator[tuple[_Column, str]]:
    """A column such as `clicked_item` says nothing alone, but holds the row's item just if it is clicked."""
    columns = [one for one in columns if len(one.cells.values) > 2]
    probed = np.flatnonzero(sample.labels)[:_PROBED_CLICKS]
    marks = [np.unique(one.marks(probed)) for one in columns]
    if len(marks) < 2:
        return
    order = np.argsort(joined := np.concatenate(marks), kind="stable")
    owners = np.repeat(np.arange(len(marks)), list(map(len, marks)))[order]
    meets = np.flatnonzero(np.diff(joined[order]) == 0)

    def likelihood(one: _Column) -> tuple[bool, bool, int]:
        """What was chosen is the same throughout a request."""
        changes = int(np.count_nonzero(np.diff(one.cells.codes)))
        return one.kind == "multi", "click" in one.name.lower(), -changes

    for pair, count in Counter(zip(owners[meets].tolist(), owners[meets + 1].tolist(), strict=True)).items():
        shown, chosen = sorted((columns[number] for number in pair), key=likelihood)
        if 2 * count > len(probed) and shown.kind != "multi":
            every = np.arange(len(sample.labels))
            if sign := signs.flag_leaps(
                sample, np.isin(shown.marks(every), chosen.marks(every)), least_share=0.5
            ):
                yield chosen, f"by holding the row's '{shown.name}', {sign}"
