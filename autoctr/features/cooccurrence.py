"""`model.cooccurrence`: a vector for each id, from the ids that it appears with. No label is read.

Let A be the 0/1 matrix of the pairs that occur in two id columns, with row sums n and column sums d. The
truncated SVD of  A / (n^1/2 d^1/4)  is U S V'. The vector of id a is its row of U S, which is also

    the sum of basis[b] over the partners b of a, divided by n[a]^1/2,   with basis = V / d^1/4.

As a sum it can leave out what a held-out row would not know: a training row's own pair, or under a split by
time the pairs after its cutoff. It can also take in a later log.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse

from autoctr.config.transforms import CooccurrenceConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import UNKNOWN, DerivedField, Rows, Schema
from autoctr.data.timeline import Timeline, known_times
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.storage import cached_array, cached_folder, computed
from autoctr.features.transform import Fitted, Transform, Values, register_transform

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

Ids = NDArray[np.integer]
_KEY = "cooccurrence-v3"  # raise the version whenever the same rows and settings would give other features
_FILE = "cooccurrence-{}.safetensors"
_RANKING_ROWS, _FEWEST_IDS, _MOST_COLUMNS = 100_000, 100, 16
_NEARLY_ONE = 1.05
_ITERATIONS, _SPARE_DIRECTIONS = 4, 8
_SCALING_ROWS = 20_000
# At a spread of 1 the penalties that suit ids hold back the projection, and most of the gain is lost.
_SPREAD, _LARGEST = 6.0, 18.0
_KEPT_BITS = 3  # of a number of partners, in time. So an id has a few dozen sums, not one for each row


@dataclass(frozen=True)
class _Table:
    """The vectors of one column's ids, by their partners in another column."""

    columns: NDArray[np.int64]  # [2]
    sums: Values  # [ids,R+1]: of the partners' rows of `basis`
    basis: Values  # [partners,R+1]. The last column is 1, to count them. The unknown id has only zeros
    strengths: Values  # [R]: the squared singular values
    scales: Values  # [2,R+1]: the features' centres and factors

    def features_of(self, sums: Values) -> Values:
        """[N,R+1]: the vector and the log count."""
        counts = sums[:, -1]
        features: Values = sums * _inverse_root(counts, 1 / 2)
        features[:, -1] = np.log1p(counts)
        features -= self.scales[0]
        features *= self.scales[1]
        return features.clip(-_LARGEST, _LARGEST, out=features)

    @cached_property
    def features(self) -> Values:
        return self.features_of(self.sums)


class _Known(NamedTuple):
    """What each of N training rows knows of its id: one row of `sums`, without one partner."""

    sums: Values
    places: Ids  # [N]
    left_out: Ids  # [N]; UNKNOWN for none

    def at(self, index: Any, basis: Values) -> Values:
        sums = self.sums.take(self.places[index], 0)
        sums -= basis.take(self.left_out[index], 0)
        return sums


def _incidence(ids: Ids, partners: Ids, shape: tuple[int, int]) -> sparse.csr_array:
    known = (ids != UNKNOWN) & (partners != UNKNOWN)
    matrix = sparse.csr_array((np.ones(known.sum(), np.float32), (ids[known], partners[known])), shape)
    matrix.data[:] = 1
    return matrix


def _inverse_root(counts: NDArray[Any], power: float) -> Values:
    return np.maximum(counts, 1).astype(np.float32)[:, None] ** np.float32(-power)


