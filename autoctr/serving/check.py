"""Comparing exported files with the model that they came from."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.data.schema import PADDING, Rows, Schema
from autoctr.learners.base import Model
from autoctr.serving.runtime import ExportedModel

_BATCH_SIZES = (1, 7, 56)


def largest_difference(exported: ExportedModel, model: Model, schema: Schema) -> float:
    """The largest difference between the export's and the model's probabilities, on random rows."""
    rows = _random_rows(schema, sum(_BATCH_SIZES))
    batches = [rows[places] for places in np.split(np.arange(len(rows)), np.cumsum(_BATCH_SIZES)[:-1])]
    logits = np.concatenate([exported.logits(batch) for batch in batches])
    return float(np.abs(expit(logits) - expit(model.logits(rows))).max())


def position_changes(model: Model, schema: Schema) -> list[Any]:
    """What each position adds to the logit at position 0. It is the same for all rows, so one is tried."""
    if not schema.positions:
        return []
    row = _random_rows(schema, 1)[np.zeros(schema.positions, int)]
    logits = model.logits(replace(row, positions=np.arange(schema.positions, dtype=np.int32)))
    return (logits - logits[0]).tolist()


def _random_rows(schema: Schema, count: int) -> Rows:
    random = np.random.default_rng(0)

    def ids(vocabulary: str, width: int) -> NDArray[np.int32]:  # the small ids are the common ones
        sizes = schema.vocabularies[vocabulary].size + 1
        return (sizes ** random.random((count, width)) - 1).astype(np.int32)

    def side_by_side(columns: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
        return np.hstack([np.empty((count, 0)), *columns]).astype(dtype)

    values = [
        random.choice([*field.quantiles, *([] if field.offset else [np.nan])], (count, 1))
        for field in schema.numeric
    ]
    sequences = []
    for field in schema.sequences:
        is_filled = np.arange(field.length) < random.integers(field.length + 1, size=(count, 1))
        sequences.append(np.where(is_filled, ids(field.vocabulary, field.length), PADDING))
    steps = side_by_side(sequences, np.int32)
    vectors = [random.normal(field.means, field.spreads, (count, field.size)) for field in schema.vectors]
    weights = [
        random.random((count, field.length)) * 2 * field.weight_unit
        if field.weight_unit
        else np.ones((count, field.length))
        for field in schema.sequences
    ]
    return Rows(
        side_by_side([ids(field.vocabulary, 1) for field in schema.categorical], np.int32),
        side_by_side(values, np.float64),
        steps,
        recency=random.normal(size=(count, sum(one.width for one in schema.recency))).astype(np.float32),
        vectors=side_by_side(vectors, np.float32) if vectors else None,
        entry_weights=side_by_side(weights, np.float32) * (steps != PADDING)
        if schema.has_entry_weights
        else None,
        positions=random.integers(schema.positions, size=count, dtype=np.int32) if schema.positions else None,
    )
