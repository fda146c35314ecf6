"""`model.trends`: how a value was doing when the model last saw the log.

For each followed column or pair: the time since the value was first and last seen, and its click rate and
count under several half-lives. All are taken at the row's cutoff, which for a served row is the end of the
training rows. So serving needs one look-up and no time.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.config.transforms import TrendsConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.data.timeline import NEVER, Floats, known_times, usual_period
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair, ColumnReader
from autoctr.features.holdout import Codes, EarlierRows, holdout_for
from autoctr.features.keys import MOST_KEYS, KeyPlaces, fewest_rows, recurring
from autoctr.features.leads import Leads
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.counting import relative_rate
from autoctr.features.statistics.pairs import best_pairs
from autoctr.features.storage import LONG_LOG, Arrays, cached_columns, computed
from autoctr.features.transform import Fitted, Transform, Values, register_transform
from autoctr.kernels.counting import FIRST, LAST, ROWS, STAMP, SUMS, follow
from autoctr.metrics.scores import weights_of

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

_KEY = "trends-v4"  # raise the version whenever the same rows and settings would give other features
_FILE, _LEADS = "trends-{}.safetensors", "leads.safetensors"
_RATIO = 6.0  # of each half-life to the next, as `follow` takes it. The first is the training period
_SMOOTHING = 10.0
_OLDEST, _TIME_UNIT = 1 / 3, 1 / 1000  # in training periods. Ages must stay in the range that training saw
_LARGEST = 10.0
_ROWS_PER_STEP, _SCALING_ROWS = 8192, 65_536


class _Past(NamedTuple):
    """What was known of N values, each at its own cutoff."""

    age: Floats  # [N]: since it was first seen, or -inf
    idle: Floats  # [N]: since it was last seen, or inf
    sums: Floats  # [H,2,N]: its weight and clicks under each half-life

    def picked(self, places: Any) -> _Past:
        return _Past(*(one[..., places] for one in self))

    def only(self, is_seen: Any) -> _Past:
        return _Past(
            np.where(is_seen, self.age, -np.inf), np.where(is_seen, self.idle, np.inf), self.sums * is_seen
        )


def _raw_features(past: _Past, priors: Floats, period: float) -> Values:
    """[N,2+2H]. `priors` [H,N] are the click rates of all rows."""
    times = np.log1p((np.stack([past.age, past.idle]) / float(period)).clip(0, _OLDEST) / _TIME_UNIT)
    weights, clicks = past.sums.swapaxes(0, 1)
    rates = relative_rate(clicks, weights, priors, _SMOOTHING)
    return np.vstack([times, rates, np.log1p(weights)], dtype=np.float32).T


def _scales(raw: Values) -> Values:
    """Rates stay as they are, since their means would hand every label to every row."""
    sample = raw[:: len(raw) // _SCALING_ROWS + 1].astype(np.float64)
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

    @cached_property
    def index(self) -> KeyPlaces:
        return KeyPlaces(self.keys)

    @property
    def arrays(self) -> Arrays:
        return {name: np.ascontiguousarray(getattr(self, name)) for name in self.__dataclass_fields__}


def _in_time(data: TrainingData) -> tuple[Codes, Codes, Codes]:
    """The rows in order of time, how many of those each row knows, and the rows in order of that.

    An update's rows need not be split by time. They then know only the earlier log.
    """
    times, rows = data.train.times, np.arange(len(data.train), dtype=np.int32)
    if isinstance(holdout := holdout_for(data), EarlierRows):
        return rows, holdout.visible, holdout.by_cutoff
    return rows if times is None else np.argsort(known_times(times[:]), kind="stable"), 0 * rows, rows


class _Counter:
    """Gives each training row the past before its cutoff, and goes on from an `earlier` log."""

    def __init__(self, data: TrainingData, half_lives: int, earlier: _Table | None) -> None:
        self.columns, self.rows = ColumnCodes(data.schema), data.train
        self.reader, weights = ColumnReader(self.columns, self.rows), weights_of(at_mean_position(data).train)
        order, visible, self.by_cutoff = _in_time(data)
        times = np.full(len(order), NEVER) if self.rows.times is None else known_times(self.rows.times[order])
        first, last = usual_period(times)
        if earlier:
            self.half_lives, self.weight_unit, self.start = (
                earlier.half_lives,
                earlier.weight_unit,
                earlier.end[0],
            )
        else:
            self.half_lives = (last - first or 1) / _RATIO ** np.arange(half_lives)
            self.weight_unit, self.start = weights.mean(keepdims=True, dtype=np.float64), first
        self.order, self.times = order, times.clip(self.start, max(self.start, last))
        self.amounts = np.empty((len(times), 2), np.float32)
        self.amounts[:, 0] = weights[order] / self.weight_unit
        self.amounts[:, 1] = self.amounts[:, 0] * self.rows.clicks[order]
        self.visible = visible[self.by_cutoff].astype(np.int32)

    def _first_state(self, index: KeyPlaces, size: int, earlier: _Table | None) -> Floats:
        """Of the keys, of any other key, and of all rows together."""
        state = np.zeros((size + 2, SUMS + 2 * len(self.half_lives)))
        state[:, FIRST], state[:, LAST], state[:, STAMP] = np.inf, -np.inf, self.start
        if earlier:
            places = np.r_[index.places(earlier.keys), -2, -1]
            state[places, ROWS] = np.inf
            state[places, FIRST], state[places, LAST] = self.start - np.array(
                [earlier.age, earlier.idle], float
            )
            state[places, SUMS:] = earlier.sums.reshape(-1, len(places)).T
        return state

    def count(self, source: ColumnPair, earlier: _Table | None) -> tuple[_Table, NDArray[np.floating]]:
        own, fewest = self.reader.keys(source), fewest_rows(len(self.rows))
        keys = recurring(own, fewest)
        keys = np.union1d(keys, earlier.keys) if earlier else keys
        index = KeyPlaces(keys)
        codes, state = index.places(own), self._first_state(index, len(keys), earlier)
        events, done = (codes[self.order], self.times, self.amounts), 0
        has_id = ~self.columns.is_unseen(self.rows, source) & (codes < len(keys))
        del own

        def pasts(asked: NDArray[np.int32], visible: NDArray[np.int32]) -> tuple[Values, _Past, _Past]:
            """The rows and the past of each code, and the past of all rows."""
            nonlocal done
            ends = np.where(visible, self.times[visible - 1], self.start)  # knowledge ends with the last row
            found = np.empty((2, state.shape[1] - 1, len(asked)), np.float32)
            follow(events, done, (asked, visible, ends), float(self.half_lives[0]), state, found)
            done = int(visible[-1])
            own, everyone = (_Past(one[1], one[2], one[3:].reshape(-1, 2, len(asked))) for one in found)
            return found[0, 0], own, everyone

        # The keys that were seen last are kept. Any that is idle for longer is unseen, in training rows too.
        longest = np.inf
        if len(keys) > MOST_KEYS:
            last = state[:-1, LAST].copy()
            np.maximum.at(last, events[0], self.times)
            longest = np.partition(np.float32(self.times[-1] - last[:-1]), MOST_KEYS)[MOST_KEYS]
        dtype = np.float16 if len(codes) > LONG_LOG else np.float32
        train = np.empty((len(codes), 2 + 2 * len(self.half_lives)), dtype)
        for step in _steps(len(codes)):
            rows = self.by_cutoff[step]
            counts, past, everyone = pasts(codes[rows], self.visible[step])
            past = past.only(has_id[rows] & (counts >= fewest) & (past.idle < longest))
            train[rows] = _raw_features(past, _priors(everyone), self.half_lives[0])
        known = pasts(np.arange(len(state), dtype=np.int32), np.full(len(state), len(codes), np.int32))[1]
        kept = np.flatnonzero((known.idle[:-2] < longest) & ~self.columns.has_unknown(keys, source))
        past = known.only(np.arange(len(state)) != len(keys)).picked(np.r_[kept, -2, -1])
        shared = self.half_lives, self.times[-1:], self.weight_unit
        table = _Table(
            np.array(source), keys[kept], *past, *shared, earlier.scales if earlier else _scales(train)
        )
        for step in _steps(len(codes)):
            train[step] = table.standardised(train[step].astype(np.float32))
        return table, train


def _steps(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_PER_STEP) for start in range(0, rows, _ROWS_PER_STEP)]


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
        columns = ColumnCodes(data.schema)
        sources = [table.pair for table in earlier.tables] if earlier else _sources(settings, columns, data)
        leads, ahead = Leads.fit(data.train, *_in_time(data)[:2], earlier.leads if earlier else None)

        @cache  # made only if some source is not in the cache
        def counter() -> _Counter:
            return _Counter(data, settings.half_lives, earlier.tables[0] if earlier else None)

        def count(number: int) -> Arrays:
            check_time()
            table, train = counter().count(sources[number], earlier.tables[number] if earlier else None)
            return table.arrays | {"train": train}

        origin = hashlib.sha256()
        for table in earlier.tables if earlier else ():
            origin.update(save(table.arrays))
        key = f"{_KEY}-{settings.half_lives}-{origin.hexdigest()[:16]}"
        found = cached_columns(data, key, list(map(columns.name_of, sources)), count)
        trains = [*(one.pop("train") for one in found), ahead]
        tables = [
            _Table(**one | {"source": np.array(pair)}) for one, pair in zip(found, sources, strict=True)
        ]
        width = sum(train.shape[1] for train in trains)
        train = computed(lambda index: [one[index] for one in trains], len(data.train), width)
        return Fitted(cls(data.schema, tables, leads), train)

    def apply(self, rows: Rows) -> Values:
        keys = self.columns.all_keys(rows, np.array([table.source for table in self.tables]))
        counted = [
            one.features.take(one.index.places(own), 0) for one, own in zip(self.tables, keys, strict=True)
        ]
        return np.hstack([*counted, self.leads.apply(rows)])

    def export(self, graph: Graph) -> Value:
        from autoctr.features.keys_graph import find_keys  # ONNX is an extra

        sources = np.array([table.pair for table in self.tables])
        places = find_keys(graph, self.columns, sources, [table.keys for table in self.tables])
        known, unseen = (
            [table.features[part] for table in self.tables] for part in (slice(-1), slice(-1, None))
        )
        width = sum(table.scales.shape[1] for table in self.tables)
        counted = graph("Reshape", graph("Gather", np.vstack([*unseen, *known]), places), [-1, width])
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
            (folder / _FILE.format(number)).write_bytes(save(table.arrays))
        (folder / _LEADS).write_bytes(save(vars(self.leads)))

    @classmethod
    def load(cls, settings: TrendsConfig, folder: Path, schema: Schema) -> Trends:
        count = max(len(list(folder.glob(_FILE.format("*")))), 1)
        tables = [_Table(**load_file(folder / _FILE.format(number))) for number in range(count)]
        return cls(schema, tables, Leads(**load_file(folder / _LEADS)))

    @property
    def parameter_count(self) -> int:
        return sum((len(table.keys) + 1) * table.scales.shape[1] for table in self.tables)


def _sources(settings: TrendsConfig, columns: ColumnCodes, data: TrainingData) -> list[ColumnPair]:
    """The columns with most values that come back, which a request's id has none of, and the best pairs."""
    if data.split_by != "time" or not columns:
        raise UnsuitableModelError(
            "model.trends needs a categorical or numeric column, and rows that are split by time. Name the "
            "time column with data.time, or remove the key."
        )

    def values(column: int) -> Arrays:
        codes = columns.codes(rows, column)[~columns.is_unseen(rows, (column, ALONE))]
        return {"count": np.array([np.count_nonzero(np.bincount(codes))])}

    rows = data.train[:: len(data.train) // LONG_LOG + 1]
    names = [columns.name_of((column, ALONE)) for column in range(len(columns))]
    counts = np.hstack([one["count"] for one in cached_columns(data, f"{_KEY}-values", names, values)])
    largest = np.argsort(-counts, kind="stable")[: settings.columns].tolist()
    return [(column, ALONE) for column in largest] + best_pairs(columns, data, settings.pairs)
