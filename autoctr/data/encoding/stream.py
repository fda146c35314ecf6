"""Reading new rows with a fitted encoder, for `predict` and `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import ValidationError

from autoctr.config.reading import Reading
from autoctr.data import progress
from autoctr.data.encoding.decimals import DecimalMarks
from autoctr.data.encoding.learnt import NOT_RECOGNISED
from autoctr.data.encoding.outcomes import OutcomeReader
from autoctr.data.encoding.row_keys import RowKeys, row_keys
from autoctr.data.encoding.tables import EncodingTables
from autoctr.data.encoding.transform import BatchEncoder
from autoctr.data.joins.reading import SideSource
from autoctr.data.joins.source import JoinedSource, Joins
from autoctr.data.parsing.cells import JOINER, Mask, locating_errors
from autoctr.data.parsing.labels import (
    UNREADABLE,
    BadCells,
    CountReader,
    bad_label_error,
    bad_label_warning,
    read_requests,
)
from autoctr.data.readers import names
from autoctr.data.readers.batch import CellBatch
from autoctr.data.readers.source import unused_reading_keys
from autoctr.data.schema import Rows
from autoctr.data.threads import made_ahead
from autoctr.errors import AutoCTRError


@dataclass(frozen=True)
class EncodedChunk:
    rows: Rows
    kept: pa.Table
    malformed: Mask | None = None  # rows whose line could not be parsed
    source_rows: NDArray[np.int64] | None = None  # in a log of counts, the line that each row is from
    keys: RowKeys | None = None  # of each labelled line, for a model that knows its rows

    def blanked(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """The scores, with NaN for malformed lines, which keep their place in the output."""
        return scores if self.malformed is None else np.where(self.malformed, np.nan, scores.T).T


def _reading(overrides: Mapping[str, object]) -> Reading:
    try:
        return Reading.model_validate(overrides)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else first.get("ctx", {}).get("key", "")
        raise AutoCTRError(f"data.{key}: {first['msg']}") from None


class EncodedStream:
    """Chunks in input order. `rows`, the shares and `warnings` are complete once all have been taken."""

    def __init__(
        self,
        encoder: EncodingTables,
        origin: object,
        labelled: bool,
        keep: Sequence[str],
        overrides: Mapping[str, object],
        newer_tables: Sequence[SideSource] = (),
    ) -> None:
        self.unmatched: dict[str, float] = {}
        self.unseen: dict[str, float] = {}
        self.warnings: list[str] = []
        self.rows = 0
        self._plan = plan = encoder.plan
        self._encoder, self._labelled = encoder, labelled
        self._source = source = JoinedSource(
            origin, _reading(overrides), Joins(newer_tables, encoder.side_tables)
        )
        source.open(replace(plan.reader_hints, scoring=not labelled))
        source.watch_for_totals(plan.label.column, plan.impressions)
        self._kept = [
            names.require(name, source.columns, "--keep", source.name) for name in dict.fromkeys(keep)
        ]
        wanted = plan.feature_columns
        self._absent: list[str] = []
        if labelled:
            wanted.append(plan.label.column)
            roles = (*plan.label_columns[1:], plan.impressions, plan.weight, plan.group, plan.request)
            for name in filter(None, dict.fromkeys(roles)):
                (wanted if names.find(name, source.columns) else self._absent).append(name)
        if plan.position and names.find(plan.position.column, source.columns):
            wanted.append(plan.position.column)
        elif plan.position and labelled:
            self._absent.append(plan.position.column)
        self._has_keys = labelled and bool(encoder.learnt.sketches)
        if self._has_keys and plan.clock:
            self._has_keys = names.find(plan.clock[0], source.columns) is not None
            (wanted if self._has_keys else self._absent).append(plan.clock[0])
        self._columns = list(dict.fromkeys([*wanted, *self._kept]))
        source.match_columns(self._columns)  # names a missing column before any row is read
        self.learnt = encoder.learnt  # by which to tell the rows that the model has met
        if self._has_keys and source.lacks_dropped:
            self.learnt = encoder.learnt.by_period_too()

    def _labels(self, batch: CellBatch, bad: BadCells) -> NDArray[np.int8]:
        column = self._plan.label.column
        with locating_errors(self._source.place, column, batch.first_row):
            labels = self._plan.label.read(batch.columns[column], batch.decimals[column])
        bad.add(batch.columns[column], labels == UNREADABLE, batch.first_row)
        return labels

    def _keys(self, batch: CellBatch, used: Mask, labels: NDArray[np.int8] | None) -> RowKeys | None:
        if not self._has_keys:
            return None
        return row_keys(self._plan, batch, labels, self._source.reading.date_format)[used]

    def _with_requests(self, rows: Rows, batch: CellBatch, used: Mask) -> Rows:
        if self._plan.request not in batch.columns:
            return rows
        return replace(rows, requests=read_requests(batch.columns[self._plan.request], batch.first_row)[used])

    def _kept_text(self, batch: CellBatch, used: Mask) -> pa.Table:
        columns = {}
        for name in self._kept:
            cells = batch.columns[name]
            values = pc.replace_substring(pc.utf8_ltrim(cells.values, JOINER), JOINER, "|")  # typed lists
            columns[name] = values.cast(pa.string()).take(cells.codes[used])
        return pa.table(columns)

    def _from_counts(self, batch: CellBatch, read: CountReader, transform: BatchEncoder) -> EncodedChunk:
        """Turn each row of counts into a non-click and a click, weighted by how many it has of each."""
        counts = read(batch.columns, batch.decimals, batch.first_row)  # [N,2]
        everything = np.ones(len(batch), bool)
        origins, labels = np.nonzero(counts)
        rows = transform(batch, everything, np.zeros(len(batch), np.int8))
        rows = self._with_requests(rows, batch, everything)[origins]
        weights = (counts[origins, labels] * (1 if rows.weights is None else rows.weights)).astype(np.float32)
        kept = self._kept_text(batch, everything)
        return EncodedChunk(
            replace(rows, labels=labels.astype(np.uint8), weights=weights),
            kept.take(origins) if kept.num_columns else kept,
            source_rows=batch.first_row + origins,
            keys=self._keys(batch, counts.sum(1) > 0, None),
        )

    def __iter__(self) -> Iterator[EncodedChunk]:
        chunks, done = self._chunks(), 0
        with progress.long_work():
            # A caller's own stream may not be fit for another thread.
            for chunk in made_ahead(chunks) if self._source.files else chunks:
                yield chunk
                progress.report("scoring", done := done + len(chunk.rows))

    def _chunks(self) -> Iterator[EncodedChunk]:
        source, rule = self._source, self._plan.label
        marks = DecimalMarks(self._plan, source.reading.decimal)
        transform = BatchEncoder(self._encoder, source.place, marks, source.reading.date_format)
        skips = source.reading.skip_bad_rows
        outcomes = OutcomeReader(self._plan, source.place, skip_bad_rows=skips)
        counts = CountReader(rule.column, self._plan.impressions or "", source.place, skip_bad_rows=skips)
        bad, self.rows = BadCells(), 0
        for batch in source.batches(self._columns):
            if self._labelled and self._plan.impressions in batch.columns:
                self.rows += len(batch)
                yield self._from_counts(batch, counts, transform)
                continue
            labels = self._labels(batch, bad) if self._labelled else None
            used = np.ones(len(batch), bool) if labels is None else labels >= 0
            # Once a bad label is certain to stop the pass, the rest is read only to count such labels.
            if used.any() and (source.reading.skip_bad_rows or not bad.count):
                self.rows += int(used.sum())
                rows = transform(batch, used, labels)
                if self._labelled:
                    rows = self._with_requests(outcomes.added_to(rows, batch, used), batch, used)
                kept, malformed = self._kept_text(batch, used), None if self._labelled else batch.malformed
                yield EncodedChunk(rows, kept, malformed, keys=self._keys(batch, used, labels))
        if bad.count and not source.reading.skip_bad_rows:
            raise bad_label_error(rule, bad, source.place(bad.row))
        if self.rows == 0:
            raise AutoCTRError(
                f"{source.name} has no rows{' with a usable label' if self._labelled else ''}."
            )
        transform.check_date_orders()
        self.unmatched, self.unseen = (
            source.unmatched,
            {
                name: share
                for name, share in transform.issues.unseen.items()
                if self._plan.columns_of(name).isdisjoint(self._plan.dropped)
            },
        )
        self.warnings = [
            *unused_reading_keys(source.reading, [source]),
            *source.joins.warnings,
            *source.warnings,
            *([bad_label_warning(rule, bad, source.line(bad.row))] if bad.count else []),
            *counts.warnings(source.line),
            *outcomes.warnings(source.line),
            *marks.warnings.values(),
            *transform.issues.unreadable_warnings(source.line),
            *transform.issues.spelling_warnings(self._encoder.vocabularies),
            *(f"The column '{name}' is absent, so the metrics do without it." for name in self._absent),
        ]
        if self._plan.clock and self._plan.clock[0] in self._absent:
            self.warnings.append(
                "Without their times, the rows that the model has learnt cannot be left out."
            )
        if self._has_keys and source.lacks_dropped and not self.learnt.period:
            self.warnings.append(NOT_RECOGNISED)
        if (log := self._encoder.event_log) and transform.rows_lacking_events:
            self.warnings.append(log.lacking_warning(transform.rows_lacking_events))
