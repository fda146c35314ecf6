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
from autoctr.data.timeline import Timeline
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ColumnCodes
from autoctr.features.holdout import EarlierRows, Holdout, holdout_for
from autoctr.features.keys import KeyPlaces, Keys, fewest_rows, fewest_to_fit, recurring
from autoctr.features.storage import LONG_LOG, Arrays, cached_array, cached_columns, computed
from autoctr.features.transform import Fitted, Transform, Values, register_transform
from autoctr.kernels.counting import fill_vectors

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

Ids = NDArray[np.integer]
_KEY = "cooccurrence-v6"  # raise the version whenever the same rows and settings would give other features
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
    """The vectors of one column's ids, by their partners in another column.

    Ids are numbered from the commonest, and the arrays end before the rare ones, which count as unknown.
    """

    columns: NDArray[np.int64]  # [2]
    sums: Values  # [ids,R+1]: of the partners' rows of `basis`
    basis: Values  # [partners,R+1]. The last column is 1, to count them. The unknown id has only zeros
    strengths: Values  # [R]: the squared singular values
    scales: Values  # [2,R+1]: the features' centres and factors

    def fill(self, known: _Known, index: Any, found: Values, first: int) -> None:
        """Writes these rows' vectors and log counts to `found`, from the column `first` on."""
        picks = tuple(np.array(one[index], np.int32) for one in (known.places, known.left_out))
        tables = tuple(map(_read_only, (known.stages, self.basis, self.scales)))
        fill_vectors(picks, tables, np.float32(_LARGEST), found, first)

    @cached_property
    def features(self) -> Values:
        """[ids,R+1]"""
        found, ids = np.empty(self.sums.shape, np.float32), np.arange(len(self.sums))
        self.fill(_Known(self.sums, ids, 0 * ids), slice(None), found, 0)
        return found

    @property
    def arrays(self) -> Arrays:
        return {name: np.ascontiguousarray(getattr(self, name)) for name in self.__dataclass_fields__}


class _Pairs(NamedTuple):
    ids: Ids  # [N]
    partners: Ids  # [N]
    codes: Ids  # [N]: they number the distinct pairs
    fewest: int  # the rows that an id needs


class _Known(NamedTuple):
    """What each of N training rows knows of its id: one of the `stages` of its sums, less one partner."""

    stages: Values
    places: Ids  # [N]
    left_out: Ids  # [N]; UNKNOWN for none


