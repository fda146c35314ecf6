"""How the ids of two encoders with the same fields correspond."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.vocabulary import HashLookup, IdLookup
from autoctr.data.schema import PADDING, UNKNOWN, Rows, Schema

Ids = NDArray[np.int32]


def ids_in(target: IdLookup, source: IdLookup) -> Ids:
    """For each id of `source`, its value's id in `target`, or UNKNOWN."""
    if isinstance(source, HashLookup):
        return np.arange(source.buckets + 1, dtype=np.int32)
    return np.insert(target.ids(source.values), 0, UNKNOWN)


@dataclass(frozen=True)
class Renumbering:
    new_to_old: dict[str, Ids]  # per vocabulary, indexed by the new id
    old_to_new: dict[str, Ids]

    @classmethod
    def between(cls, old: Mapping[str, IdLookup], new: Mapping[str, IdLookup]) -> "Renumbering":
        return cls(
            {name: ids_in(old[name], new[name]) for name in old},
            {name: ids_in(new[name], old[name]) for name in old},
        )

    def with_old_ids(self, rows: Rows, schema: Schema) -> Rows:
        ids, sequences = np.array(rows.ids), np.array(rows.sequences)
        for column, field in enumerate(schema.categorical):
            ids[:, column] = self.new_to_old[field.vocabulary][ids[:, column]]
        for sequence, span in schema.sequence_spans():
            steps = sequences[:, span]
            steps[:] = np.where(steps == PADDING, PADDING, self.new_to_old[sequence.vocabulary][steps])
        return replace(rows, ids=ids, sequences=sequences)
