"""Fitting fields to the training rows: kinds, vocabularies, quantiles and events."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.data import Column, DataConfig
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import BuiltHistory, EncodingPlan, FieldInput
from autoctr.data.encoding.vocabulary import HashLookup, TableLookup, fit_table, merged_counts
from autoctr.data.fingerprint import InferenceRules
from autoctr.data.parsing.cells import CellError, Cells, Floats, Integers, Mask, cross, is_empty
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.parsing.lists import Entries, as_separators, split_entries
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.times import TIME_PARTS, TimeFormat, time_part
from autoctr.data.parsing.vectors import usual_size
from autoctr.data.preprocessing.infer import KindChoice
from autoctr.data.preprocessing.kinds import KindChooser
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.time_columns import seconds_of
from autoctr.data.preprocessing.vectors import fit_vector
from autoctr.data.readers import names
from autoctr.data.schema import (
    QUANTILE_POINTS,
    CategoricalField,
    NumericField,
    Schema,
    SequenceField,
    VectorField,
    Vocabulary,
)
from autoctr.data.summary import ColumnSummary
from autoctr.errors import AutoCTRError

_LONGEST_BY_DEFAULT = {"multi": 256, "history": 50}
_NO_SETTINGS = Column(kind="categorical")


def quantiles_of(values: Floats, counts: Integers) -> tuple[float, ...]:
    """Actual values, never interpolated ones, which could overflow."""
    present = np.isfinite(values) & (counts > 0)
    if not present.any():
        return (0.0,) * QUANTILE_POINTS
    order = np.argsort(values[present])
    ends = np.cumsum(counts[present][order])
    ranks = np.round(np.linspace(0, ends[-1] - 1, QUANTILE_POINTS))
    return tuple(values[present][order][np.searchsorted(ends, ranks, side="right")].tolist())


def _weight_unit(entries: Entries, cell_counts: Integers) -> float:
    sizes = np.abs(entries.weights[cell_counts[entries.owners] > 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


class Fitter:
    """`config` has its names resolved. `trains` marks the rows to fit on, `used` all that are stored."""

    def __init__(
        self,
        config: DataConfig,
        staged: StagedRows,
        times: dict[str, TimeFormat],
        trains: Mask,
        used: Mask,
        rules: InferenceRules,
    ) -> None:
        self.kinds = KindChooser(
            config, staged, times, used & (np.arange(len(used)) < staged.starts[1]), trains, rules
        )
        self.config, self.staged, self.times, self.trains = config, staged, times, trains
        self.summaries: dict[str, ColumnSummary] = {}
        self.warnings: list[str] = []
        self._inputs: dict[str, tuple[FieldInput, ...]] = {}
        self._numeric: list[NumericField] = []
        self._sequences: list[SequenceField] = []
        self._vectors: list[VectorField] = []
        self._separators: dict[str, str | None] = {}
        self._histories: dict[str, BuiltHistory] = {}
        self._events: dict[str, UserEvents] = {}
        self._vocabularies: dict[str, TableLookup | HashLookup] = {}
        self._sizes: dict[str, Vocabulary] = {}
        self._listed: dict[str, list[tuple[pa.Array, Integers]]] = defaultdict(list)  # by given histories

    def add_columns(self) -> None:
        # Given histories go first, because their entries count towards their targets' vocabularies.
        lists = [name for name, column in self.config.columns.items() if column.kind == "history"]
        for name in [*lists, *(name for name in self.staged.columns if name not in lists)]:
            with self.staged.locating_errors(name):
                self._add_column(name)
        self.summaries = {name: self.summaries[name] for name in self.staged.columns}
        if constant := [
            f"'{name}'" for name, one in self.summaries.items() if one.reason in ("constant", "empty")
        ]:
            self.warnings.append(f"Constant in the training rows, and so left out: {', '.join(constant)}.")

    def _add_column(self, name: str) -> None:
        if reason := self.kinds.why_vector(name):
            self._add_vector(name, reason)
            return
        cells = self.staged.column(name)
        training = cells.keys[self.trains]
        verdict = self.kinds.verdict(name, cells, training)
        self.warnings += filter(None, [verdict.warning])
        missing = training.counts[is_empty(training.values)].sum()
        if "categorical" in (verdict.kind, verdict.also):
            self._add_categorical(name, (FieldInput(column=name),), training)
        if "numeric" in (verdict.kind, verdict.also):
            read, counts = read_numbers(cells, self.staged.decimal(name)), cells[self.trains].counts
            values = read.values
            if counts[read.is_text].any() and not counts[~np.isnan(values)].any():
                row, value = cells.first(read.is_text)
                raise CellError(row, f"'{value}' is not a number, nor is any cell here. Check the column.")
            self._numeric.append(NumericField(name=name, quantiles=quantiles_of(values, counts)))
            missing = counts[np.isnan(values)].sum()
        elif verdict.kind == "time":
            seconds = seconds_of(self.staged, name, self.times[name])[self.trains]
            for part in TIME_PARTS:
                if np.count_nonzero((keys := time_part(seconds, part)).counts) > 1:
                    self._add_categorical(
                        self._free_name(f"{name}.{part}"), (FieldInput(column=name, part=part),), keys
                    )
            missing = np.isnan(seconds).sum()
        elif verdict.kind in ("multi", "history"):
            missing = self._add_list(name, verdict, cells[self.trains])
        self._summarise(name, verdict.kind, verdict.reason, training, missing / len(training))

    def _add_vector(self, name: str, reason: str) -> None:
        head = self.staged.head(name)
        if not (size := usual_size(head)):
            raise CellError(0, "a vector is a list of numbers, such as [0.1, 0.2], and there is none here.")
        field, missing_share = fit_vector(self.staged, name, size, self.trains)
        self._vectors.append(field)
        distinct = max(len(batch.columns[name].values) for batch in self.staged.batches)
        self.summaries[name] = ColumnSummary(
            name=name,
            kind="vector",
            reason=f"{reason}; {size} numbers each",
            distinct=min(distinct, int(self.trains.sum())),
            missing_share=missing_share,
        )

    def _free_name(self, name: str) -> str:
        taken = {*self.staged.columns, *self.config.crosses, *self.config.histories}
        return self._free_name(f"{name}_") if name in taken else name

    def _summarise(self, name: str, kind: str, reason: str, training: Cells, missing_share: float) -> None:
        distinct = int(np.count_nonzero(training.counts[~is_empty(training.values)]))
        self.summaries[name] = ColumnSummary(
            name=name, kind=kind, reason=reason, distinct=distinct, missing_share=float(missing_share)
        )

    def _fit_vocabulary(self, name: str, keys: pa.Array, counts: Integers) -> None:
        own = self.config.columns.get(name, _NO_SETTINGS)
        if own.hash_buckets:
            self._vocabularies[name] = HashLookup(own.hash_buckets)
            self._sizes[name] = Vocabulary(size=own.hash_buckets + 1)
            return
        if listed := self._listed.pop(name, None):
            keys, counts = merged_counts([(keys, counts), *listed])
        limits = (own.min_count or self.config.min_count, own.max_size or self.config.max_size)
        self._vocabularies[name], self._sizes[name] = fit_table(keys, counts, *limits)

    def _add_categorical(self, name: str, inputs: tuple[FieldInput, ...], training: Cells) -> None:
        self._inputs[name] = inputs
        self._fit_vocabulary(name, training.values, training.counts)

    def _add_list(self, name: str, verdict: KindChoice, training: Cells) -> int:
        """Returns the number of empty lists."""
        own = self.config.columns.get(name, _NO_SETTINGS)
        entries = split_entries(training.values, as_separators(verdict.separator), weighted=verdict.weighted)
        counts = entries.counts(training.counts)
        if own.target:
            self._listed[own.target].append((entries.keys.values, counts))
        else:
            self._fit_vocabulary(name, entries.keys.values, counts)
        lengths = entries.lengths[training.codes]
        usual = int(np.quantile(lengths, 0.999, method="higher"))
        length = own.length or max(1, min(usual, _LONGEST_BY_DEFAULT[verdict.kind]))
        if own.length is None and (cut := int((lengths > length).sum())):
            self.warnings.append(
                f"{cut:,} training rows have more than {length} entries in '{name}' and keep the "
                f"{'last' if own.target else 'first'} {length}. Set its length in data.columns."
            )
        self._separators[name] = verdict.separator
        self._sequences.append(
            SequenceField(
                name=name,
                kind="history" if own.target else "multi",
                vocabulary=own.target or name,
                length=length,
                target=own.target,
                weight_unit=_weight_unit(entries, training.counts) if verdict.weighted else None,
            )
        )
        return int((lengths == 0).sum())

    def _cross_input(self, cross_name: str, typed: str) -> FieldInput:
        options = {name: FieldInput(column=name) for name in self.staged.columns}
        for name, known in self.times.items():
            if known.digits != "counter":
                options = {
                    f"{name}.{part}": FieldInput(column=name, part=part) for part in TIME_PARTS
                } | options
        found = options[
            names.require(typed, list(options), f"data.crosses.{cross_name}", self.staged.sources[0].name)
        ]
        kind = self.summaries[found.column].kind
        if found.part is None and kind not in ("categorical", "ignored") and found.column not in self._inputs:
            remedies = {
                "time": f" Use '{found.column}.hour' or .weekday.",
                "numeric": " Make it categorical in data.columns.",
            }
            raise AutoCTRError(
                f"data.crosses.{cross_name} needs categorical columns, but '{found.column}' is {kind}."
                + remedies.get(kind, "")
            )
        return found

    def _training_keys(self, one: FieldInput) -> Cells:
        if one.part is None:
            return self.staged.column(one.column).keys[self.trains]
        return time_part(seconds_of(self.staged, one.column, self.times[one.column])[self.trains], one.part)

    def add_crosses(self) -> None:
        for name, parts in self.config.crosses.items():
            inputs = tuple(self._cross_input(name, part) for part in parts)
            training = cross([self._training_keys(one) for one in inputs])
            self._add_categorical(name, inputs, training)
            self._summarise(name, "cross", " × ".join(parts), training, 0)

    def add_histories(
        self, clock: tuple[str, Floats] | None, labels: NDArray[np.int8], sources: Mask
    ) -> None:
        """`sources` are the training rows before downsampling."""
        for name, history in self.config.histories.items():
            if clock is None:
                raise AutoCTRError(f"data.histories.{name} needs a time column. Name one with data.time.")
            time, seconds = clock
            rows = sources & (labels == 1) if history.events == "clicks" else sources
            users, items = (self.staged.column(column).keys for column in (history.user, history.item))
            ids = self._vocabularies[history.item].ids(items.values)[items.codes[rows]]
            self._events[name] = events = UserEvents(users[rows], seconds[rows], ids)
            self._histories[name] = BuiltHistory(user=history.user, time=time)
            self._sequences.append(
                SequenceField(
                    name=name,
                    kind="history",
                    vocabulary=history.item,
                    length=history.length,
                    target=history.item,
                )
            )
            empty = events.before(users[self.trains], seconds[self.trains], 1) < 0
            events_name = "clicks" if history.events == "clicks" else "rows"
            reason = f"'{history.item}' in the last {history.length} {events_name} of each '{history.user}'"
            self._summarise(name, "history", reason, items[rows], empty.mean())

    def encoder(self, label: LabelRule, negative_rate: float, clock: str | None) -> Encoder:
        if not (self._inputs or self._numeric or self._sequences or self._vectors):
            reasons = [
                f"'{one.name}' ({one.reason})" for one in self.summaries.values() if one.kind == "ignored"
            ]
            left_out = f" Left out: {', '.join(reasons[:12])}." if reasons else ""
            raise AutoCTRError(
                f"{self.staged.sources[0].name} has no column to predict the label from.{left_out}"
            )
        timed = {one.column for inputs in self._inputs.values() for one in inputs if one.part}
        timed |= {history.time for history in self._histories.values()}
        categorical = tuple(
            CategoricalField(name=name, vocabulary=name, is_cross=len(inputs) > 1)
            for name, inputs in self._inputs.items()
        )
        numbers = self.staged.batches[0].typed - self.staged.sources[0].stored_as_text
        plan = EncodingPlan(
            columns=tuple(self.staged.sources[0].columns),
            partitions=tuple(self.staged.sources[0].partition_columns),
            literal_quotes=self.config.quoting is False,
            decimal=self.config.decimal,
            decimals={field.name: self.staged.written_decimal(field.name) for field in self._numeric},
            label=label,
            impressions=self.config.impressions,
            weight=self.config.weight,
            group=self.config.group,
            negative_rate=negative_rate,
            fields=Schema(
                vocabularies=self._sizes,
                categorical=categorical,
                numeric=tuple(self._numeric),
                sequences=tuple(self._sequences),
                vectors=tuple(self._vectors),
            ),
            inputs=self._inputs,
            times={name: known for name, known in self.times.items() if name in timed},
            separators=self._separators,
            histories=self._histories,
            first_release_keys=self.kinds.rules is InferenceRules.FIRST_RELEASE,
            number_keys=tuple(name for name in self._inputs if name in numbers),
            hashed={
                name: one.buckets for name, one in self._vocabularies.items() if isinstance(one, HashLookup)
            },
            clock=(clock, self.times[clock]) if clock else None,
        )
        return Encoder(plan, self._vocabularies, self._events)
