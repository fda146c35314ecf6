"""What fitting starts from and what it collects: the training rows, and the fields fitted so far."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.data import Column, DataConfig, History
from autoctr.config.plan import ColumnPlan
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import BuiltHistory, FieldInput
from autoctr.data.encoding.vocabulary import (
    HashLookup,
    IdLookup,
    affordable_min_count,
    fit_table,
    merged_counts,
)
from autoctr.data.parsing.cells import Cells, Floats, Integers, Mask, is_empty
from autoctr.data.parsing.times import TimeFormat, time_part
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.schema import QUANTILE_POINTS, NumericField, SequenceField, VectorField, Vocabulary
from autoctr.data.summary import ColumnSummary

DEFAULT_COLUMN = Column(kind="categorical")

Entries = dict[str, list[tuple[pa.Array, Integers]]]  # by the histories' target: keys and their counts


@dataclass(frozen=True)
class FitInput:
    config: DataConfig  # with its column names resolved
    staged: StagedRows
    times: dict[str, TimeFormat]  # of each time column
    labels: NDArray[np.int8]
    trains: Mask  # the rows to fit on
    before_downsampling: Mask  # the training rows that histories are built from
    min_counts: dict[str, int] = field(default_factory=dict)  # those that `raised_min_count` has raised

    def vocabulary_limits(self, column: Column) -> tuple[int, int | None]:
        return column.min_count or self.config.min_count, column.max_size or self.config.max_size

    def raised_min_count(self, vocabulary: str, column: Column, counts: Integers) -> int | None:
        """Only where the config sets no limit of its own."""
        usual, least = DataConfig.model_fields["min_count"].default, None
        if planned := self.config.planned_rows:
            least = planned.min_counts.get(vocabulary)
        elif not column.min_count and self.vocabulary_limits(column) == (usual, None):
            least = affordable_min_count(counts, usual)
        if least in (None, usual):
            return None
        return self.min_counts.setdefault(vocabulary, least)

    def seconds(self, column: str) -> Floats:
        return self.staged.seconds(column, self.times[column])

    def time_keys(self, column: str, part: str) -> Cells:
        return time_part(self.staged.seconds(column, self.times[column].for_part(part))[self.trains], part)

    def event_rows(self, history: History) -> Mask:
        return self.before_downsampling & ((self.labels == 1) | (history.events != "clicks"))


class FittedFields:
    def __init__(self, data: FitInput, history_entries: Entries | None = None) -> None:
        self.data = data
        self.inputs: dict[str, tuple[FieldInput, ...]] = {}  # of each categorical field
        self.numeric: list[NumericField] = []
        self.sequences: list[SequenceField] = []
        self.vectors: list[VectorField] = []
        self.separators: dict[str, str | None] = {}
        self.histories: dict[str, BuiltHistory] = {}
        self.events: dict[str, UserEvents] = {}
        self.lookups: dict[str, IdLookup] = {}
        self.vocabularies: dict[str, Vocabulary] = {}
        self.history_entries: Entries = defaultdict(list) if history_entries is None else history_entries
        self.planned: dict[str, ColumnPlan] = {}
        self.summaries: dict[str, ColumnSummary] = {}
        self.warnings: list[str] = []

    def extend(self, later: "FittedFields") -> None:
        """Add the fields that were fitted apart, as on another thread."""
        for name, fitted in vars(later).items():
            if (own := getattr(self, name)) is not fitted:
                (own.update if isinstance(own, dict) else own.extend)(fitted)

    def fit_vocabulary(self, name: str, keys: pa.Array, counts: Integers) -> None:
        own = self.data.config.columns.get(name, DEFAULT_COLUMN)
        if own.hash_buckets:
            self.lookups[name] = HashLookup(own.hash_buckets)
            self.vocabularies[name] = Vocabulary(size=own.hash_buckets + 1)
            return
        if entries := self.history_entries.pop(name, None):
            keys, counts = merged_counts([(keys, counts), *entries])
        min_count, max_size = self.data.vocabulary_limits(own)
        min_count = self.data.raised_min_count(name, own, counts) or min_count
        self.lookups[name], self.vocabularies[name] = fit_table(keys, counts, min_count, max_size)

    def add_categorical(self, name: str, inputs: tuple[FieldInput, ...], training: Cells) -> None:
        self.inputs[name] = inputs
        self.fit_vocabulary(name, training.values, training.counts)


def summarise(
    name: str, kind: str, reason: str, keys: Cells, missing_share: float | None = None
) -> ColumnSummary:
    """By default the missing share is that of empty cells."""
    empty = is_empty(keys.values)
    share = keys.counts[empty].sum() / len(keys) if missing_share is None else missing_share
    distinct = int(np.count_nonzero(keys.counts[~empty]))
    return ColumnSummary(name=name, kind=kind, reason=reason, distinct=distinct, missing_share=float(share))


def quantiles_of(values: Floats, counts: Integers) -> tuple[float, ...]:
    """The quantiles are values that occur, since interpolating between huge values could overflow."""
    present = np.isfinite(values) & (counts > 0)
    if not present.any():
        return (0.0,) * QUANTILE_POINTS
    order = np.argsort(values[present])
    ends = np.cumsum(counts[present][order])
    ranks = np.round(np.linspace(0, ends[-1] - 1, QUANTILE_POINTS))
    return tuple(values[present][order][np.searchsorted(ends, ranks, side="right")].tolist())