def _read_only(array: Values) -> Values:
    """As a mapped array is, so that one compiled form serves both."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view


def _below(ids: Ids, size: int) -> Ids:
    return ids * (ids < size)


def _pair_keys(ids: Ids, partners: Ids, width: int) -> Keys:
    """0 where either is unknown."""
    keys = ids.astype(np.int64)
    keys *= width
    keys += partners
    keys *= (ids != UNKNOWN) & (partners != UNKNOWN)
    return keys


def _incidence(distinct: Keys, shape: tuple[int, int]) -> sparse.csr_array:
    distinct = distinct[np.searchsorted(distinct, 1) :]
    starts = np.searchsorted(distinct, shape[1] * np.arange(shape[0] + 1)).astype(np.int32)
    partners = (distinct % shape[1]).astype(np.int32)
    return sparse.csr_array((np.ones(len(distinct), np.float32), partners, starts), shape)


def _inverse_root(counts: NDArray[Any], power: float) -> Values:
    return np.maximum(counts, 1).astype(np.float32)[:, None] ** np.float32(-power)


def _orthonormal(vectors: Values) -> Values:
    """Several times as quick as QR. A direction that is only rounding becomes 0."""
    exact = vectors.astype(np.float64)
    squares, turn = np.linalg.eigh(exact.T @ exact)
    squares = np.where(squares > 1e-11 * squares[-1], squares, np.inf)
    return vectors @ (turn / np.sqrt(squares)).astype(np.float32)


def _decomposed(pairs: sparse.csr_array, rank: int) -> tuple[Values, Values]:
    """The basis [partners,R] and the squared singular values [R], by subspace iteration."""
    weights = _inverse_root(pairs.sum(0), 1 / 4)
    entries = _inverse_root(counts := np.diff(pairs.indptr), 1 / 2).repeat(counts) * weights.take(
        pairs.indices
    )
    matrix = sparse.csr_array((entries, pairs.indices, pairs.indptr), pairs.shape)
    basis = np.random.default_rng(0).standard_normal((pairs.shape[1], rank + _SPARE_DIRECTIONS), np.float32)
    for _ in range(_ITERATIONS):
        basis = _orthonormal(matrix.T @ (matrix @ basis))
    vectors = (matrix @ basis).astype(np.float64)
    strengths, turn = (one[..., ::-1][..., :rank] for one in np.linalg.eigh(vectors.T @ vectors))
    return (basis @ turn * weights).astype(np.float32), strengths.astype(np.float32)


def _new_table(columns: Sequence[int], ids: Ids, partners: Ids, pairs: sparse.csr_array, rank: int) -> _Table:
    """Without sums or scales. It has the directions that are stronger than any of shuffled partners."""
    basis, strengths = _decomposed(pairs, rank)
    shuffled = recurring(_pair_keys(ids, np.random.default_rng(0).permutation(partners), pairs.shape[1]), 1)
    chance = _decomposed(_incidence(shuffled, pairs.shape), 2)[1][
        -1
    ]  # the first direction is only popularity
    rank = max(int((strengths > max(chance, 1e-6 * strengths[0])).sum()), 1)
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


def _without_own_pair(data: TrainingData, log: _Pairs, table: _Table, earlier: _Table) -> _Known:
    """A row does not know its own pair, or its id, if only its own unit has that."""
    (ids, partners, codes, _), units = log, None if data.train.units is None else data.train.units[:]
    is_known = (ids != UNKNOWN) & (~_in_one_unit(ids, units) | (earlier.sums[: ids.max() + 1, -1] > 0))[ids]
    return _Known(table.sums, ids * is_known, partners * (is_known & _in_one_unit(codes, units)[codes]))


def _before_cutoffs(data: TrainingData, holdout: Holdout, log: _Pairs, earlier: _Table) -> _Known:
    """A row knows its id's first partners: those before its cutoff, less up to a fifth for the rounding."""
    (ids, partners, codes, fewest), size = log, len(earlier.sums)
    firsts, is_first = np.empty(codes.max() + 1, np.int32), np.zeros((len(ids), 2), np.float32)
    firsts[codes[::-1]] = np.arange(len(ids), dtype=np.int32)[::-1]
    firsts = np.sort(firsts[(ids[firsts] != UNKNOWN) & (partners[firsts] != UNKNOWN)])
    is_first[firsts] = 1
    rows, counts, _ = holdout.by_row(ids, is_first, size)
    # That an id will become common is not known yet.
    has_id = (rows >= (fewest > 1) * fewest) | (earlier.sums[:, -1] > 0)[ids]
    has_id &= True if data.train.unseen is None else ~data.train.unseen[:, int(earlier.columns[0])]
    dropped = np.maximum(np.frexp(counts)[1] - _KEPT_BITS, 0)
    keys = (ids.astype(np.int64) << 32 | counts.astype(np.int32) >> dropped << dropped) * has_id
    del rows, counts, is_first, dropped
    stages = recurring(keys, 1)
    owners, ends = np.divmod(stages, 1 << 32)
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)  # among the stages of an id
    begins, timeline = np.where(ranks, np.roll(ends, 1), 0), Timeline(ids[firsts], size)
    pointers = np.r_[0, np.cumsum(ends - begins)]
    members = np.repeat(timeline.whole().begin[owners] + begins - pointers[:-1], ends - begins)
    members = timeline.arranged(partners[firsts])[members + np.arange(len(members))]
    added = sparse.csr_array(
        (np.ones(len(members), np.float32), members, pointers), (len(owners), len(earlier.basis))
    )
    sums = added @ earlier.basis
    for rank in range(1, ranks.max() + 1):
        own = np.flatnonzero(ranks == rank)
        sums[own] += sums[own - 1]
    return _Known(sums + earlier.sums[owners], KeyPlaces(stages).places(keys), np.zeros(len(ids), np.uint8))


def _common(ids: Ids, earlier: Values | None) -> tuple[Ids, int, int]:
    """With rare ids as the unknown one; the size that the others need, and the rows that they have."""
    rows = np.bincount(ids, minlength=1 if earlier is None else len(earlier))
    is_common = rows >= (fewest := fewest_to_fit(rows, fewest_rows(len(ids))))
    if earlier is not None:
        is_common[: len(earlier)] |= earlier[:, -1] > 0
    size = max(np.flatnonzero(is_common).max(initial=0) + 1, 2 if earlier is None else len(earlier))
    return ids * is_common[ids], int(size), fewest


