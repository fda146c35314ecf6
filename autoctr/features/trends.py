"""`model.trends`: how a value was doing when the model last saw the log.

For each followed column or pair: the time since the value was first and last seen, and its click rate and
count under several half-lives. All are taken at the row's cutoff, which for a served row is the end of the
training rows. So serving needs one look-up and no time.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.config.transforms import TrendsConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.data.timeline import (
    NEVER,
    Floats,
    Places,
    Span,
    Timeline,
    first_and_last,
    known_times,
    numbered,
    usual_period,
)
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair
from autoctr.features.leads import Leads
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.counting import MOST_KEYS, relative_rate
from autoctr.features.statistics.prepare import best_pairs
from autoctr.features.storage import cached_array, cached_folder, side_by_side
from autoctr.features.transform import Fitted, Transform, Values, register_transform
from autoctr.metrics.scores import weights_of

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

_KEY = "trends-v2"  # raise the version whenever the same rows and settings would give other features
_FILE, _LEADS = "trends-{}.safetensors", "leads.safetensors"
_RATIO = 6.0  # of each half-life to the next. The first is the training period
_SMOOTHING = 10.0
_OLDEST, _TIME_UNIT = 1 / 3, 1 / 1000  # in training periods. Ages must stay in the range that training saw
_LARGEST = 10.0
_ROWS_PER_STEP = 65_536


class _Past(NamedTuple):
    """What was known of N values, each at its own cutoff."""

    age: Floats  # [N]: since it was first seen, or -inf
    idle: Floats  # [N]: since it was last seen, or inf
    sums: Floats  # [H,2,N]: its weight and clicks under each half-life

    def picked(self, places: Any) -> _Past:
        return _Past(*(one[..., places] for one in self))

    def later(self, by: Any, half_lives: Floats) -> _Past:
        return _Past(self.age + by, self.idle + by, self.sums * np.exp2(-by / half_lives[:, None, None]))

    def merged(self, other: _Past) -> _Past:
        return _Past(
            np.maximum(self.age, other.age), np.minimum(self.idle, other.idle), self.sums + other.sums
        )

    def only(self, is_seen: Any) -> _Past:
        return _Past(
            np.where(is_seen, self.age, -np.inf), np.where(is_seen, self.idle, np.inf), self.sums * is_seen
        )


def _raw_features(past: _Past, priors: Floats, period: float) -> Values:
    """[N,2+2H]. `priors` [H,N] are the click rates of all rows."""
    times = np.log1p((np.stack([past.age, past.idle]) / period).clip(0, _OLDEST) / _TIME_UNIT)
    weights, clicks = past.sums.swapaxes(0, 1)
    rates = relative_rate(clicks, weights, priors, _SMOOTHING)
    return np.vstack([times, rates, np.log1p(weights)], dtype=np.float32).T


def _scales(raw: Values) -> Values:
    """Rates stay as they are, since their means would hand every label to every row."""
    sample = raw[:: len(raw) // _ROWS_PER_STEP + 1].astype(np.float64)
    scales = np.array([sample.mean(0), sample.std(0) + 0.1], np.float32)
    scales[:, 2 : raw.shape[1] // 2 + 1] = [[0], [1]]
    return scales


def _priors(everyone: _Past) -> Floats:
    """A half-life that holds few rows falls back on the longest."""
    weights, clicks = everyone.sums.swapaxes(0, 1)
    return (clicks + _SMOOTHING * (clicks[0] + 0.5) / (weights[0] + 1)) / (weights + _SMOOTHING)


@dataclass(frozen=True)
class _Table:
    """One column or pair, at the end of the training rows."""

    source: NDArray[np.int64]  # [2]
    keys: NDArray[np.int64]  # [U], rising
    age: Floats  # these three are a `_Past` of the keys, then of any other key, then of all rows together
    idle: Floats
    sums: Floats
    half_lives: Floats  # [H]
    end: Floats  # [1]: the last row's time
    weight_unit: Floats  # [1]: the first log's mean weight
    scales: Values  # [2,F]: the features' centres and spreads

    @property
    def pair(self) -> ColumnPair:
        return int(self.source[0]), int(self.source[1])

    @property
    def past(self) -> _Past:
        return _Past(self.age, self.idle, self.sums)

    @cached_property
    def features(self) -> Values:
        """[U+1,F]"""
        priors = _priors(self.past.picked(slice(-1, None)))
        return self.standardised(_raw_features(self.past.picked(slice(-1)), priors, self.half_lives[0]))

    def standardised(self, raw: Values) -> Values:
        """In place."""
        raw -= self.scales[0]
        raw /= self.scales[1]
        return np.ascontiguousarray(raw.clip(-_LARGEST, _LARGEST, out=raw))

    def places(self, keys: NDArray[np.int64]) -> NDArray[np.intp]:
        places = np.searchsorted(self.keys, keys)
        return np.where(self._padded_keys[places] == keys, places, len(self.keys))

    @cached_property
    def _padded_keys(self) -> NDArray[np.int64]:
        return np.r_[self.keys, -1]

    def to_bytes(self) -> bytes:
        return save({name: np.ascontiguousarray(getattr(self, name)) for name in self.__dataclass_fields__})


def _in_time(data: TrainingData) -> tuple[Floats, Places, Places]:
    """The rising times, the rows in that order, and how many of them each row knows.

    An update's rows need not be split by time. They then know only the earlier log.
    """
    rows, never = data.train, np.full(len(data.train), NEVER)
    times = never if rows.times is None else known_times(rows.times[:])
    order = np.argsort(times, kind="stable")
    cutoffs = known_times(data.cutoffs) if data.split_by == "time" else never
    return times[order], order, np.searchsorted(times[order], cutoffs)


class _Counter:
    """Gives each training row the past before its cutoff, and goes on from an `earlier` log."""

    def __init__(self, data: TrainingData, half_lives: int, earlier: _Table | None) -> None:
        self.columns, self.rows = ColumnCodes(data.schema), data.train
        rows, weights = data.train, weights_of(at_mean_position(data).train).astype(np.float64)
        times, self.order, self.visible = _in_time(data)
        first, last = usual_period(times)
        if earlier:
            self.half_lives, self.weight_unit, self.start = (
                earlier.half_lives,
                earlier.weight_unit,
                earlier.end[0],
            )
        else:
            self.half_lives = (last - first or 1) / _RATIO ** np.arange(half_lives)
            self.weight_unit, self.start = weights.mean(keepdims=True), first
        self.times = times.clip(self.start, max(self.start, last))
        self.amounts = [(one / self.weight_unit)[self.order] for one in (weights, weights * rows.clicks)]
        self.ends = np.r_[self.start, self.times][self.visible]  # a model's knowledge ends with its last row
        self.steps = [slice(start, start + _ROWS_PER_STEP) for start in range(0, len(rows), _ROWS_PER_STEP)]
        everyone = np.zeros(len(rows), np.intp)
        seen, self.everyone = self._pasts(
            everyone, 1, earlier.past.picked(slice(-1, None)) if earlier else None
        )
        self.priors = list(map(_priors, seen))

    def _pasts(
        self, codes: NDArray[np.intp], size: int, earlier: _Past | None
    ) -> tuple[Iterator[_Past], _Past]:
        """Of the rows of each step at their cutoffs, and of each code at the end."""
        timeline = Timeline(codes[self.order], size)
        times, amounts = timeline.arranged(self.times), [timeline.arranged(one) for one in self.amounts]
        sums = np.empty((len(self.half_lives), 2, len(times)), np.float32)
        for own, half_life in zip(sums, self.half_lives, strict=True):
            own[:] = timeline.decayed(times, amounts, half_life)

        def past(span: Span, ends: Any, picked: Any) -> _Past:
            first, last = first_and_last(times, span)
            faded = np.exp2((last - ends) / self.half_lives[:, None, None])
            found = _Past(ends - first, ends - last, sums.take(span.end - 1, 2) * faded)
            if earlier is None:
                return found
            return found.merged(earlier.picked(picked).later(ends - self.start, self.half_lives))

        return (
            (
                past(timeline.before(codes[one], self.visible[one]), self.ends[one], codes[one])
                for one in self.steps
            ),
            past(timeline.whole(), self.times[-1], slice(None)),
        )

    def count(self, source: ColumnPair, earlier: _Table | None) -> tuple[_Table, Values]:
        own = self.columns.keys(self.rows, source)
        keys, codes = numbered(np.r_[own, earlier.keys] if earlier else own)
        carried = earlier.past.picked(earlier.places(keys)) if earlier else None
        seen, known = self._pasts(codes[: len(own)], len(keys), carried)
        # The keys that were seen last are kept. Any that is idle for longer is unseen, in training rows too.
        longest = np.partition(known.idle, MOST_KEYS)[MOST_KEYS] if len(keys) > MOST_KEYS else np.inf
        kept = (known.idle < longest) & ~self.columns.has_unknown(keys, source)
        has_id = ~self.columns.is_unseen(self.rows, source)
        raw = np.empty((len(own), 2 + 2 * len(self.half_lives)), np.float32)
        for step, past, priors in zip(self.steps, seen, self.priors, strict=True):
            raw[step] = _raw_features(
                past.only(has_id[step] & (past.idle < longest)), priors, self.half_lives[0]
            )
        parts = zip(known.picked(kept), self.everyone.only(False), self.everyone, strict=True)
        age, idle, sums = (np.concatenate(one, axis=-1) for one in parts)
        scales = earlier.scales if earlier else _scales(raw)
        shared = self.half_lives, self.times[-1:], self.weight_unit
        table = _Table(np.array(source), keys[kept], age, idle, sums, *shared, scales)
        return table, table.standardised(raw)


@register_transform(TrendsConfig)
class Trends(Transform):
    """With several labels, the clicks are those of the first."""

    def __init__(self, schema: Schema, tables: Sequence[_Table], leads: Leads) -> None:
        self.columns, self.tables, self.leads = ColumnCodes(schema), tables, leads
        names = [field.name for field in schema.categorical] + [field.name for field in schema.numeric]
        self.fields = [
            DerivedField(
                name="trend of " + " × ".join(names[column] for column in table.pair if column != ALONE),
                width=table.scales.shape[1],
            )
            for table in tables
        ]
        if len(leads.columns):
            self.fields.append(DerivedField(name="leads of rising numbers", width=len(leads.columns)))

    @classmethod
    def fit(
        cls,
        settings: TrendsConfig,
        data: TrainingData,
        check_time: Callable[[], None],
        earlier: Trends | None,
    ) -> Fitted:
        starts: Sequence[_Table | None] = earlier.tables if earlier else ()
        sources = [table.pair for table in earlier.tables] if earlier else _sources(settings, data)
        counters: list[_Counter] = []  # made only if some source is not in the cache

        def counted(source: ColumnPair, start: _Table | None) -> tuple[_Table, Values]:
            def write(folder: Path) -> None:
                check_time()
                counters[:] = counters or [_Counter(data, settings.half_lives, start)]
                table, train = counters[0].count(source, start)
                (folder / _FILE.format(0)).write_bytes(table.to_bytes())
                np.save(folder / "train.npy", train)

            def read(folder: Path) -> tuple[_Table, Values]:
                return _Table(**load_file(folder / _FILE.format(0))), np.load(
                    folder / "train.npy", mmap_mode="r"
                )

            origin = hashlib.sha256(start.to_bytes()).hexdigest()[:16] if start else settings.half_lives
            return cached_folder(data, f"{_KEY}-{source[0]}-{source[1]}-{origin}", write, read)

        tables, trains = zip(*map(counted, sources, starts or [None] * len(sources)), strict=True)
        leads, ahead = Leads.fit(data.train, *_in_time(data)[1:], earlier.leads if earlier else None)
        trains = (*trains, ahead)
        width = sum(train.shape[1] for train in trains)
        train = side_by_side(lambda span: [one[span] for one in trains], len(data.train), width)
        return Fitted(cls(data.schema, tables, leads), train)

    def apply(self, rows: Rows) -> Values:
        counted = [one.features.take(one.places(self.columns.keys(rows, one.pair)), 0) for one in self.tables]
        return np.hstack([*counted, self.leads.apply(rows)])

    def export(self, graph: Graph) -> Value:
        from autoctr.features.statistics.export import find_keys  # ONNX is an extra

        sources = np.array([table.pair for table in self.tables])
        offsets = self.columns.offsets(sources)
        keys = np.hstack([table.keys + offset for table, offset in zip(self.tables, offsets, strict=True)])
        places, is_known = find_keys(graph, self.columns, sources, np.r_[-1, keys])
        known, unseen = (
            [table.features[part] for table in self.tables] for part in (slice(-1), slice(-1, None))
        )
        # The unseen rows come first, one for each source.
        places = graph("Where", is_known, graph("Add", places, len(sources) - 1), np.arange(len(sources)))
        counted = graph("Flatten", graph("Gather", np.vstack([*unseen, *known]), places))
        return graph.join([counted, self.leads.export(graph)]) if len(self.leads.columns) else counted

    def renumbered(self, schema: Schema, ids: Renumbering) -> Trends:
        tables = []
        for table in self.tables:
            keys, order = self.columns.renumbered(table.keys, table.pair, schema, ids)
            age, idle, sums = table.past.picked(np.r_[order, -2, -1])
            tables.append(replace(table, keys=keys, age=age, idle=idle, sums=sums))
        return Trends(schema, tables, self.leads)

    def save(self, folder: Path) -> None:
        for number, table in enumerate(self.tables):
            (folder / _FILE.format(number)).write_bytes(table.to_bytes())
        (folder / _LEADS).write_bytes(save(vars(self.leads)))

    @classmethod
    def load(cls, settings: TrendsConfig, folder: Path, schema: Schema) -> Trends:
        count = max(len(list(folder.glob(_FILE.format("*")))), 1)
        tables = [_Table(**load_file(folder / _FILE.format(number))) for number in range(count)]
        return cls(schema, tables, Leads(**load_file(folder / _LEADS)))

    @property
    def parameter_count(self) -> int:
        return sum((len(table.keys) + 1) * table.scales.shape[1] for table in self.tables)


def _sources(settings: TrendsConfig, data: TrainingData) -> list[ColumnPair]:
    """The columns with most values that come back, which a request's id has none of, and the best pairs."""
    columns = ColumnCodes(data.schema)
    if data.split_by != "time" or not columns:
        raise UnsuitableModelError(
            "model.trends needs a categorical or numeric column, and rows that are split by time. Name the "
            "time column with data.time, or remove the key."
        )

    def recurring(column: int) -> int:
        codes = columns.codes(data.train, column)[~columns.is_unseen(data.train, (column, ALONE))]
        return int(np.count_nonzero(np.bincount(codes)))

    counts = cached_array(
        data, f"{_KEY}-columns", lambda: np.array(list(map(recurring, range(len(columns)))))
    )
    largest = np.argsort(-counts, kind="stable")[: settings.columns].tolist()
    return [(column, ALONE) for column in largest] + best_pairs(columns, data, settings.pairs)
