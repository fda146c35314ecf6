"""Fitting an encoder with the fields of a base encoder: from scratch for a refit, or as a warm start."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from autoctr.config.data import DataConfig
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import EncodingPlan, FieldInput
from autoctr.data.encoding.renumbering import ids_in
from autoctr.data.encoding.transform import entries_of
from autoctr.data.encoding.vocabulary import IdLookup, TableLookup, fit_table, merged_counts
from autoctr.data.parsing.cells import Cells, Integers, cross
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.times import with_date_format
from autoctr.data.preprocessing.fields import DEFAULT_COLUMN, FitInput, quantiles_of, summarise
from autoctr.data.readers import names
from autoctr.data.schema import UNKNOWN, NumericField, SequenceField, Vocabulary
from autoctr.data.summary import ColumnSummary
from autoctr.errors import first_few, quoted

_MOST_LISTED = 8


@dataclass(frozen=True)
class BaseEncoder:
    """An encoder whose fields a dataset is to have."""

    encoder: Encoder
    # For a warm start, the bundle's digest. The encoder's counts, quantiles and events are then kept.
    warm_start_digest: str | None = None
    trains_all_rows: bool = False
    trains_valid_rows: bool = False  # the test rows stay as they are
    learns_held_out_rows: bool = False  # for a warm start that will go on to train on all rows

    def plan_under(self, config: DataConfig) -> EncodingPlan:
        """The encoder's plan, with the date format, decimal mark and quoting of the new files."""
        plan = self.encoder.plan
        times = {name: with_date_format(known, config.date_format) for name, known in plan.times.items()}
        times |= {name: known for name, known in plan.times.items() if name in plan.joined_columns}
        clock = plan.clock and (plan.clock[0], with_date_format(plan.clock[1], config.date_format))
        reading = {"decimal": config.decimal, "literal_quotes": config.quoting is False}
        return plan.model_copy(update={"times": times, "clock": clock, **reading})


