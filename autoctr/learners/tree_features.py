"""Encoded rows as a matrix for XGBoost."""

import numpy as np
import xgboost
from numpy.typing import NDArray

from autoctr.config.model import TreesConfig
from autoctr.data.schema import PADDING, Rows, Schema

_COUNTED_VALUES = 32  # of each sequence, the most frequent
_LARGEST = 1e30  # XGBoost works in float32 and refuses infinity


class TreeFeatures:
    """Ids are categories. A sequence gives its length, counts of its commonest values and of its target."""

    def __init__(self, config: TreesConfig, schema: Schema) -> None:
        self.schema, self.raw_ids, self.max_categories = schema, config.raw_ids, config.max_categories
        vocabularies = [schema.vocabularies[field.vocabulary] for field in schema.categorical]
        self.limits = np.array(
            [
                min(words.size_at(config.min_count), config.max_categories)
                if words.frequencies
                else words.size
                for words in vocabularies
            ],
            np.int32,
        )
        # Centred in float64, so that float32 keeps the differences between values near 1e9.
        self.medians = np.array([field.quantiles[len(field.quantiles) // 2] for field in schema.numeric])

    def matrix(self, rows: Rows, threads: int | None) -> xgboost.DMatrix:
        categories = rows.ids * (rows.ids < self.limits) % self.max_categories  # hashed ids are folded
        with np.errstate(over="ignore"):
            numbers = np.clip(rows.values - self.medians, -_LARGEST, _LARGEST)
        categories = categories if self.raw_ids else categories[:, :0]
        parts = [categories, numbers, *self._counts(rows), rows.statistics]
        cells = np.column_stack([part.astype(np.float32, copy=False) for part in parts if part is not None])
        kinds = ["c"] * categories.shape[1] + ["q"] * (cells.shape[1] - categories.shape[1])
        return xgboost.DMatrix(
            cells,
            rows.labels,
            weight=rows.weights,
            feature_types=kinds,
            enable_categorical=True,
            nthread=threads,
        )

    def _counts(self, rows: Rows) -> list[NDArray[np.int64]]:
        names = [field.name for field in self.schema.categorical]
        columns, start = [], 0
        for field in self.schema.sequences:
            steps = rows.sequences[:, start : start + field.length]
            start += field.length
            columns.append((steps != PADDING).sum(1))
            counted = min(self.schema.vocabularies[field.vocabulary].size, _COUNTED_VALUES + 1)
            columns += [(steps == value).sum(1) for value in range(1, counted)]
            if field.target in names:
                columns.append((steps == rows.ids[:, [names.index(field.target)]]).sum(1))
        return columns
