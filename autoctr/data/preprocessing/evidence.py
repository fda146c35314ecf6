"""What the rules in `kinds` look at, and what they answer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from autoctr.config.data import DataConfig
from autoctr.config.plan import ColumnPlan, Rewrite
from autoctr.data.parsing.cells import Cells, Mask, is_empty
from autoctr.data.parsing.numbers import Numbers, could_be_numbers, read_numbers
from autoctr.data.parsing.times import TIME_PARTS, TimeFormat
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.threads import cached

_NEARLY_UNIQUE = 0.98
_FEWEST_ROWS_FOR_ROW_ID = 30


@dataclass(frozen=True)
class KindChoice:
    kind: str  # a column kind, a role such as "label", or "ignored"
    reason: str
    separator: str | None = None
    warning: str | None = None
    weighted: bool = False
    padded: bool = False
    also: str | None = None  # a second kind that the column is read as
    is_constant: bool = False
    parts: tuple[str, ...] = TIME_PARTS  # of a time
    rewrite: Rewrite | None = None

    @classmethod
    def of(cls, planned: ColumnPlan) -> Self:
        return replace(cls(**dict(planned)), reason=planned.reason or "as in data.plan")

    def as_plan(self) -> ColumnPlan:
        keys = set(ColumnPlan.model_fields) - ({"reason"} if self.kind != "ignored" else set())
        return ColumnPlan(**{key: getattr(self, key) for key in keys})


@dataclass(frozen=True)
class ColumnEvidence:
    """One column. Its cells are read only when a rule asks, since those of vectors may not fit in memory."""

    name: str
    config: DataConfig
    staged: StagedRows
    time: TimeFormat | None
    used: Mask  # the training file's rows that are kept, whichever part they go to
    trains: Mask

    @cached
    def cells(self) -> Cells:
        return self.staged.column(self.name)

    @cached
    def keys(self) -> Cells:
        """Of the training rows."""
        return self.cells.keys[self.trains]

    @cached
    def training_values(self) -> pa.Array:
        return self.cells.values.filter(self.cells[self.trains].counts > 0)

    @cached
    def is_used(self) -> Mask:
        """For each of `cells.values`. A kind must be able to read all of these."""
        return self.cells[self.used].counts > 0

    @cached
    def numbers(self) -> Numbers:
        """For each of `cells.values`, but NaN unless it is used and the column is mostly numbers."""
        if not could_be_numbers(self.cells.values):
            return Numbers(np.full(len(self.is_used), np.nan), self.is_used)
        values, is_text = read_numbers(self.cells, self.staged.decimal(self.name))
        return Numbers(np.where(self.is_used, values, np.nan), is_text & self.is_used)

    @cached
    def is_number(self) -> Mask:
        return ~np.isnan(self.numbers.values)

    @cached
    def is_nearly_unique(self) -> bool:
        counts = self.keys.counts[~is_empty(self.keys.values)]
        rows = counts.sum()
        return bool(
            rows >= _FEWEST_ROWS_FOR_ROW_ID
            and np.count_nonzero(counts) >= _NEARLY_UNIQUE * rows
            and rows * 2 > len(self.keys)
        )

    @property
    def kind_by_format(self) -> str | None:
        return self.staged.sources[0].kinds.get(self.name)
