"""What identifies a row of a log to a model: its time and the values that the model reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.cells import JOINER, CellError, Floats, Integers, Mask
from autoctr.data.parsing.identity import Hashes, key_terms, number_hashes, summed, terms, text_hashes
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.rewriting import rewritten
from autoctr.data.parsing.times import TimeFormat, read_times, with_date_format
from autoctr.data.parsing.vectors import read_vectors
from autoctr.data.readers.batch import CellBatch

_LIST_PUNCTUATION = rf"""[{JOINER}|,;\s\[\]"']"""


@dataclass(frozen=True)
class RowKeys:
    """The label is no part of a hash, so that a row stays the same row when its label is corrected."""

    hashes: Hashes  # [N]
    times: Floats  # [N]; -inf without one
    clicks: Mask  # [N]

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.hashes[rows], self.times[rows], self.clicks[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(one, name) for one in parts]) for name in vars(parts[0])))


def row_keys(
    plan: EncodingPlan, batch: CellBatch, labels: Integers | None, date_format: str | None = None
) -> RowKeys:
    """Side tables play no part, since a newer table does not make a row new."""
    times = np.full(len(batch), -np.inf)
    columns = dict(_column_terms(plan, batch, date_format))
    if plan.clock:
        seconds = _seconds(batch, *plan.clock, date_format)
        times = np.where(np.isnan(seconds), times, seconds)
        columns[plan.clock[0]] = terms(plan.clock[0], number_hashes(seconds))
    elif plan.impressions in batch.columns:  # only its counts tell one week's report from the next
        columns |= {name: _numbers(plan, batch, name) for name in (plan.impressions, plan.label.column)}
    clicks = np.zeros(len(batch), bool) if labels is None or plan.impressions else labels == 1
    return RowKeys(summed(columns.values(), len(batch)), times, clicks)


def _column_terms(
    plan: EncodingPlan, batch: CellBatch, date_format: str | None
) -> Iterator[tuple[str, Hashes]]:
    numeric = {field.name for field in plan.fields.numeric if not field.is_serial}
    vectors = {field.name for field in plan.fields.vectors}
    for name in set(plan.feature_columns) - plan.joined_columns - {plan.clock and plan.clock[0]}:
        cells = batch.columns[name]
        if name in plan.times:
            yield name, terms(name, number_hashes(_seconds(batch, name, plan.times[name], date_format)))
        elif name in numeric:
            yield name, _numbers(plan, batch, name)
        elif name in vectors:
            first_entries = read_vectors(cells.values, 1, padded=True).values[:, 0]
            yield name, terms(name, number_hashes(first_entries.astype(np.float64)))[cells.codes]
        elif name in plan.separators:
            bare = pc.replace_substring_regex(cells.values, _LIST_PUNCTUATION, "")
            yield name, terms(name, text_hashes(bare))[cells.codes]
        else:
            yield name, key_terms(name, cells)


def _seconds(batch: CellBatch, name: str, known: TimeFormat, date_format: str | None) -> Floats:
    """Whole seconds, since exports differ in the fractions that they keep."""
    cells = batch.columns[name]
    try:
        return np.floor(read_times(cells, with_date_format(known, date_format)).values)[cells.codes]
    except CellError:  # encoding reports it, if the model reads the column
        return np.full(len(cells), np.nan)


def _numbers(plan: EncodingPlan, batch: CellBatch, name: str) -> Hashes:
    """Fractions are taken in single precision, which every format holds."""
    cells, mark = batch.columns[name], batch.decimals[name] or plan.decimals.get(name)
    mark = "," if mark == "," else "."
    if (rewrite := plan.rewrites.get(name)) and rewrite != "digits":  # which changes no number
        cells = rewritten(cells, rewrite, mark)
    numbers = read_numbers(cells, mark).values
    with np.errstate(over="ignore"):
        rounded = np.where(numbers == np.floor(numbers), numbers, numbers.astype(np.float32))
    return terms(name, number_hashes(rounded)).take(cells.codes)
