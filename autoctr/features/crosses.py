"""`model.crosses`: an id for each common combination of values, in the pairs of columns that add most."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.config.transforms import CrossesConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Rows, Schema, Vocabulary
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ColumnCodes, ColumnPair, ColumnReader
from autoctr.features.holdout import EarlierRows, holdout_for
from autoctr.features.keys import KeyPlaces, Keys, fewest_rows, fewest_to_fit, recurring
from autoctr.features.statistics.pairs import best_pairs
from autoctr.features.storage import Arrays, cached_columns, computed
from autoctr.features.transform import Fitted, Transform, register_transform

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

_KEY = "crosses-v1"  # raise the version whenever the same rows and settings would give other ids
_FILE = "crosses.safetensors"


class _Cross(NamedTuple):
    keys: Keys  # [U], rising
    ids: NDArray[np.int32]  # [U]
    rows: NDArray[np.int64]  # of ids 1 and up, falling. A warm start may take an id's key away


def _ids_of(keys: Keys, cross: _Cross) -> NDArray[np.int32]:
    return np.r_[cross.ids, np.int32(0)].take(KeyPlaces(cross.keys).places(keys))


def _fitted(keys: Keys, is_usable: Callable[[Keys], Any], earlier: _Cross | None) -> tuple[_Cross, int]:
    """Also gives the rows that a combination needs. One row alone would teach nothing."""
    kept = recurring(keys, fewest := max(fewest_rows(len(keys)), 2))
    kept = np.union1d(kept[is_usable(kept)], earlier.keys) if earlier else kept[is_usable(kept)]
    rows = np.bincount(KeyPlaces(kept).places(keys), minlength=len(kept) + 1)[:-1]
    if earlier:
        rows += np.r_[0, earlier.rows][_ids_of(kept, earlier)]
    stay = rows >= fewest_to_fit(rows, 0)
    order, ids = np.argsort(-rows[stay], kind="stable"), np.empty(stay.sum(), np.int32)
    ids[order] = np.arange(1, len(ids) + 1)
    return _Cross(kept[stay], ids, rows[stay][order]), fewest_to_fit(rows, fewest)


@register_transform(CrossesConfig)
class Crosses(Transform):
    fields = ()

    def __init__(self, schema: Schema, pairs: Sequence[ColumnPair], crosses: Sequence[_Cross]) -> None:
        self.columns, self.pairs, self.crosses = ColumnCodes(schema), pairs, crosses
        names = [field.name for field in schema.categorical]
        names += [f"{one.name} (number)" if one.name in names else one.name for one in schema.numeric]
        self.vocabularies = {}
        for (first, second), cross in zip(pairs, crosses, strict=True):
            frequencies = np.column_stack(np.unique(cross.rows, return_counts=True))[::-1].tolist()
            words = Vocabulary(size=len(cross.rows) + 1, frequencies=frequencies)
            self.vocabularies[f"cross of {names[first]} × {names[second]}"] = words

    @classmethod
    def fit(
        cls,
        settings: CrossesConfig,
        data: TrainingData,
        check_time: Callable[[], None],
        earlier: Crosses | None,
    ) -> Fitted:
        columns, rows = ColumnCodes(data.schema), data.train
        if len(columns) < 2:
            raise UnsuitableModelError(
                "model.crosses needs two categorical or numeric columns. Remove the key."
            )
        pairs = earlier.pairs if earlier else best_pairs(columns, data, settings.pairs)
        reader, holdout = ColumnReader(columns, rows), holdout_for(data)

        def made(number: int) -> Arrays:
            check_time()
            keys, start = reader.keys(pair := pairs[number]), earlier.crosses[number] if earlier else None
            cross, fewest = _fitted(keys, lambda own: ~columns.has_unknown(own, pair), start)
            ids = _ids_of(keys, cross)
            arrays = cross._asdict() | {"train": ids.astype(np.min_scalar_type(len(cross.rows)))}
            if isinstance(holdout, EarlierRows):
                before = holdout.by_row(ids, np.zeros((len(ids), 2), np.float32), len(cross.rows) + 1)[0]
                arrays["unseen"] = (ids == 0) | (before < fewest) & (
                    _ids_of(keys, start) == 0 if start else True
                )
            return arrays

        origin = hashlib.sha256(earlier._stored() if earlier else b"").hexdigest()[:16]
        found = cached_columns(data, f"{_KEY}-{origin}", list(map(columns.name_of, pairs)), made)
        transform = cls(
            data.schema, pairs, [_Cross(*(one[name] for name in _Cross._fields)) for one in found]
        )

        def stacked(name: str, dtype: type) -> NDArray[Any]:
            return computed(
                lambda index: [np.array([one[name][index] for one in found]).T], len(rows), len(pairs), dtype
            )

        unseen = stacked("unseen", np.bool_) if "unseen" in found[0] else None
        return Fitted(
            transform,
            stacked("train", np.int32),
            unseen=unseen,
            ids=transform._since(earlier) if earlier else None,
        )

    def _since(self, earlier: Crosses) -> Renumbering:
        def moves(source: _Cross, target: _Cross) -> NDArray[np.int32]:
            found = np.zeros(len(source.rows) + 1, np.int32)
            found[source.ids] = _ids_of(np.array(source.keys), target)
            return found

        both = list(zip(self.vocabularies, self.crosses, earlier.crosses, strict=True))
        return Renumbering(
            {name: moves(new, old) for name, new, old in both},
            {name: moves(old, new) for name, new, old in both},
        )

    @cached_property
    def _table(self) -> tuple[KeyPlaces, NDArray[np.int32]]:
        offsets = self.columns.offsets(np.array(self.pairs))
        keys = np.hstack([one.keys + offset for one, offset in zip(self.crosses, offsets, strict=True)])
        return KeyPlaces(keys), np.hstack([*(one.ids for one in self.crosses), np.int32(0)])

    def apply(self, rows: Rows) -> NDArray[Any]:
        pairs, (index, ids) = np.array(self.pairs), self._table
        return ids.take(
            index.places(self.columns.all_keys(rows, pairs) + self.columns.offsets(pairs)[:, None])
        ).T

    def export(self, graph: Graph) -> Value:
        from autoctr.features.keys_graph import find_keys  # ONNX is an extra

        places = find_keys(graph, self.columns, np.array(self.pairs), [one.keys for one in self.crosses])
        ids = np.r_[np.zeros(len(self.pairs), np.int32), self._table[1]]
        return graph("Reshape", graph("GatherElements", ids, places), [-1, len(self.pairs)])

    def renumbered(self, schema: Schema, ids: Renumbering) -> Crosses:
        crosses = []
        for pair, cross in zip(self.pairs, self.crosses, strict=True):
            keys, order = self.columns.renumbered(cross.keys, pair, schema, ids)
            crosses.append(_Cross(keys, cross.ids[order], cross.rows))
        return Crosses(schema, self.pairs, crosses)

    def _stored(self) -> bytes:
        arrays = {
            f"{name}-{n}": array
            for n, one in enumerate(self.crosses)
            for name, array in one._asdict().items()
        }
        return save(arrays | {"pairs": np.array(self.pairs)})

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_bytes(self._stored())

    @classmethod
    def load(cls, settings: CrossesConfig, folder: Path, schema: Schema) -> Crosses:
        arrays = load_file(folder / _FILE)
        pairs = [(first, second) for first, second in arrays["pairs"].tolist()]
        crosses = [_Cross(*(arrays[f"{name}-{n}"] for name in _Cross._fields)) for n in range(len(pairs))]
        return cls(schema, pairs, crosses)

    @property
    def parameter_count(self) -> int:
        return sum(len(one.keys) for one in self.crosses)
