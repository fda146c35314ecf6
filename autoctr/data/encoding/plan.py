"""What fitting decided about the columns. With the vocabularies and events, it is all an Encoder stores."""

import re
from collections.abc import Collection
from typing import Literal, Self

from autoctr.config.base import Settings
from autoctr.config.plan import Rewrite
from autoctr.data.encoding.event_log import RecencyPlan
from autoctr.data.joins.table import JoinPlan
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.parsing.positions import PositionRule
from autoctr.data.parsing.times import TimeFormat
from autoctr.data.readers.base import ReaderHints
from autoctr.data.schema import Schema

FORMAT_VERSION = 3
_USER = re.compile(r"(user[ _-]?(id)?|uid)(:token)?", re.IGNORECASE)


class FieldInput(Settings):
    column: str
    part: str | None = None  # of a time column: hour, weekday or weekend, or these with local_ before them


class BuiltHistory(Settings):
    user: str
    time: str


class EncodingPlan(Settings):
    version: int = FORMAT_VERSION
    columns: tuple[str, ...]  # all of the training file's, in order, to name those of a headerless file
    joins: tuple[JoinPlan, ...] = ()  # the side tables, whose columns come last in `columns`
    partitions: tuple[str, ...] = ()  # those of `columns` that came from the names of folders
    literal_quotes: bool = False  # whether data.quoting was off, so that quotes are part of the values
    decimal: Literal[".", ","] | None  # data.decimal, if it was set
    decimals: dict[str, str | None] = {}  # noqa: RUF012 - per numeric column, as detected
    label: LabelRule
    later_labels: tuple[LabelRule, ...] = ()
    impressions: str | None = None
    weight: str | None
    group: str | None
    negative_rate: float
    fields: Schema
    inputs: dict[str, tuple[FieldInput, ...]]  # per categorical field; several make a cross
    times: dict[str, TimeFormat]  # per column
    separators: dict[str, str | None]  # per sequence field that is read from a column
    histories: dict[str, BuiltHistory]  # per sequence field that is built from events
    raw_keys: bool = False  # typed UUIDs, decimals, times and periods are spelt as Arrow stores them
    number_keys: tuple[str, ...] = ()  # categorical columns that were stored as numbers, so 1.50 is 1.5
    rewrites: dict[str, Rewrite] = {}  # noqa: RUF012 - per column
    hashed: dict[str, int]  # buckets, per vocabulary that has no table
    clock: tuple[str, TimeFormat] | None = None  # the column that orders the rows, which may be no feature
    request: str | None = None  # the column that names each row's request
    recency: RecencyPlan | None = None
    position: PositionRule | None = None
    dropped: tuple[str, ...] = ()  # the columns that the bundle's model does without, so a log may lack them

    def without_features(self) -> Self:
        """For a pass that reads the first label, and whatever `recency` follows."""
        nothing: dict[str, object] = {
            **{key: {} for key in ("inputs", "times", "separators", "histories", "rewrites")},
            **dict.fromkeys(("weight", "group", "request", "position")),
        }
        return self.model_copy(update={"fields": Schema(), "later_labels": (), **nothing})

    def without_recency(self) -> Self:
        """For a model that does not use it, so that requests need not give its columns."""
        needed = self.model_copy(update={"recency": None}).feature_columns
        times = {name: known for name, known in self.times.items() if name in needed}
        return self.model_copy(update={"recency": None, "times": times})

    def decimal_of(self, column: str) -> str | None:
        """A numeric column's mark. data.decimal may be about the log alone, and not its side tables."""
        return (column not in self.joined_columns and self.decimal) or self.decimals.get(column)

    def columns_of(self, field: str) -> set[str]:
        if history := self.histories.get(field):
            return {history.user, history.time}
        return {one.column for one in self.inputs[field]} if field in self.inputs else {field}

    def only(self, fields: Collection[str]) -> Self:
        """For a pass that encodes these fields, and whatever `recency` follows."""
        columns = {column for field in fields for column in self.columns_of(field)}
        columns |= {self.recency.time, *self.recency.columns} if self.recency else set()
        changes: dict[str, object] = {"fields": self.fields.only(fields)}
        for parts, kept in (("times rewrites", columns), ("inputs separators histories", fields)):
            for part in parts.split():
                changes[part] = {name: one for name, one in getattr(self, part).items() if name in kept}
        return self.model_copy(update=changes)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(rule.column for rule in (self.label, *self.later_labels))

    @property
    def read_both_ways(self) -> set[str]:
        """The columns that are both numbers and categories."""
        return {field.name for field in self.fields.numeric if field.name in self.inputs}

    @property
    def user_column(self) -> str | None:
        """The column of ids whose name says that they are users."""
        return next((name for name in self.inputs if _USER.fullmatch(name)), None)

    @property
    def joined_columns(self) -> set[str]:
        return {name for join in self.joins for name in join.columns}

    @property
    def reader_hints(self) -> ReaderHints:
        """What a reader needs in order to give new rows the columns that training had."""
        joined = self.joined_columns
        return ReaderHints(
            [name for name in self.columns if name not in joined],
            self.label.column,
            self.partitions,
            self.literal_quotes,
            raw_keys=self.raw_keys,
            joined=sorted(joined),
            dropped=self.dropped,
        )

    @property
    def columns_in_use(self) -> list[str]:
        """The features' columns, and those that only training and evaluation read."""
        roles = (*self.label_columns, self.impressions, self.weight, self.group, self.clock and self.clock[0])
        return [
            *self.feature_columns,
            *filter(None, roles),
            *([self.position.column] if self.position else []),
        ]

    @property
    def feature_columns(self) -> list[str]:
        used = {one.column for inputs in self.inputs.values() for one in inputs}
        used |= {field.name for field in self.fields.numeric} | {field.name for field in self.fields.vectors}
        used |= set(self.separators)
        used |= {column for history in self.histories.values() for column in (history.user, history.time)}
        used |= {self.recency.time, *self.recency.columns} if self.recency else set()
        return [column for column in self.columns if column in used]
