"""Encoding batches of cells. Training, prediction and the export's scorer all go through here.

A row's encoding depends on the fitted encoder and on that row alone. Nothing is inferred from a batch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.issues import CellKind, EncodingIssues
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.tables import EncodingTables
from autoctr.data.encoding.vocabulary import IdLookup, TableLookup
from autoctr.data.parsing.cells import (
    Cells,
    Floats,
    Locator,
    Mask,
    are_plain_keys,
    cross,
    keys_of,
    locating_errors,
    texts,
)
from autoctr.data.parsing.labels import read_groups, read_weights
from autoctr.data.parsing.lists import Entries, as_separators, split_entries
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.offsets import checked_offsets
from autoctr.data.parsing.positions import PositionRule
from autoctr.data.parsing.rewriting import rewritten
from autoctr.data.parsing.times import LOCAL_PARTS, DateOrderCheck, read_times, time_part, with_date_format
from autoctr.data.parsing.vectors import read_vectors
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import (
    PADDING,
    UNKNOWN,
    CategoricalField,
    NumericField,
    Rows,
    SequenceField,
    VectorField,
)

MarkChooser = Callable[[CellBatch, NumericField], str | None]

_TIME = CellKind("time", " If that is a time, set data.date_format to its pattern.")


def entries_of(field: SequenceField, cells: Cells, plan: EncodingPlan, vocabulary: IdLookup) -> Entries:
    separators = as_separators(plan.separators[field.name]) or vocabulary.free_separators
    return split_entries(cells.values, separators, weighted=field.weight_unit is not None)


def ids_of_plain_cells(encoder: EncodingTables, vocabulary: str, words: Sequence[str]) -> list[int] | None:
    """A shortcut for a few cells of text. None if any needs respelling or a warning, as `BatchEncoder` does.

    A cell that is in the vocabulary is its own key, since `as_keys` changes nothing a second time.
    """
    lookup = encoder.vocabularies[vocabulary]
    if not isinstance(lookup, TableLookup):
        return lookup.ids(texts(words)).tolist() if are_plain_keys(words) else None
    ids = [place + 1 for place in lookup.index.find(words)]
    if UNKNOWN in ids:
        unseen = [word for word, own in zip(words, ids, strict=True) if own == UNKNOWN]
        is_certain = are_plain_keys(unseen) and encoder.stored_keys[vocabulary].lacks(unseen)
        return ids if is_certain and not lookup.other_spelling(unseen) else None
    return ids


class BatchEncoder:
    """Encodes the batches of one pass over a source, and collects the issues that it meets.

    `plan` is the encoder's, or that of one of its field groups.
    """

    def __init__(
        self,
        encoder: EncodingTables,
        place: Locator,
        decimal_mark: MarkChooser,
        date_format: str | None = None,
        plan: EncodingPlan | None = None,
    ) -> None:
        self._plan = plan = plan or encoder.plan
        self._encoder, self._place, self._decimal_mark = encoder, place, decimal_mark
        joined = plan.joined_columns  # `date_format` is about the scored rows, not about the side tables
        self._time_formats = {
            name: known if name in joined else with_date_format(known, date_format)
            for name, known in plan.times.items()
        }
        inputs = [one for own in plan.inputs.values() for one in own]
        self._key_columns = {one.column for one in inputs if not one.part}
        self._local_times = {one.column for one in inputs if one.part in LOCAL_PARTS}
        self._orders = {
            name: DateOrderCheck(known) for name, known in self._time_formats.items() if known.order
        }
        self.issues = EncodingIssues()
        self.rows_lacking_events = 0

    def __call__(
        self, batch: CellBatch, used: Mask, labels: NDArray[np.int8] | None, cutoffs: Floats | None = None
    ) -> Rows:
        """Encode the `used` rows of the batch, with weights and groups if there are `labels`.

        Built histories end before the used rows' `cutoffs`, or else before their times.
        """
        plan, schema, count = self._plan, self._plan.fields, int(used.sum())
        if plan.rewrites:
            batch = replace(batch, columns=batch.columns | self._rewritten(batch))
        seconds = {}
        for name in self._time_formats:
            with locating_errors(self._place, name, batch.first_row):
                seconds[name] = self._seconds(name, batch, used)
        local = {name: self._local_seconds(name, batch, used) for name in self._local_times}
        keys = keys_of({name: batch.columns[name] for name in self._key_columns})
        ids = np.empty((len(schema.categorical), count), np.int32)
        for position, category in enumerate(schema.categorical):
            ids[position] = self._ids(category, batch, used, keys, seconds, local)
        values = np.empty((len(schema.numeric), count))
        for position, number in enumerate(schema.numeric):
            with locating_errors(self._place, number.name, batch.first_row):
                values[position] = self._numbers(number, batch, used)
        ends = seconds if cutoffs is None else dict.fromkeys(seconds, cutoffs)
        sequences = [self._sequence(field, batch, used, ends) for field in schema.sequences]
        vectors = [self._vectors(field, batch, used) for field in schema.vectors]
        rows = Rows(
            np.ascontiguousarray(ids.T),
            np.ascontiguousarray(values.T),
            np.hstack([np.empty((count, 0), np.int32), *(steps for steps, _ in sequences)]),
            vectors=np.hstack(vectors) if vectors else None,
            entry_weights=np.hstack([own for _, own in sequences]) if schema.has_entry_weights else None,
        )
        if plan.recency and (log := self._encoder.event_log):
            followed = [self._encoder.as_stored(one, batch.columns[one])[used] for one in log.plan.columns]
            rows = replace(rows, recency=log.features(followed, seconds[log.plan.time]))
            self.rows_lacking_events += int(log.lacks_events(seconds[log.plan.time]).sum())
        if plan.position and plan.position.column in batch.columns:
            rows = replace(rows, positions=self._positions(plan.position, batch, used))
        if labels is None:
            return rows
        weights = groups = None
        if plan.weight in batch.columns:
            with locating_errors(self._place, plan.weight, batch.first_row):
                weights = read_weights(batch.columns[plan.weight], batch.decimals[plan.weight], used)[used]
        if plan.group in batch.columns:
            groups = read_groups(batch.columns[plan.group])[used]
        return replace(rows, labels=labels[used].astype(np.uint8), weights=weights, groups=groups)

    def check_date_orders(self) -> None:
        """Call this after the last batch, so that the outcome does not depend on the batch size."""
        for name, check in self._orders.items():
            with locating_errors(self._place, name):
                check.raise_if_reversed()

    def _rewritten(self, batch: CellBatch) -> dict[str, Cells]:
        columns, numbers = {}, {field.name: field for field in self._encoder.schema.numeric}
        for name, rewrite in self._plan.rewrites.items():
            mark = self._decimal_mark(batch, numbers[name]) if name in numbers else None
            with locating_errors(self._place, name, batch.first_row):
                columns[name] = rewritten(batch.columns[name], rewrite, mark)
        return columns

    def _seconds(self, name: str, batch: CellBatch, used: Mask) -> Floats:
        cells = batch.columns[name]
        read = read_times(cells, self._time_formats[name])
        if name in self._orders:
            self._orders[name].add(cells, batch.first_row)
        self.issues.note_unreadable(batch, name, read.is_text, used, _TIME)
        return read.values[cells.codes[used]]

    def _local_seconds(self, name: str, batch: CellBatch, used: Mask) -> Floats:
        cells = batch.columns[name]
        return read_times(cells, self._time_formats[name].for_part("local_hour")).values[cells.codes[used]]

    def _positions(self, rule: PositionRule, batch: CellBatch, used: Mask) -> NDArray[np.int32]:
        cells = batch.columns[rule.column]
        with locating_errors(self._place, rule.column, batch.first_row):
            positions, has_none = rule.read(cells, batch.decimals[rule.column])
        expected = CellKind("known position", f" Position {rule.assumed} is assumed.")
        self.issues.note_unreadable(batch, rule.column, has_none, used, expected)
        return positions[cells.codes[used]]

    def _ids(
        self,
        field: CategoricalField,
        batch: CellBatch,
        used: Mask,
        keys: Mapping[str, Cells],
        seconds: Mapping[str, Floats],
        local: Mapping[str, Floats],
    ) -> NDArray[np.int32]:
        parts = []
        for one in self._plan.inputs[field.name]:
            are_bytes = batch.columns[one.column].are_bytes
            if one.part:
                parts.append(time_part((local if one.part in LOCAL_PARTS else seconds)[one.column], one.part))
            elif field.is_cross:
                parts.append(self._encoder.as_stored(one.column, batch.columns[one.column])[used])
            else:
                parts.append(keys[one.column][used])
        own, is_own_column = cross(parts), not (field.is_cross or one.part)
        if is_own_column or field.is_cross:
            distinct = self._encoder.ids_of(
                field.vocabulary, own.values, are_bytes=are_bytes and is_own_column
            )
        else:  # an hour or a weekday has one spelling
            distinct = self._encoder.vocabularies[field.vocabulary].ids(own.values)
        ids = distinct.take(own.codes)
        if is_own_column:
            self.issues.note_keys(field.name, field.vocabulary, own.values, distinct)
        self.issues.note_ids(field.name, ids)
        return ids

    def _numbers(self, field: NumericField, batch: CellBatch, used: Mask) -> Floats:
        cells = batch.columns[field.name]
        read = read_numbers(cells, self._decimal_mark(batch, field))
        if field.offset:
            needed = used if batch.malformed is None else used & ~batch.malformed
            return checked_offsets(cells, read, field.offset, needed)[cells.codes[used]]
        is_text, expected = read.is_text & (not field.is_serial), CellKind("number")
        if field.name in self._plan.inputs and is_text.any():  # a word may be one of its categories
            words = cells.value_keys
            is_text = is_text & (self._encoder.ids_of(field.name, words.values)[words.codes] == UNKNOWN)
            expected = CellKind("number", may_be_new=True)
        self.issues.note_unreadable(batch, field.name, is_text, used, expected)
        return read.values[cells.codes[used]]

    def _vectors(self, field: VectorField, batch: CellBatch, used: Mask) -> NDArray[np.float32]:
        cells = batch.columns[field.name]
        read = read_vectors(cells.values, field.size, padded=field.padded)
        expected = CellKind(f"vector of {field.size} numbers")
        self.issues.note_unreadable(batch, field.name, read.is_text, used, expected)
        return read.values[cells.codes[used]]

    def _sequence(
        self, field: SequenceField, batch: CellBatch, used: Mask, seconds: Mapping[str, Floats]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Ids and weights, both [N, length]."""
        weights = None
        if history := self._plan.histories.get(field.name):
            users = self._encoder.as_stored(field.name, batch.columns[history.user])[used]
            steps = self._encoder.events[field.name].before(users, seconds[history.time], field.length)
        else:
            cells, vocabulary = batch.columns[field.name], self._encoder.vocabularies[field.vocabulary]
            entries = entries_of(field, cells, self._plan, vocabulary)
            ids = self._encoder.ids_of(field.vocabulary, entries.keys.values, are_bytes=cells.are_bytes)
            self.issues.note_keys(field.name, field.vocabulary, entries.keys.values, ids)
            padded = entries.padded(ids, field.length, keep="last" if field.kind == "history" else "first")
            steps = padded[cells.codes[used]]
            if field.weight_unit:
                weights = entries.padded_weights(field.length)[cells.codes[used]]
        self.issues.note_ids(field.name, steps)
        return steps, (steps != PADDING).astype(np.float32) if weights is None else weights
