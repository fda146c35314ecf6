"""From encoded rows to table lookups, under one trial's `model.features`.

Every field owns a run of slots. A slot holds an id in the field's vocabulary and a scale for that id's
vector, so categories, all numeric encodings and sequences are the same operation: gather, scale, pool.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import PADDING, UNKNOWN, Rows, Schema
from autoctr.features.numeric import NUMERIC_ENCODINGS

_CELLS_PER_PART = 500_000  # columns are written one by one, so a part should fit the processor's cache
LARGEST_SCALE = 10.0  # of a vector's standardised entry or a list's weight, so that no outlier swamps a row


@dataclass(frozen=True)
class Field:
    name: str
    kind: Literal["categorical", "numeric", "vector", "derived", "multi", "history"]
    vocabulary: str
    slots: range
    is_scaled: bool = False  # whether its scales can be anything but 1
    is_cross: bool = False
    target: str | None = None  # for a history: the field it is matched against


class Layout:
    """`fields` lists the categorical fields, then the numeric ones, vectors, derived ones and sequences."""

    def __init__(self, schema: Schema, features: FeaturesConfig) -> None:
        self.sizes = {name: words.size_at(features.min_count) for name, words in schema.vocabularies.items()}
        encoding = NUMERIC_ENCODINGS[features.numeric]
        self.encodings = [encoding(field.quantiles, features.bins) for field in schema.numeric]
        self.fields: list[Field] = []
        self.slot_count = 0
        for category in schema.categorical:
            slots = self._take(1)
            self.fields.append(
                Field(category.name, "categorical", category.vocabulary, slots, is_cross=category.is_cross)
            )
        categories = {category.name for category in schema.categorical}
        for number, fitted in zip(schema.numeric, self.encodings, strict=True):
            vocabulary = f"numeric:{number.name}"
            self.sizes[vocabulary] = fitted.size
            slots = self._take(fitted.slots)
            name = f"{number.name} (number)" if number.name in categories else number.name
            self.fields.append(Field(name, "numeric", vocabulary, slots, fitted.is_scaled))
        first_entry = self.slot_count
        for vector in schema.vectors:  # a learnt projection: a vector for each entry, times its value
            vocabulary = f"vector:{vector.name}"
            self.sizes[vocabulary] = vector.size
            self.fields.append(Field(vector.name, "vector", vocabulary, self._take(vector.size), True))
        self._entries = slice(first_entry, self.slot_count)
        self.entry_ids = [number for vector in schema.vectors for number in range(vector.size)]
        self.means = np.array([mean for vector in schema.vectors for mean in vector.means], np.float32)
        self.spreads = np.array([one for vector in schema.vectors for one in vector.spreads], np.float32)
        self.weight_units = np.array(
            [run.weight_unit or 1 for run in schema.sequences for _ in range(run.length)], np.float32
        )
        first_derived = self.slot_count
        for group in schema.derived:  # a vector for each number, times its value
            vocabulary = f"derived:{group.name}"
            self.sizes[vocabulary] = group.width
            self.fields.append(Field(group.name, "derived", vocabulary, self._take(group.width), True))
        self._derived = slice(first_derived, self.slot_count)
        self._derived_ids = [number for group in schema.derived for number in range(group.width)]
        for run in schema.sequences:
            slots = self._take(run.length)
            self.fields.append(Field(run.name, run.kind, run.vocabulary, slots, True, target=run.target))
        self.limits = np.array(
            [self.sizes[field.vocabulary] for field in self.fields for _ in field.slots], np.int32
        )

    def _take(self, count: int) -> range:
        self.slot_count += count
        return range(self.slot_count - count, self.slot_count)

    def lookup(self, rows: Rows) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Ids and scales, both [N, slots]. Padding has id 0 and scale 0."""
        ids = np.empty((len(rows), self.slot_count), np.int32)
        scales = np.empty(ids.shape, np.float32)
        step = max(256, _CELLS_PER_PART // max(self.slot_count, 1))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            self._fill(ids[part], scales[part], rows if len(rows) <= step else rows[part])
        return ids, scales

    def _fill(self, ids: NDArray[np.int32], scales: NDArray[np.float32], rows: Rows) -> None:
        self.fill_single_valued(ids, scales, rows)
        first_sequence = self.slot_count - rows.sequences.shape[1]
        if rows.vectors is not None:
            standard = np.clip((rows.vectors - self.means) / self.spreads, -LARGEST_SCALE, LARGEST_SCALE)
            ids[:, self._entries], scales[:, self._entries] = self.entry_ids, np.nan_to_num(standard)
        if self._derived_ids:
            ids[:, self._derived], scales[:, self._derived] = self._derived_ids, rows.derived
        ids[:, first_sequence:] = np.maximum(rows.sequences, UNKNOWN)
        if rows.entry_weights is None:
            scales[:, first_sequence:] = rows.sequences != PADDING
        else:
            scales[:, first_sequence:] = np.clip(
                rows.entry_weights / self.weight_units, -LARGEST_SCALE, LARGEST_SCALE
            )
        ids[:, first_sequence:] *= ids[:, first_sequence:] < self.limits[first_sequence:]

    def fill_single_valued(self, ids: NDArray[np.int32], scales: NDArray[np.float32], rows: Rows) -> None:
        """Categories and numbers. Ids rarer than min_count become UNKNOWN, which is 0."""
        categories, own = rows.ids.shape[1], np.asarray(rows.ids)
        ids[:, :categories], scales[:, :categories] = own * (own < self.limits[:categories]), 1
        for column, encoding in enumerate(self.encodings):
            slots = self.fields[categories + column].slots
            here = slice(slots.start, slots.stop)
            ids[:, here], scales[:, here] = encoding.encode(rows.values[:, column])