def _decomposed(pairs: sparse.csr_array, rank: int) -> tuple[Values, Values]:
    """The basis [partners,R] and the squared singular values [R], by subspace iteration."""
    weights = _inverse_root(pairs.sum(0), 1 / 4)
    matrix = sparse.csr_array(pairs.multiply(_inverse_root(pairs.sum(1), 1 / 2)).multiply(weights.T))
    basis = np.random.default_rng(0).standard_normal((pairs.shape[1], rank + _SPARE_DIRECTIONS), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    vectors = (matrix @ basis).astype(np.float64)
    strengths, turn = (one[..., ::-1][..., :rank] for one in np.linalg.eigh(vectors.T @ vectors))
    return (basis @ turn * weights).astype(np.float32), strengths.astype(np.float32)


def _new_table(columns: Sequence[int], ids: Ids, partners: Ids, pairs: sparse.csr_array, rank: int) -> _Table:
    """Without sums or scales. It has the directions that are stronger than any of shuffled partners."""
    basis, strengths = _decomposed(pairs, rank)
    shuffled = _incidence(ids, np.random.default_rng(0).permutation(partners), pairs.shape)
    chance = _decomposed(shuffled, 2)[1][-1]  # the first direction is only popularity
    rank = max(int((strengths > chance).sum()), 1)
    basis = np.pad(basis[:, :rank], ((0, 0), (0, 1)), constant_values=1) * (pairs.sum(0) > 0)[:, None]
    scales = np.repeat(np.array([[0], [1]], np.float32), rank + 1, 1)
    return _Table(
        np.array(columns), np.zeros((pairs.shape[0], rank + 1), np.float32), basis, strengths[:rank], scales
    )


def _with_new_partners(table: _Table, pairs: sparse.csr_array) -> _Table:
    """A partner that the earlier log lacks gets its basis from the ids that it appears with: V = M'U/S."""
    counts = pairs.sum(0)
    vectors = table.sums[:, :-1] * _inverse_root(table.sums[:, -1], 1)
    found = pairs.T @ vectors * _inverse_root(counts, 1 / 2) / np.maximum(table.strengths, 1e-6)
    is_new = (table.basis[:, -1] == 0) & (counts > 0)
    basis = np.where(is_new[:, None], np.column_stack([found, counts > 0]), table.basis)
    return replace(table, basis=basis)


def _in_one_unit(codes: Ids, units: NDArray[np.int64] | None) -> NDArray[np.bool_]:
    """For each code, whether no two units have it. Without `units`, each row is one."""
    if units is None:
        return np.bincount(codes) <= 1
    some = np.empty(codes.max() + 1, units.dtype)
    some[codes] = units
    return np.bincount(codes, units != some[codes]) == 0


def _without_own_pair(data: TrainingData, ids: Ids, partners: Ids, table: _Table, earlier: _Table) -> _Known:
    """A row does not know its own pair, or its id, if only its own unit has that."""
    units = None if data.train.units is None else data.train.units[:]
    codes = np.unique(ids.astype(np.int64) * len(table.basis) + partners, return_inverse=True)[1]
    is_known = (ids != UNKNOWN) & (~_in_one_unit(ids, units)[ids] | (earlier.sums[ids, -1] > 0))
    return _Known(table.sums, ids * is_known, partners * (is_known & _in_one_unit(codes, units)[codes]))


def _before_cutoffs(data: TrainingData, ids: Ids, partners: Ids, table: _Table, earlier: _Table) -> _Known:
    """A row knows its id's first partners: those before its cutoff, less up to a fifth for the rounding."""
    assert data.train.times is not None
    rows, size = data.train, len(table.sums)
    firsts = np.sort(np.unique(ids.astype(np.int64) * len(table.basis) + partners, return_index=True)[1])
    firsts = firsts[(ids[firsts] != UNKNOWN) & (partners[firsts] != UNKNOWN)]
    timeline = Timeline(ids[firsts], size)
    visible = np.searchsorted(known_times(data.train.times[:])[firsts], known_times(data.cutoffs))
    begin, end = timeline.before(ids, visible)
    step = 1 << np.maximum(np.frexp(end - begin)[1] - _KEPT_BITS, 0)
    counts = (end - begin) // step * step
    _, examples, places = np.unique(
        ids.astype(np.int64) << 32 | counts, return_index=True, return_inverse=True
    )
    begin, counts = begin[examples], counts[examples]
    pointers = np.r_[0, np.cumsum(counts)]
    members = np.arange(pointers[-1]) + np.repeat(begin - pointers[:-1], counts)
    seen = sparse.csr_array(
        (np.ones(len(members), np.float32), timeline.arranged(partners[firsts])[members], pointers),
        (len(examples), len(table.basis)),
    )
    sums = np.vstack([table.sums[:1], seen @ table.basis + earlier.sums[ids[examples]]])
    has_id = True if rows.unseen is None else ~rows.unseen[:, int(table.columns[0])]
    return _Known(sums, ((places + 1) * has_id).astype(np.int32), np.zeros_like(partners))


def _fit_table(
    data: TrainingData, columns: Sequence[int], rank: int, earlier: _Table | None
) -> tuple[_Table, _Known]:
    ids, partners = (np.ascontiguousarray(data.train.ids[:, column]) for column in columns)
    first, second = (
        data.schema.vocabularies[data.schema.categorical[one].vocabulary].size for one in columns
    )
    pairs = _incidence(ids, partners, (first, second))
    start = _with_new_partners(earlier, pairs) if earlier else _new_table(columns, ids, partners, pairs, rank)
    table = replace(start, sums=start.sums + pairs @ start.basis)
    is_by_time = data.split_by == "time" and data.train.times is not None
    known = (_before_cutoffs if is_by_time else _without_own_pair)(data, ids, partners, table, start)
    if earlier:
        return table, known
    sample = table.sums[ids[:: len(ids) // _SCALING_ROWS + 1]]
    raw = sample * _inverse_root(sample[:, -1], 1 / 2)
    raw[:, -1] = np.log1p(sample[:, -1])
    spread = raw.std(0) + 0.02 * np.abs(raw).mean(0) + 1e-4  # rounding in a constant must not be magnified
    return replace(table, scales=np.array([raw.mean(0), _SPREAD / spread], np.float32)), known


def _ranked_pairs(data: TrainingData) -> NDArray[np.int64]:
    """[P,2]: the pairs whose graph has most cycles, which is none if one column follows from the other.

    A column that follows from another, as a postcode does from a user, repeats its pairs, so it comes last.
    """
    rows, fields = data.train, data.schema.categorical
    units = None if rows.units is None else rows.units[:]
    sizes = {
        n: data.schema.vocabularies[one.vocabulary].size for n, one in enumerate(fields) if not one.is_cross
    }
    if len(sizes) < CooccurrenceConfig.fewest_ids:
        raise UnsuitableModelError("model.cooccurrence needs two categorical columns. Remove the key.")
    recurs = {
        n: ~_in_one_unit(rows.ids[:, n], units)
        for n in sorted(sizes, key=lambda n: -sizes[n])[:_MOST_COLUMNS]
    }
    largest = sorted(recurs, key=lambda number: -recurs[number].sum())
    cycles, followers = {}, set()
    for place, first in enumerate(largest):
        # Ids are sampled with all their rows, since a sample of rows would see most users once.
        stride = max(min(len(rows) // _RANKING_ROWS, sizes[first] // _FEWEST_IDS), 1)
        picks = np.flatnonzero(rows.ids[:, first] % stride == stride // 2)
        picks = picks[:: len(picks) // (2 * _RANKING_ROWS) + 1]
        known = {n: (own := rows.ids[picks, n]) * recurs[n][own] for n in largest[place:]}
        for second in largest[place + 1 :]:
            pairs = _incidence(known[first], known[second], (sizes[first], sizes[second]))
            ids, partners = (np.count_nonzero(pairs.sum(axis)) for axis in (1, 0))
            cycles[first, second] = stride * (pairs.nnz - ids) - partners + 1
            if 0 < pairs.nnz <= _NEARLY_ONE * ids:
                followers.add(second)
    ranked = sorted(cycles, key=lambda pair: (cycles[pair] <= 0, len(followers & set(pair)), -cycles[pair]))
    return np.array(ranked, np.int64).reshape(-1, 2)


@register_transform(CooccurrenceConfig)
class Cooccurrence(Transform):
    def __init__(self, schema: Schema, tables: Sequence[_Table]) -> None:
        self.tables, names = tables, [field.name for field in schema.categorical]
        self.fields = [
            DerivedField(
                name="vector of {} by {}".format(*(names[c] for c in one.columns)), width=one.sums.shape[1]
            )
            for one in tables
        ]

    @classmethod
    def fit(
        cls,
        settings: CooccurrenceConfig,
        data: TrainingData,
        check_time: Callable[[], None],
        earlier: Cooccurrence | None,
    ) -> Fitted:
        def fitted(columns: Sequence[int]) -> tuple[_Table, _Known]:
            def write(folder: Path) -> None:
                check_time()
                table, known = _fit_table(data, columns, settings.rank, None)
                (folder / _FILE.format(0)).write_bytes(_to_bytes(table))
                for name, array in known._asdict().items():
                    np.save(folder / f"{name}.npy", array)

            def read(folder: Path) -> tuple[_Table, _Known]:
                arrays = (
                    np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _Known._fields
                )
                return _Table(**load_file(folder / _FILE.format(0))), _Known(*arrays)

            return cached_folder(data, f"{_KEY}-{columns[0]}-{columns[1]}-{settings.rank}", write, read)

        if earlier:
            fits = [_fit_table(data, one.columns.tolist(), settings.rank, one) for one in earlier.tables]
        else:
            pairs = cached_array(data, f"{_KEY}-pairs", lambda: _ranked_pairs(data))[
                : settings.pairs
            ].tolist()
            fits = [fitted(columns) for pair in pairs for columns in (pair, pair[::-1])]
        transform = cls(data.schema, [table for table, _ in fits])
        width = sum(field.width for field in transform.fields)

        def train(index: Any) -> list[Values]:
            return [table.features_of(known.at(index, table.basis)) for table, known in fits]

        valid = computed(lambda index: transform._looked_up(data.valid.ids[index]), len(data.valid), width)
        return Fitted(transform, computed(train, len(data.train), width), valid)

    def _looked_up(self, ids: Ids) -> list[Values]:
        return [table.features.take(ids[:, table.columns[0]], 0) for table in self.tables]

    def apply(self, rows: Rows) -> Values:
        return np.hstack(self._looked_up(rows.ids))

    def export(self, graph: Graph) -> Value:
        return graph.join(
            [
                graph("Gather", table.features, graph("Gather", graph.ids, int(table.columns[0]), axis=1))
                for table in self.tables
            ]
        )

    def renumbered(self, schema: Schema, ids: Renumbering) -> Cooccurrence:
        tables = []
        for table in self.tables:
            own, partners = (ids.new_to_old[schema.categorical[one].vocabulary] for one in table.columns)
            tables.append(replace(table, sums=table.sums[own], basis=table.basis[partners]))
        return Cooccurrence(schema, tables)

    def save(self, folder: Path) -> None:
        for number, table in enumerate(self.tables):
            (folder / _FILE.format(number)).write_bytes(_to_bytes(table))

    @classmethod
    def load(cls, settings: CooccurrenceConfig, folder: Path, schema: Schema) -> Cooccurrence:
        count = max(len(list(folder.glob(_FILE.format("*")))), 1)
        return cls(schema, [_Table(**load_file(folder / _FILE.format(number))) for number in range(count)])

    @property
    def parameter_count(self) -> int:
        return sum(table.sums.size for table in self.tables)


def _to_bytes(table: _Table) -> bytes:
    return save({name: np.ascontiguousarray(getattr(table, name)) for name in table.__dataclass_fields__})
