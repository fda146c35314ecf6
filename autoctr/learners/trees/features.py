"""Encoded rows as a matrix for XGBoost."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import xgboost

from autoctr.config.model import TreesConfig
from autoctr.data.schema import Rows, Schema
from autoctr.features.sequence_counts import counted_values, sequence_counts
from autoctr.metrics.scores import weights_of
from autoctr.signals import deferring_interrupts

LARGEST = 1e30  # XGBoost works in float32 and refuses infinity


class TreeFeature(NamedTuple):
    kind: Literal["id", "number", "length", "count", "matches", "entry", "derived", "monotone"]
    field: str
    vocabulary: str = ""
    value: int = 0  # the id that is counted, or the place of a vector's entry or of a derived number


class TreeFeatures:
    """Ids are categories, and sequences are counted."""

    def __init__(self, config: TreesConfig, schema: Schema) -> None:
        self.schema, self.raw_ids, self.max_categories = schema, config.raw_ids, config.max_categories
        self.bins = config.bins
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
        self.medians[[field.is_serial for field in schema.numeric]] = -np.finfo(
            float
        ).max  # all are clipped alike

    def matrix(self, rows: Rows, bin_rows: int | None = None) -> xgboost.DMatrix:
        """With `bin_rows` it holds only bins, whose edges come from so many rows, and can only train."""
        categories = rows.ids * (rows.ids < self.limits) % self.max_categories  # hashed ids are folded
        with np.errstate(over="ignore"):
            numbers = np.clip(rows.values - self.medians, -LARGEST, LARGEST)
        categories = categories if self.raw_ids else categories[:, :0]
        parts = [
            categories,
            numbers,
            *sequence_counts(self.schema, rows),
            rows.vectors,
            rows.derived,
            rows.monotone,
        ]
        cells = np.column_stack([part.astype(np.float32, copy=False) for part in parts if part is not None])
        kinds = ["c"] * categories.shape[1] + ["q"] * (cells.shape[1] - categories.shape[1])
        typed: dict[str, Any] = {"feature_types": kinds, "enable_categorical": True}
        if bin_rows is None or len(rows) <= bin_rows:
            return xgboost.DMatrix(cells, rows.labels, weight=rows.weights, **typed)
        picks = np.random.default_rng(0).choice(len(rows), bin_rows, replace=False)
        sample = np.vstack(
            [cells[picks], np.fmin.reduce(cells), np.fmax.reduce(cells)]
        )  # with every category
        with deferring_interrupts():  # an exception in XGBoost's callback corrupts its memory
            edges = xgboost.QuantileDMatrix(sample, max_bin=self.bins, **typed)
            return xgboost.QuantileDMatrix(
                cells, rows.labels, weight=rows.weights, ref=edges, max_bin=self.bins, **typed
            )

    def with_last_categories(self, rows: Rows) -> Rows:
        """With a weightless row that has each column's last category.

        XGBoost sends categories beyond those of its matrix to the side with more clicks, at every split. So
        each update would raise the scores of the values that it lacks, such as its held-out hours.
        """
        last = np.minimum(self.limits, self.max_categories)[None] - 1
        spare = replace(rows[-1:], ids=last.astype(np.int32), weights=np.zeros(1, np.float32))
        return Rows.joined([replace(rows, weights=weights_of(rows).astype(np.float32)), spare])

    def columns(self) -> list[TreeFeature]:
        """What each column of `matrix` holds."""
        schema = self.schema
        columns = [
            TreeFeature("id", field.name, field.vocabulary) for field in schema.categorical if self.raw_ids
        ]
        columns += [TreeFeature("number", field.name) for field in schema.numeric]
        for run in schema.sequences:
            columns.append(TreeFeature("length", run.name, run.vocabulary))
            columns += [
                TreeFeature("count", run.name, run.vocabulary, value)
                for value in counted_values(schema, run.vocabulary)
            ]
            if any(field.name == run.target for field in schema.categorical):
                columns.append(TreeFeature("matches", run.name, run.vocabulary))
        columns += [
            TreeFeature("entry", one.name, value=place) for one in schema.vectors for place in range(one.size)
        ]
        columns += [
            TreeFeature("derived", group.name, value=place)
            for group in schema.derived
            for place in range(group.width)
        ]
        return columns + [TreeFeature("monotone", name) for name in schema.monotone]
