"""The record of the rows that a model has met, by which it knows them again.

Each run adds a sketch of its log: its period, and a short hash of each row with the use that was made of it.
Once the record is full, a sketch keeps only the hashes below a limit, which is a sample of its rows.

Rows can be equal by chance, so a log repeats a sketch only if it shares more with it than chance explains.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.data.encoding.row_keys import RowKeys
from autoctr.data.parsing.cells import Integers, Mask, to_numpy
from autoctr.data.parsing.identity import RUN, mixed, run_hashes

LEARNT, VALIDATED, TESTED, UNSEEN = range(4)  # the first three are the parts of a split
Uses = NDArray[np.int8]
Codes = NDArray[np.int64]

_FILE, _ARRAYS = "learnt-rows.parquet", ("entries", "counts")
MOST_ENTRIES = 250_000  # of about four bytes each
_MOST_SKETCHES, _FEWEST_ENTRIES = 400, 256
_KEY_BITS = 40
_ANCHORS = 16
_NEIGHBOURS = 8
_BY_CHANCE = 1e-6
_DISTINCT_SHARE, _AGREEING_SHARE = 0.99, 0.8
NOT_RECOGNISED = (
    "The rows have no time, and lack columns that the model dropped. So any that it has learnt with those "
    "columns cannot be recognised and left out."
)


@dataclass(frozen=True)
class Sketch:
    entries: Codes  # ascending; each is a key, then a bit for the click and two for the use
    counts: Codes  # the rows of each entry
    limit: int  # every key below it has its entries
    rows: int
    learnt_rows: int
    first: float  # the earliest time, or -inf without times
    until: Sequence[float]  # the latest time of the rows up to each use
    anchors: Sequence[Sequence[int]] = ()  # a few places in the log, with the hash of the rows from there

    @classmethod
    def of(cls, rows: RowKeys, uses: Uses) -> Sketch:
        entries, counts = np.unique((_labelled_keys(rows) << 2) + uses, return_counts=True)
        until = [float(rows.times[uses <= use].max(initial=-np.inf)) for use in range(UNSEEN)]
        first = float(rows.times[np.isfinite(rows.times)].min(initial=until[-1]))
        sketch = cls(entries, counts, 2**_KEY_BITS, len(rows), int(np.sum(uses == LEARNT)), first, until)
        return sketch if sketch.is_timed and sketch.is_distinct else replace(sketch, anchors=_anchors(rows))

    @classmethod
    def of_period(cls, first: float, until: Sequence[float]) -> Sketch:
        """For a model of which only the period is known."""
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), 0, 0, 0, first, until)

    @property
    def is_timed(self) -> bool:
        return bool(np.isfinite(self.first))

    @property
    def is_distinct(self) -> bool:
        """Whether rows are hardly ever equal by chance."""
        return bool(len(_totals(self.entries >> 3, self.counts)[0]) >= _DISTINCT_SHARE * self.counts.sum())

    def below(self, limit: int) -> Sketch:
        kept = np.searchsorted(self.entries, limit << 3)
        return replace(self, entries=self.entries[:kept], counts=self.counts[:kept], limit=limit)

    def merged(self, other: Sketch) -> Sketch:
        entries, counts = np.r_[self.entries, other.entries], np.r_[self.counts, other.counts]
        order, limit = np.argsort(entries), min(self.limit, other.limit)
        sizes = self.rows + other.rows, self.learnt_rows + other.learnt_rows
        period = min(self.first, other.first), np.maximum(self.until, other.until).tolist()
        return Sketch(*_totals(entries[order], counts[order]), limit, *sizes, *period).below(limit)

    def uses_of(self, rows: RowKeys) -> Uses:
        """`rows` are in the order of their log."""
        uses = np.full(len(rows), UNSEEN, np.int8)
        places = np.flatnonzero(_in_period(self, rows.times))
        repeated = self._repeated_stretches(rows)
        if is_repeat := bool(repeated.any()):
            places = places[repeated[places]]
        keys = _labelled_keys(rows[places])
        is_sampled = keys >> 1 < self.limit
        if is_sampled.any():
            if not (is_repeat or self._is_repeated_by(keys[is_sampled])):
                return uses
            uses[places[is_sampled]] = self._paired_uses(keys[is_sampled])
        if not is_sampled.all():
            others = _beside_known(places, is_sampled, uses, rows.times, self.until[-1])
            uses[others] = np.searchsorted(self.until, rows.times[others])
        return uses

    def _repeated_stretches(self, rows: RowKeys) -> Mask:
        """The rows that follow each other as this sketch's did, which shows a repeat even of alike rows."""
        repeated = np.zeros(len(rows), bool)
        if not self.anchors or len(rows) < 2 * RUN:
            return repeated
        windows, (places, hashes) = _windows(rows), np.array(self.anchors).T
        found, anchors = _places_of(hashes, windows)
        starts, votes = np.unique(found - places[anchors], return_counts=True)
        for start in starts[votes > 1]:
            inside = (start + places >= 0) & (start + places < len(windows))
            if np.array_equal(windows[start + places[inside]], hashes[inside]):
                repeated[max(start, 0) : start + self.rows] = True
        return repeated

    def _is_repeated_by(self, keys: Codes) -> bool:
        """Whether rows with these labelled keys share more with the sketch than new rows would."""
        if self.is_timed and self.is_distinct:
            return True
        keys = np.sort(keys)
        labelled, old = _totals(self.entries >> 2, self.counts)
        new = _occurrences(labelled, keys)
        if np.array_equal(old, new) and new.sum() == len(keys):
            return True
        if not self.is_timed:  # the same users and items may come every day, but not with the same clicks
            is_rarer = labelled & 1 == (2 * old @ (labelled & 1) < old.sum())
            is_rarer &= _occurrences(labelled >> 1, keys >> 1) > 0
            if np.minimum(old, new)[is_rarer].sum() < _AGREEING_SHARE * old[is_rarer].sum():
                return False
        # A key that had c rows has just as many again with a probability below 1 / (2√c).
        is_common = (old > 1) & (new > 0)
        if _is_beyond_chance(np.sum((old == new) & is_common), np.sum(0.5 / np.sqrt(old[is_common]))):
            return True
        # By Good and Turing, a new row equals one that was unique with a probability of 2 · pairs / rows.
        plain, old = _totals(self.entries >> 3, self.counts)
        unique = plain[old == 1]
        matches = len(keys) * 2 * (np.sum(old == 2) + 1) / max(old.sum(), 1)
        expected = -len(unique) * np.expm1(-matches / max(len(unique), 1))
        return _is_beyond_chance(np.count_nonzero(_occurrences(unique, keys >> 1)), 1.25 * expected)

    def _paired_uses(self, keys: Codes) -> Uses:
        """Each of the sketch's rows accounts for one equal row, with the same label if there is one."""
        uses, entries = np.full(len(keys), UNSEEN, np.int8), np.repeat(self.entries, self.counts)
        for old_bits, new_bits in ((2, 0), (3, 1)):
            left = np.flatnonzero(uses == UNSEEN)
            old, new = _pairs(entries >> old_bits, keys[left] >> new_bits)
            uses[left[new]] = entries[old] & 3
            entries = np.delete(entries, old)
        if self.is_distinct and len(self.entries):  # a further equal row is then a copy, and no new event
            nearest = self.entries.take(np.searchsorted(self.entries >> 3, keys >> 1), mode="clip")
            uses = np.where((uses == UNSEEN) & (nearest >> 3 == keys >> 1), nearest & 3, uses).astype(np.int8)
        return uses


