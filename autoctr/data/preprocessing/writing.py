"""Encoding the staged rows on all cores, and writing each to its place in the dataset."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.data import progress
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.issues import EncodingIssues
from autoctr.data.encoding.outcomes import OutcomeReader
from autoctr.data.encoding.transform import BatchEncoder
from autoctr.data.parsing.cells import Cells, Floats, Mask, PerValue
from autoctr.data.preprocessing.log import Log
from autoctr.data.preprocessing.split import Split
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import CategoricalField, Rows
from autoctr.data.store import RowWriter


class _ColumnIds:
    """The ids of the fields that are one column each, looked up once for all batches."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        inputs, rewritten = encoder.plan.inputs, encoder.plan.rewrites
        self.columns = {
            name: first.column for name, (first, *others) in inputs.items() if not (others or first.part)
        }
        self.unchanged = [name for name, column in self.columns.items() if column not in rewritten]

    def _of_values(self, cells: Cells, field: str) -> PerValue:
        keys = cells.value_keys
        return (self._encoder.ids_of(field, keys.values)[keys.codes],)

    def __call__(self, field: str, batch: CellBatch) -> NDArray[np.int32]:
        cells = batch.columns[self.columns[field]]
        return cells.mapped(self._of_values, field)[0].take(cells.codes)


class _StagedEncoder(BatchEncoder):
    def __init__(self, encoder: Encoder, staged: StagedRows, column_ids: _ColumnIds) -> None:
        super().__init__(encoder, staged.place, lambda batch, field: batch.decimals[field.name])
        self._column_ids, self._key_columns = column_ids, set()

    def _ids(
        self,
        field: CategoricalField,
        batch: CellBatch,
        used: Mask,
        keys: Mapping[str, Cells],
        seconds: Mapping[str, Floats],
        local: Mapping[str, Floats],
    ) -> NDArray[np.int32]:
        if field.name in self._column_ids.columns:
            return self._column_ids(field.name, batch)[used]
        return super()._ids(field, batch, used, keys, seconds, local)


def write_rows(log: Log, split: Split, encoder: Encoder, folder: Path) -> list[str]:
    """Returns the warnings."""
    staged, class_weights, positions = log.staged, log.class_weights, split.positions()
    column_ids, issues, first = _ColumnIds(encoder), EncodingIssues(), next(staged.fresh_batches())
    outcomes = OutcomeReader(encoder.plan, staged.place, skip_bad_rows=log.config.skip_bad_rows)
    staged.prepare(lambda field: column_ids(field, first), column_ids.unchanged)

    def encoded(batch: CellBatch) -> tuple[CellBatch, Mask, Rows, EncodingIssues]:
        used, transform = positions[batch.span] >= 0, _StagedEncoder(encoder, staged, column_ids)
        context = {name: array[batch.span][used] for name, array in split.context.items()}
        rows = transform(batch, used, log.labels[batch.span], context.get("cutoffs"))
        if class_weights is not None and (class_weights != 1).any():
            given = np.float32(1) if rows.weights is None else rows.weights
            rows = replace(rows, weights=class_weights[rows.clicks] * given)
        return batch, used, replace(rows, **context), transform.issues

    batches = (batch for batch in staged.fresh_batches() if positions[batch.span].max() >= 0)
    with RowWriter(folder, int((positions >= 0).sum())) as writer:
        for batch, used, rows, own in staged.map(encoded, batches):
            writer.write(positions[batch.span][used], outcomes.added_to(rows, batch, used))
            issues.add_unreadable(own)
            progress.report("encoding", batch.span.stop, len(staged))
    return issues.unreadable_warnings(staged.line) + outcomes.warnings(staged.line)
