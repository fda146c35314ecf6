"""From encoded rows to table lookups, under one trial's `model.features`.

Every field owns a run of slots. A slot holds an id in the field's vocabulary and a scale for that id's
vector, so categories, all numeric encodings and sequences are the same operation: gather, scale, pool.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autoctr.config.embedding import FeaturesConfig
from autoctr.data.numeric import NUMERIC_ENCODINGS
from autoctr.data.schema import PADDING, UNKNOWN, Rows, Schema


@dataclass(frozen=True)
class Field:
    name: str
    kind: Literal["categorical", "numeric", "statistics", "multi", "history"]
    vocabulary: str
    slots: range
    is_scaled: bool = False  # whether its scales can be anything but 1
    is_cross: bool = False
    target: str | None = None  # for a history: the field it is matched against


class Layout:
    """`fields` lists the categorical fields, then the numeric ones, the statistics and the sequences."""

    def __init__(self, schema: Schema, features: FeaturesConfig) -> None:
        self.sizes = {name: words.size_at(features.min_count) for name, words in schema.vocabularies.items()}
        encoding = NUMERIC_ENCODINGS[features.numeric]
        self._encodings = [encoding(field.quantiles, features.bins) for field in schema.numeric]
        self.fields: list[Field] = []
        self.slot_count = 0
        for category in schema.categorical:
            slots = self._take(1)
            self.fields.append(
                Field(category.name, "categorical", category.vocabulary, slots, is_cross=category.is_cross)
            )
        for number, fitted in zip(schema.numeric, self._encodings, strict=True):
            vocabulary = f"numeric:{number.name}"
            self.sizes[vocabulary] = fitted.size
            slots = self._take(fitted.slots)
            self.fields.append(Field(number.name, "numeric", vocabulary, slots, fitted.is_scaled))
        first_statistic = self.slot_count
        for group in schema.statistics:  # a vector for each statistic, times its value
            vocabulary = f"statistics:{group.name}"
            self.sizes[vocabulary] = group.width
            self.fields.append(Field(group.name, "statistics", vocabulary, self._take(group.width), True))
        self._statistics = slice(first_statistic, self.slot_count)
        self._statistic_ids = [number for group in schema.statistics for number in range(group.width)]
        for run in schema.sequences:
            slots = self._take(run.length)
            self.fields.append(Field(run.name, run.kind, run.vocabulary, slots, True, target=run.target))
        self._limits = np.array(
            [self.sizes[field.vocabulary] for field in self.fields for _ in field.slots], np.int32
        )

    def _take(self, count: int) -> range:
        self.slot_count += count
        return range(self.slot_count - count, self.slot_count)

    def lookup(self, rows: Rows) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Ids and scales, both [N, slots]. Padding has id 0 and scale 0."""
        ids = np.empty((len(rows), self.slot_count), np.int32)
        scales = np.ones(ids.shape, np.float32)
        categories, first_sequence = rows.ids.shape[1], self.slot_count - rows.sequences.shape[1]
        ids[:, :categories] = rows.ids
        for column, encoding in enumerate(self._encodings):
            slots = self.fields[categories + column].slots
            here = slice(slots.start, slots.stop)
            ids[:, here], scales[:, here] = encoding.encode(rows.values[:, column])
        if self._statistic_ids:
            ids[:, self._statistics], scales[:, self._statistics] = self._statistic_ids, rows.statistics
        ids[:, first_sequence:] = np.maximum(rows.sequences, UNKNOWN)
        scales[:, first_sequence:] = rows.sequences != PADDING
        ids *= ids < self._limits  # ids rarer than min_count become UNKNOWN, which is 0
        return ids, scales