@dataclass(frozen=True)
class LearntRows:
    sketches: tuple[Sketch, ...] = ()  # oldest first

    @property
    def count(self) -> int:
        return sum(one.learnt_rows for one in self.sketches)

    @property
    def period(self) -> tuple[float, float] | None:
        """The first and last time of the rows that were learnt."""
        timed = [one for one in self.sketches if one.is_timed and np.isfinite(one.until[LEARNT])]
        return (min(one.first for one in timed), max(one.until[LEARNT] for one in timed)) if timed else None

    def uses_of(self, rows: RowKeys) -> Uses:
        """The most that any run made of each row."""
        uses = np.full(len(rows), UNSEEN, np.int8)
        span = np.array([rows.times.min(initial=np.inf), rows.times.max(initial=-np.inf)])
        for sketch in self.sketches:
            if span[0] <= sketch.until[-1] and (span[1] >= sketch.first or np.isinf(span[0])):
                left = np.flatnonzero(uses != LEARNT)  # just as this sketch's run skipped the others
                uses[left] = np.minimum(uses[left], sketch.uses_of(rows[left]))
        return uses

    def with_validated(self, rows: int) -> LearntRows:
        """As if the last run had learnt its validation rows too, of which it had so many."""
        *earlier, last = self.sketches
        entries = last.entries - (last.entries & 3 == VALIDATED)  # which leaves them in order
        entries, counts = _totals(entries, last.counts)
        until = [last.until[VALIDATED], *last.until[VALIDATED:]]
        last = replace(last, entries=entries, counts=counts, learnt_rows=last.learnt_rows + rows, until=until)
        return LearntRows((*earlier, last))

    def by_period_too(self) -> LearntRows:
        """For rows that lack some of the columns in the hashes, and so can be told only by their times."""
        periods = (Sketch.of_period(one.first, one.until) for one in self.sketches if one.is_timed)
        return LearntRows((*self.sketches, *periods))

    def with_run(self, rows: RowKeys, uses: Uses) -> LearntRows:
        sketches = [*self.sketches, Sketch.of(rows, uses)]
        if len(sketches) > _MOST_SKETCHES:
            sketches[:2] = [sketches[0].merged(sketches[1])]
        ages = np.arange(len(sketches), 0, -1)
        while (sizes := np.array([len(one.entries) for one in sketches])).sum() > MOST_ENTRIES:
            thinned = int(np.argmax(sizes * ages * (sizes > _FEWEST_ENTRIES)))
            kept = max(sizes[thinned] - (sizes.sum() - MOST_ENTRIES), sizes[thinned] // 2)
            sketches[thinned] = sketches[thinned].below(int(sketches[thinned].entries[kept] >> 3))
        return LearntRows(tuple(sketches))

    def save(self, folder: Path) -> None:
        if not self.sketches:
            return
        arrays = {name: np.hstack([getattr(one, name) for one in self.sketches]) for name in _ARRAYS}
        facts = [vars(one) | dict.fromkeys(_ARRAYS, len(one.entries)) for one in self.sketches]
        with pq.ParquetWriter(
            folder / _FILE,
            pa.table(arrays).schema,
            compression="zstd",
            use_dictionary=False,
            column_encoding="DELTA_BINARY_PACKED",
            store_schema=False,
        ) as writer:
            writer.write(pa.table(arrays))
            writer.add_key_value_metadata({"sketches": json.dumps(facts)})

    @classmethod
    def load(cls, folder: Path) -> LearntRows:
        if not (folder / _FILE).exists():
            return cls()
        with pq.ParquetFile(folder / _FILE) as file:
            table, facts = file.read(), json.loads(file.metadata.metadata[b"sketches"])
        sketches, start = [], 0
        for own in facts:
            arrays = {name: table[name].slice(start, own[name]).to_numpy() for name in _ARRAYS}
            sketches.append(Sketch(**own | arrays))
            start += own["entries"]
        return cls(tuple(sketches))


def _labelled_keys(rows: RowKeys) -> Codes:
    return ((rows.hashes >> np.uint64(64 - _KEY_BITS)).astype(np.int64) << 1) + rows.clicks


def _in_period(sketch: Sketch, times: NDArray[Any]) -> Mask:
    return ((times >= sketch.first) | np.isinf(times)) & (times <= sketch.until[-1])


def _beside_known(
    places: Integers, is_sampled: Mask, uses: Uses, times: NDArray[Any], last: float
) -> Integers:
    """Those of the `places` outside the sample that have a known row among the sampled ones around them."""
    if not is_sampled.any():  # only the period can tell
        return places[np.isfinite(times[places]) & (times[places] < last)]
    order = np.argsort(times[places], kind="stable")
    places, is_sampled = places[order], is_sampled[order]
    known = np.r_[0, np.cumsum(uses[places[is_sampled]] != UNSEEN)]
    before = np.cumsum(is_sampled)
    around = known.take(before + _NEIGHBOURS, mode="clip") - known.take(before - _NEIGHBOURS, mode="clip")
    return places[~is_sampled & (around > 0)]


def _windows(rows: RowKeys) -> Codes:
    return run_hashes(mixed(rows.hashes + rows.clicks)).view(np.int64)


def _anchors(rows: RowKeys) -> list[list[int]]:
    """Windows that occur once, spread over the log. Each end has two, so that a short overlap shows."""
    if len(rows) < 2 * RUN:
        return []
    windows = _windows(rows)
    last = len(windows) - 1
    spread = np.linspace(0, last, min(_ANCHORS, len(rows) // RUN)).astype(int)
    places = np.union1d(spread, [RUN, last - RUN])
    places = places[np.bincount(_places_of(windows[places], windows)[1], minlength=len(places)) == 1]
    return [[int(place), int(windows[place])] for place in places]


def _places_of(wanted: Codes, codes: Codes) -> tuple[Integers, Integers]:
    """Where `codes` holds one of the `wanted`, and which."""
    which = pc.index_in(codes, pa.array(wanted))
    return np.flatnonzero(to_numpy(which.is_valid())), to_numpy(which.drop_null())


def _totals(ascending: Codes, counts: Codes) -> tuple[Codes, Codes]:
    starts = np.flatnonzero(np.diff(ascending, prepend=-1))
    return ascending[starts], np.add.reduceat(counts, starts)


def _occurrences(codes: Codes, ascending: Codes) -> Integers:
    return np.searchsorted(ascending, codes, "right") - np.searchsorted(ascending, codes)


def _pairs(ascending: Codes, codes: Codes) -> tuple[Integers, Integers]:
    """The places in both of equal codes: the first of a code with the first, the second with the second."""
    order = np.argsort(codes, kind="stable")
    codes = codes[order]
    partners = np.searchsorted(ascending, codes) + np.arange(len(codes)) - np.searchsorted(codes, codes)
    is_paired = partners < np.searchsorted(ascending, codes, "right")
    return partners[is_paired], order[is_paired]


def _is_beyond_chance(count: Any, expected: Any) -> bool:
    """By Chernoff's bound on a sum of independent events."""
    return bool(
        count > expected and count * np.log(count / expected) - count + expected > -np.log(_BY_CHANCE)
    )