class Refitter:
    def __init__(self, data: FitInput, base: BaseEncoder) -> None:
        self.data, self.staged, self.trains = data, data.staged, data.trains
        self.plan, self.old = base.plan_under(data.config), base.encoder
        self.staged.rewrites |= self.plan.rewrites
        self.is_warm_start = bool(base.warm_start_digest)

    def encoder(self, negative_rate: float) -> Encoder:
        schema = self.plan.fields
        vocabularies, sizes = dict(self.old.vocabularies), dict(schema.vocabularies)
        tables = {name: old for name, old in vocabularies.items() if isinstance(old, TableLookup)}
        fitted = self.staged.map(lambda name: self._table(name, tables[name]), tables)
        for name, own in zip(tables, fitted, strict=True):
            vocabularies[name], sizes[name] = own
        # A warm start keeps the old quantiles, because the model's embeddings and splits were fit to them.
        numeric = (
            schema.numeric
            if self.is_warm_start
            else tuple(one if one.is_serial else self._number(one) for one in schema.numeric)
        )
        events = {
            field.name: self._events(field, vocabularies[field.vocabulary])
            for field in schema.sequences
            if field.name in self.plan.histories
        }
        fields = schema.model_copy(update={"vocabularies": sizes, "numeric": numeric})
        decimals = {
            one.name: self.staged.written_decimal(one.name) or self.plan.decimals.get(one.name)
            for one in numeric
        }
        changes = {"fields": fields, "negative_rate": negative_rate, "decimals": decimals}
        plan = self.plan.model_copy(update=changes)
        return Encoder(plan, vocabularies, events)

    def _table(self, name: str, old: TableLookup) -> tuple[TableLookup, Vocabulary]:
        stored, columns = self.old.stored_keys[name], self.data.config.columns
        own = columns[found] if (found := names.find(name, list(columns))) else DEFAULT_COLUMN
        keys, counts = merged_counts(
            [(stored.respelled(keys), counts) for keys, counts in self._counted(name)]
        )
        if least := self.data.raised_min_count(name, own, counts):
            kept = (counts >= least) | (self.is_warm_start and old.ids(keys) != UNKNOWN)
            keys, counts = keys.filter(kept), counts[kept]
        if self.is_warm_start:
            earlier = old.values, self.plan.fields.vocabularies[name].counts()
            keys, counts = merged_counts([(keys, counts), earlier])
        return fit_table(keys, counts, *self.data.vocabulary_limits(own))

    def _counted(self, vocabulary: str) -> list[tuple[pa.Array, Integers]]:
        counted: list[tuple[pa.Array, Integers]] = []
        if inputs := self.plan.inputs.get(vocabulary):
            keys = cross([self._keys(one) for one in inputs])
            counted.append((keys.values, keys.counts))
        for field in self.plan.fields.sequences:
            if field.vocabulary == vocabulary and field.name in self.plan.separators:
                cells = self.staged.column(field.name)[self.trains]
                entries = entries_of(field, cells, self.plan, self.old.vocabularies[vocabulary])
                counted.append((entries.keys.values, entries.counts(cells.counts)))
        return counted

    def _keys(self, one: FieldInput) -> Cells:
        if one.part is None:
            return self._as_stored(one.column, one.column)[self.trains]
        return self.data.time_keys(one.column, one.part)

    def _as_stored(self, column: str, name: str) -> Cells:
        with self.staged.locating_errors(column):
            return self.old.as_stored(name, self.staged.column(column))

    def _number(self, field: NumericField) -> NumericField:
        cells = self.staged.column(name := field.name)
        with self.staged.locating_errors(name):
            values = read_numbers(cells, self.staged.decimal(name)).values
        return field.model_copy(update={"quantiles": quantiles_of(values, cells[self.trains].counts)})

    def _events(self, field: SequenceField, vocabulary: IdLookup) -> UserEvents:
        history = self.plan.histories[field.name]
        rows = self.data.event_rows(self.data.config.histories[field.name])
        users = self._as_stored(history.user, field.name)
        items = self._as_stored(field.vocabulary, field.vocabulary)
        seconds = self.data.seconds(history.time)
        events = UserEvents(users[rows], seconds[rows], vocabulary.ids(items.values)[items.codes[rows]])
        if not self.is_warm_start:
            return events
        new_ids = ids_in(vocabulary, self.old.vocabularies[field.vocabulary])
        return events.after(self.old.events[field.name], field.length, new_ids)

    def summaries(self) -> list[ColumnSummary]:
        plan, schema = self.plan, self.plan.fields
        kinds = defaultdict[str, str](lambda: "ignored")
        kinds |= {
            one[0].column: "time" if one[0].part else "categorical"
            for one in plan.inputs.values()
            if not one[1:]
        }
        kinds |= {
            one.name: "offset" if one.offset else "numeric" for one in schema.numeric if not one.is_serial
        }
        kinds |= {field.name: field.kind for field in schema.sequences}
        kinds |= {field.name: "vector" for field in schema.vectors}
        roles = {
            "weight": plan.weight,
            "impressions": plan.impressions,
            "position": plan.position and plan.position.column,
        }
        kinds |= {name: role for role, name in roles.items() if name}
        kinds |= dict.fromkeys(plan.label_columns, "label")

        def summary(name: str) -> ColumnSummary:
            return summarise(name, kinds[name], "as in the model", self._sample(name, kinds[name]))

        return list(self.staged.map(summary, self.staged.columns))

    def _sample(self, name: str, kind: str) -> Cells:
        """The cells to summarise. A vector column may not fit in memory, so its first batch stands for it."""
        return (
            self.staged.batches[0].columns[name]
            if kind == "vector"
            else self.staged.column(name).keys[self.trains]
        )


def new_column_warnings(plan: EncodingPlan, columns: Sequence[str]) -> list[str]:
    known = names.match(plan.columns, columns).values()
    if not (new := [name for name in columns if name not in known]):
        return []
    return [
        f"--from keeps the bundle's columns, so these new ones are not used: {quoted(new)}. To use them, "
        "train without --from."
    ]


def growth_note(old: Encoder, new: Encoder) -> str:
    added = {
        name: int(np.count_nonzero(ids_in(old.vocabularies[name], table)[1:] == UNKNOWN))
        for name, table in new.vocabularies.items()
    }
    listed = [f"{name} {count:,}" for name, count in sorted(added.items(), key=lambda one: -one[1]) if count]
    return f"Values that got an id of their own: {first_few(listed, _MOST_LISTED) or 'none'}."
