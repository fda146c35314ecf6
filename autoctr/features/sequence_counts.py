"""Sequences as plain numbers, for models that have no embeddings to pool."""

from typing import Any

from numpy.typing import NDArray

from autoctr.data.schema import PADDING, Rows, Schema

COUNTED_VALUES = 32  # of each sequence, the most frequent


def counted_values(schema: Schema, vocabulary: str) -> range:
    return range(1, min(schema.vocabularies[vocabulary].size, COUNTED_VALUES + 1))


def sequence_counts(schema: Schema, rows: Rows) -> list[NDArray[Any]]:
    """Columns [N]. A sequence gives its length, counts of its commonest values and of its target.

    Where entries have weights, a value's count is the sum of its weights.
    """
    names = [field.name for field in schema.categorical]
    columns = []
    for field, span in schema.sequence_spans():
        steps = rows.sequences[:, span]
        weights = 1 if rows.entry_weights is None else rows.entry_weights[:, span]
        columns.append((steps != PADDING).sum(1))
        columns += [((steps == value) * weights).sum(1) for value in counted_values(schema, field.vocabulary)]
        if field.target in names:
            columns.append((steps == rows.ids[:, [names.index(field.target)]]).sum(1))
    return columns
