"""Encoding one batch after another. Training and prediction both go through here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from autoctr.data.history import Events
from autoctr.data.plan import Plan
from autoctr.data.schema import PADDING, UNKNOWN, Rows, SequenceField
from autoctr.data.sources.source import Batch
from autoctr.data.values.cells import CellError, Cells, Floats, Mask, cross
from autoctr.data.values.labels import Tally, read_groups, read_weights
from autoctr.data.values.lists import likeliest_separator, split_entries
from autoctr.data.values.numbers import Numbers, read_numbers
from autoctr.data.values.times import read_times, time_part, with_setting
from autoctr.data.vocabulary import Hashed, Table
from autoctr.errors import AutoCTRError

Place = Callable[[int], str]


@contextmanager
def placing_errors(batch: Batch, column: str, place: Place) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise AutoCTRError(f"{place(batch.first_row + error.row)}, column '{column}': {error}") from None


class Transform:
    """One pass over a source. It remembers what could not be read and what had no id."""

    def __init__(
        self,
        plan: Plan,
        vocabularies: Mapping[str, Table | Hashed],
        events: Mapping[str, Events],
        date_format: str | None,
    ) -> None:
        self._plan, self._vocabularies, self._events = plan, vocabularies, events
        self._time_formats = {name: with_setting(known, date_format) for name, known in plan.times.items()}
        self._unreadable: dict[tuple[str, str], Tally] = defaultdict(Tally)
        self._values: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()

    @property
    def unseen(self) -> dict[str, float]:
        return {name: self._unknown[name] / max(count, 1) for name, count in self._values.items()}

    def warnings(self, line: Place) -> list[str]:
        return [
            f"'{name}' is not a {noun} in {tally.describe('row')} at {line(tally.row)}. Read as missing."
            for (name, noun), tally in self._unreadable.items()
            if tally.count
        ]

    def _checked(self, batch: Batch, name: str, read: Numbers, noun: str, used: Mask) -> Floats:
        """A few unreadable cells are missing values. Mostly unreadable cells mean the wrong column."""
        cells = batch.columns[name]
        if read.is_text.any():
            unreadable = read.is_text[cells.codes] & used
            if unreadable.sum() * 2 > len(cells):
                row, value = cells.first(read.is_text)
                remedy = "Set data.date_format to its pattern." if noun == "time" else "Check the column."
                raise CellError(row, f"'{value}' is not a {noun}, nor are most cells here. {remedy}")
            self._unreadable[name, noun].add(cells, unreadable, batch.first_row)
        return read.values[cells.codes]

    def _count_unknown(self, name: str, ids: NDArray[np.int32]) -> None:
        self._values[name] += int(np.count_nonzero(ids != PADDING))
        self._unknown[name] += int(np.count_nonzero(ids == UNKNOWN))

    def _sequence(
        self, field: SequenceField, batch: Batch, seconds: Mapping[str, Floats]
    ) -> NDArray[np.int32]:
        if history := self._plan.histories.get(field.name):
            users = batch.columns[history.user].keys
            return self._events[field.name].before(users, seconds[history.time], field.length)
        cells = batch.columns[field.name]
        entries = split_entries(cells.values, self._plan.separators[field.name] or foreign_separator(cells))
        ids = self._vocabularies[field.vocabulary].ids(entries.keys.values)
        padded = entries.padded(ids, field.length, keep="last" if field.kind == "history" else "first")
        return padded[cells.codes]

    def __call__(self, batch: Batch, used: Mask, labels: NDArray[np.int8] | None, place: Place) -> Rows:
        """The `used` rows of the batch, with weights and groups if there are `labels`."""
        plan, schema, columns = self._plan, self._plan.fields, batch.columns
        rows = slice(None) if used.all() else used
        count = int(used.sum())

        seconds = {}
        for name, known in self._time_formats.items():
            with placing_errors(batch, name, place):
                read, self._time_formats[name] = read_times(columns[name], known)
                seconds[name] = self._checked(batch, name, read, "time", used)

        ids = np.empty((len(schema.categorical), count), np.int32)
        for field, own in zip(schema.categorical, ids, strict=True):
            keys = cross(
                [
                    time_part(seconds[one.column], one.part) if one.part else columns[one.column].keys
                    for one in plan.inputs[field.name]
                ]
            )
            own[:] = self._vocabularies[field.vocabulary].ids(keys.values).take(keys.codes[rows])
            self._count_unknown(field.name, own)

        values = np.empty((len(schema.numeric), count))
        for position, name in enumerate(field.name for field in schema.numeric):
            with placing_errors(batch, name, place):
                read = read_numbers(columns[name], batch.decimals[name] or plan.decimal)
                values[position] = self._checked(batch, name, read, "number", used)[rows]

        sequences = [np.empty((count, 0), np.int32)]
        for sequence in schema.sequences:
            sequences.append(self._sequence(sequence, batch, seconds)[rows])
            self._count_unknown(sequence.name, sequences[-1])

        features = (np.ascontiguousarray(ids.T), np.ascontiguousarray(values.T), np.hstack(sequences))
        if labels is None:
            return Rows(*features)
        weights = groups = None
        if plan.weight in columns:
            with placing_errors(batch, plan.weight, place):
                weights = read_weights(columns[plan.weight], batch.decimals[plan.weight], used)[rows]
        if plan.group in columns:
            groups = read_groups(columns[plan.group])[rows]
        return Rows(*features, labels[rows].astype(np.uint8), weights, groups)


def foreign_separator(cells: Cells) -> str | None:
    """For a field trained on typed lists and now given as text. Commas and spaces may belong to entries."""
    separator = likeliest_separator(cells.values)
    return separator if separator in ("|", "^", ";") else None