def _fit_table(
    data: TrainingData, holdout: Holdout, columns: Sequence[int], rank: int, earlier: _Table | None
) -> tuple[_Table, _Known]:
    ids, size, fewest = _common(np.array(data.train.ids[:, columns[0]]), earlier.sums if earlier else None)
    partners, width, _ = _common(np.array(data.train.ids[:, columns[1]]), earlier.basis if earlier else None)
    distinct = recurring(keys := _pair_keys(ids, partners, width), 1)
    log, pairs = (
        _Pairs(ids, partners, KeyPlaces(distinct).places(keys), fewest),
        _incidence(distinct, (size, width)),
    )
    del keys, distinct
    if earlier:
        sums, basis = (
            np.pad(one, ((0, rows - len(one)), (0, 0)))
            for one, rows in ((earlier.sums, size), (earlier.basis, width))
        )
        start = _with_new_partners(replace(earlier, sums=sums, basis=basis), pairs)
    else:
        start = _new_table(columns, ids, partners, pairs, rank)
    table = replace(start, sums=start.sums + pairs @ start.basis)
    if isinstance(holdout, EarlierRows):
        known = _before_cutoffs(data, holdout, log, start)
    else:
        known = _without_own_pair(data, log, table, start)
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
    sizes = {
        n: data.schema.vocabularies[one.vocabulary].size for n, one in enumerate(fields) if not one.is_cross
    }
    if len(sizes) < CooccurrenceConfig.fewest_ids:
        raise UnsuitableModelError("model.cooccurrence needs two categorical columns. Remove the key.")
    chosen = sorted(sizes, key=lambda n: -sizes[n])[:_MOST_COLUMNS]
    # A long log is judged by its last rows.
    last = slice(-LONG_LOG, None)
    columns = dict(zip(chosen, np.ascontiguousarray(rows.ids[last].take(chosen, 1).T), strict=True))
    recurs = {
        n: ~_in_one_unit(own, None if rows.units is None else rows.units[last]) for n, own in columns.items()
    }
    columns = {n: own * recurs[n][own] for n, own in columns.items()}
    largest = sorted(recurs, key=lambda number: -recurs[number].sum())
    cycles, followers = {}, set()
    for place, first in enumerate(largest):
        # Ids are sampled with all their rows, since a sample of rows would see most users once.
        stride = max(min(len(columns[first]) // _RANKING_ROWS, sizes[first] // _FEWEST_IDS), 1)
        picks = np.flatnonzero((columns[first] % stride == stride // 2) & (columns[first] != UNKNOWN))
        picks = picks[:: len(picks) // (2 * _RANKING_ROWS) + 1]
        own = columns[first][picks]
        for second in largest[place + 1 :]:
            pairs = recurring(_pair_keys(own, columns[second].take(picks), sizes[second]), 1)
            sides = np.divmod(pairs := pairs[np.searchsorted(pairs, 1) :], sizes[second])
            ids, partners = (np.count_nonzero(np.bincount(side)) for side in sides)
            cycles[first, second] = stride * (len(pairs) - ids) - partners + 1
            if 0 < len(pairs) <= _NEARLY_ONE * ids:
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
        holdout = holdout_for(data)

        def fitted(number: int) -> Arrays:
            check_time()
            table, known = _fit_table(data, holdout, sources[number], settings.rank, None)
            return table.arrays | known._asdict()

        if earlier:
            fits = [
                _fit_table(data, holdout, one.columns.tolist(), settings.rank, one) for one in earlier.tables
            ]
        else:
            pairs = cached_array(data, f"{_KEY}-pairs", lambda: _ranked_pairs(data))[: settings.pairs]
            sources = [columns for pair in pairs.tolist() for columns in (pair, pair[::-1])]
            names, fits = list(map(ColumnCodes(data.schema).name_of, sources)), []
            found = cached_columns(data, f"{_KEY}-{settings.rank}", names, fitted)
            for columns, arrays in zip(sources, found, strict=True):
                known = _Known(*map(arrays.pop, _Known._fields))
                fits.append((_Table(**arrays | {"columns": np.array(columns)}), known))
        transform = cls(data.schema, [table for table, _ in fits])
        width = sum(field.width for field in transform.fields)

        def train(index: Any) -> list[Values]:
            found, first = np.empty((len(fits[0][1].places[index]), width), np.float32), 0
            for table, known in fits:
                table.fill(known, index, found, first)
                first += table.sums.shape[1]
            return [found]

        return Fitted(transform, computed(train, len(data.train), width))

    def apply(self, rows: Rows) -> Values:
        return np.hstack(
            [one.features.take(_below(rows.ids[:, one.columns[0]], len(one.sums)), 0) for one in self.tables]
        )

    def export(self, graph: Graph) -> Value:
        def vectors(table: _Table) -> Value:
            ids = graph("Gather", graph.ids, int(table.columns[0]), axis=1)
            return graph("Gather", table.features, graph.fold_unknown(ids, len(table.sums)))

        return graph.join(list(map(vectors, self.tables)))

    def renumbered(self, schema: Schema, ids: Renumbering) -> Cooccurrence:
        def moved(array: Values, column: int) -> Values:
            old = _below(ids.new_to_old[schema.categorical[column].vocabulary], len(array))
            return array[old[: np.flatnonzero(old).max(initial=1) + 1]]

        tables = [
            replace(one, sums=moved(one.sums, one.columns[0]), basis=moved(one.basis, one.columns[1]))
            for one in self.tables
        ]
        return Cooccurrence(schema, tables)

    def save(self, folder: Path) -> None:
        for number, table in enumerate(self.tables):
            (folder / _FILE.format(number)).write_bytes(save(table.arrays))

    @classmethod
    def load(cls, settings: CooccurrenceConfig, folder: Path, schema: Schema) -> Cooccurrence:
        count = max(len(list(folder.glob(_FILE.format("*")))), 1)
        return cls(schema, [_Table(**load_file(folder / _FILE.format(number))) for number in range(count)])

    @property
    def parameter_count(self) -> int:
        return sum(table.sums.size for table in self.tables)
