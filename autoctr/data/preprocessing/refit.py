"""Fitting an encoder whose fields are already decided: afresh to more rows, or on top of what it knows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.data import Column, DataConfig
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import FORMAT_VERSION, EncodingPlan, FieldInput
from autoctr.data.encoding.renumbering import ids_in
from autoctr.data.encoding.transform import entries_of
from autoctr.data.encoding.vocabulary import HashLookup, TableLookup, fit_table, merged_counts
from autoctr.data.parsing.cells import Cells, Integers, Mask, cross, is_empty
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.times import time_part, with_setting
from autoctr.data.preprocessing.fit import quantiles_of
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.time_columns import seconds_of
from autoctr.data.readers import names
from autoctr.data.schema import UNKNOWN, NumericField, SequenceField
from autoctr.data.summary import ColumnSummary
from autoctr.errors import first_few

_MOST_LISTED = 8


@dataclass(frozen=True)
class BaseEncoder:
    """An encoder whose fields a dataset is to have."""

    encoder: Encoder
    # The digest of the bundle that is continued. With one, the encoder's counts, quantiles and events stay.
    continued: str | None = None
    trains_all_rows: bool = False

    def plan_under(self, config: DataConfig) -> EncodingPlan:
        """With what `config` says on how these files are written."""
        plan = self.encoder.plan
        times = {name: with_setting(known, config.date_format) for name, known in plan.times.items()}
        clock = plan.clock and (plan.clock[0], with_setting(plan.clock[1], config.date_format))
        reading = {"decimal": config.decimal, "literal_quotes": config.quoting is False}
        return plan.model_copy(update={"times": times, "clock": clock, **reading})


class Refitter:
    """`trains` marks the rows to fit on."""

    def __init__(self, config: DataConfig, staged: StagedRows, base: BaseEncoder, trains: Mask) -> None:
        self.config, self.staged, self.trains = config, staged, trains
        self.plan, self.old, self.grows = base.plan_under(config), base.encoder, bool(base.continued)

    def encoder(self, labels: NDArray[np.int8], sources: Mask, negative_rate: float) -> Encoder:
        """`sources` are the training rows before downsampling."""
        schema = self.plan.fields
        vocabularies, sizes = dict(self.old.vocabularies), dict(schema.vocabularies)
        for name, old in self.old.vocabularies.items():
            if isinstance(old, TableLookup):
                stored = self.old.stored_keys[name]
                counted = [
                    *((stored.respelled(keys), counts) for keys, counts in self._counted(name)),
                    *([(old.values, sizes[name].counts())] if self.grows else []),
                ]
                vocabularies[name], sizes[name] = fit_table(*merged_counts(counted), *self._limits(name))
        # A model's vectors and splits stand at the old quantiles, so one that is continued keeps them.
        numeric = schema.numeric if self.grows else tuple(self._number(one.name) for one in schema.numeric)
        events = {
            field.name: self._events(field, vocabularies[field.vocabulary], labels, sources)
            for field in schema.sequences
            if field.name in self.plan.histories
        }
        fields = schema.model_copy(update={"vocabularies": sizes, "numeric": numeric})
        decimals = {
            one.name: self.staged.written_decimal(one.name) or self.plan.decimals.get(one.name)
            for one in numeric
        }
        changes = {"fields": fields, "negative_rate": negative_rate, "decimals": decimals}
        plan = self.plan.model_copy(update=changes | {"version": FORMAT_VERSION})
        return Encoder(plan, vocabularies, events)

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
        return time_part(
            seconds_of(self.staged, one.column, self.plan.times[one.column])[self.trains], one.part
        )

    def _as_stored(self, column: str, name: str) -> Cells:
        keys, stored = self.staged.column(column).keys, self.old.stored_keys.get(name)
        return keys.renamed(stored.respelled(keys.values)) if stored else keys

    def _limits(self, name: str) -> tuple[int, int | None]:
        typed = names.find(name, list(self.config.columns))
        own = self.config.columns[typed] if typed else Column(kind="categorical")
        return own.min_count or self.config.min_count, own.max_size or self.config.max_size

    def _number(self, name: str) -> NumericField:
        cells = self.staged.column(name)
        with self.staged.locating_errors(name):
            values = read_numbers(cells, self.staged.decimal(name)).values
        return NumericField(name=name, quantiles=quantiles_of(values, cells[self.trains].counts))

    def _events(
        self,
        field: SequenceField,
        vocabulary: TableLookup | HashLookup,
        labels: NDArray[np.int8],
        sources: Mask,
    ) -> UserEvents:
        history = self.plan.histories[field.name]
        rows = sources & (labels == 1) if self.config.histories[field.name].events == "clicks" else sources
        users = self._as_stored(history.user, field.name)
        items = self._as_stored(field.vocabulary, field.vocabulary)
        seconds = seconds_of(self.staged, history.time, self.plan.times[history.time])
        events = UserEvents(users[rows], seconds[rows], vocabulary.ids(items.values)[items.codes[rows]])
        if not self.grows:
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
        kinds |= {field.name: "numeric" for field in schema.numeric}
        kinds |= {field.name: field.kind for field in schema.sequences}
        kinds |= {field.name: "vector" for field in schema.vectors}
        roles = {"label": plan.label.column, "weight": plan.weight, "impressions": plan.impressions}
        kinds |= {name: role for role, name in roles.items() if name}
        summaries = []
        for name in self.staged.columns:
            is_large = kinds[name] == "vector"
            cells = (
                self.staged.batches[0].columns[name]
                if is_large
                else self.staged.column(name).keys[self.trains]
            )
            empty = is_empty(cells.values)
            summaries.append(
                ColumnSummary(
                    name=name,
                    kind=kinds[name],
                    reason="as in the model",
                    distinct=int(np.count_nonzero(cells.counts[~empty])),
                    missing_share=float(cells.counts[empty].sum() / len(cells)),
                )
            )
        return summaries


def growth_note(old: Encoder, new: Encoder) -> str:
    added = {
        name: int(np.count_nonzero(ids_in(old.vocabularies[name], table)[1:] == UNKNOWN))
        for name, table in new.vocabularies.items()
    }
    listed = [f"{name} {count:,}" for name, count in sorted(added.items(), key=lambda one: -one[1]) if count]
    return f"Values that got an id of their own: {first_few(listed, _MOST_LISTED) or 'none'}."
