"""Impressions and clicks by value and time, and the features of recency that a row gets from them.

A row at time t sees only events before t - delay. Later events may be in the log, and change nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.data.parsing.cells import Cells, Floats, Integers, Mask

OLDEST_AGE = 2  # in longest windows. Without a limit, ages would soon leave the range that training saw
_LARGEST = 10.0  # of a standardised feature
_SEGMENT_RATIO = 8
_ROWS_PER_STEP = 65_536


class RecencyPlan(Settings):
    """Times and lengths are in seconds, or in the time column's own unit if it holds plain numbers."""

    time: str  # the column
    columns: tuple[str, ...]
    delay: float
    windows: tuple[float, ...]  # longest first
    click_rate: float
    first_time: float  # of the training rows
    last_time: float
    longest_pause: float  # a longer time without any event means that events are missing
    means: tuple[float, ...] = ()  # of each feature in the training rows
    spreads: tuple[float, ...] = ()

    @property
    def kept_from(self) -> float:
        """Rows after the training rows count no event before this time."""
        return self.last_time - self.delay - self.windows[0]


@dataclass(frozen=True)
class Events:
    keys: Sequence[Cells]  # for each followed column
    times: Floats  # [N]
    counts: Floats  # [N,2]: impressions and clicks

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Mask | Integers) -> Events:
        return Events([keys[rows].compacted() for keys in self.keys], self.times[rows], self.counts[rows])

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        keys = [_joined_cells(column) for column in zip(*(part.keys for part in parts), strict=True)]
        return cls(keys, np.hstack([one.times for one in parts]), np.vstack([one.counts for one in parts]))

    def since(self, start: float) -> Events:
        """The events from `start` on, and without counts the earlier ones that first showed a value."""
        is_recent, order = self.times >= start, np.argsort(self.times, kind="stable")
        kept = is_recent.copy()
        for keys in self.keys:
            kept[order[np.unique(keys.codes[order], return_index=True)[1]]] = True
        return replace(self, counts=self.counts * is_recent[:, None])[kept]

    def save(self, path: Path) -> None:
        columns = {"time": self.times, "impressions": self.counts[:, 0], "clicks": self.counts[:, 1]}
        columns |= {f"key_{number}": keys.to_arrow() for number, keys in enumerate(self.keys)}
        pq.write_table(pa.table(columns), path, compression="zstd")

    @classmethod
    def load(cls, path: Path) -> Events:
        times, impressions, clicks, *keys = (one.combine_chunks() for one in pq.ParquetFile(path).read())
        return cls(list(map(Cells.of, keys)), times.to_numpy(), np.column_stack([impressions, clicks]))


def row_counts(labels: Integers, weights: NDArray[np.float32] | None) -> Floats:
    """[N,2]: the impressions and clicks of rows that each stand for `weights` impressions."""
    impressions = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    return np.column_stack([impressions, impressions * (labels == 1)])


def _joined_cells(parts: Sequence[Cells]) -> Cells:
    merged = Cells.of(pa.concat_arrays([part.values for part in parts]))
    starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    return merged[np.hstack([part.codes + start for part, start in zip(parts, starts, strict=True)])]


class _Index:
    """Events in order of column, value and time, with running sums, so that a window is a difference."""

    def __init__(self, events: Events) -> None:
        self._moments, ranks = np.unique(events.times, return_inverse=True)
        self._stride = len(self._moments) + 1
        self._starts: list[dict[str, int]] = []  # for each column, where each value's range of keys starts
        keys, sums, first = [], [np.zeros((1, 2))], 0
        for cells in events.keys:
            starts = (first + np.arange(len(cells.values))) * self._stride
            self._starts.append(dict(zip(cells.values.to_pylist(), starts.tolist(), strict=True)))
            own, places = np.unique(starts[cells.codes] + ranks, return_inverse=True)
            keys.append(own)
            sums.append(np.column_stack([np.bincount(places, counts) for counts in events.counts.T]))
            first += len(starts)
        self._keys, self._sums = np.hstack(keys), np.vstack(sums).cumsum(0)

    def look_up(self, keys: Sequence[Cells], edges: Floats) -> tuple[Floats, Floats, Floats]:
        """For C columns of N rows, and `edges` [1+W,N] that hold each row's cutoff and its windows' starts:

        the first and last time of each value before the cutoff, both [C,N], and its counts [W,C,N,2].
        """
        starts = np.vstack(
            [
                np.array([known.get(key, -self._stride) for key in cells.values.to_pylist()])[cells.codes]
                for known, cells in zip(self._starts, keys, strict=True)
            ]
        )
        ranks = np.searchsorted(self._moments, edges)
        order = np.argsort(starts + ranks[0], axis=None)  # a binary search is far quicker for sorted queries
        places = np.empty((1 + len(edges), starts.size), np.intp)
        for found, rank in zip(places, (0, *ranks), strict=True):
            found[order] = np.searchsorted(self._keys, (starts + rank).ravel()[order])
        places = places.reshape(-1, *starts.shape)
        begin, end = places[:2]
        first, last = self._moments[self._keys.take([begin, end - 1], mode="clip") % self._stride]
        counts = self._sums.take(end, 0) - self._sums.take(places[2:], 0)
        return np.where(end > begin, first, np.inf), np.where(end > begin, last, -np.inf), counts


@dataclass(frozen=True)
class _Segment:
    events: Events

    @cached_property
    def index(self) -> _Index:
        return _Index(self.events)


@dataclass(frozen=True)
class EventLog:
    """It never changes, so threads can share it. Adding events gives a new log."""

    plan: RecencyPlan
    segments: tuple[_Segment, ...]  # the model's own events, then supplied ones in ever smaller parts
    spans: Floats  # [S,2]: the first and last time of each stretch of events that has no long pause

    @classmethod
    def of(cls, plan: RecencyPlan, events: Events) -> EventLog:
        return cls(plan, (_Segment(events),), _spans(np.empty((0, 2)), events, plan.longest_pause))

    @property
    def own_events(self) -> Events:
        return self.segments[0].events

    def with_events(self, events: Events) -> EventLog:
        """Events without a time are left out, as are those of the period that the model's own cover."""
        is_new = (events.times > self.plan.last_time) | (events.times < self.plan.kept_from)
        events = events[is_new & np.isfinite(events.times)]
        if not len(events):
            return self
        segments, spans = list(self.segments), _spans(self.spans, events, self.plan.longest_pause)
        # Merging only parts of like size keeps them few, and a small addition cheap.
        while len(segments) > 1 and len(segments[-1].events) < _SEGMENT_RATIO * len(events):
            events = Events.joined([segments.pop().events, events])
        return EventLog(self.plan, (*segments, _Segment(events)), spans)

    def lacks_events(self, times: Floats) -> Mask:
        """Which rows have a longest window that the known events do not cover."""
        plan, cutoffs = self.plan, times - self.plan.delay
        starts = np.maximum(cutoffs - plan.windows[0], plan.first_time)
        span = np.searchsorted(self.spans[:, 0], starts + plan.longest_pause, side="right") - 1
        return np.isfinite(times) & ((span < 0) | (cutoffs > self.spans[span, 1] + plan.longest_pause))

    def lacking_warning(self, rows: int) -> str:
        return (
            f"Events are missing before {rows:,} of the rows, so their values look idle and their scores are "
            "worse than the test score suggests. The model keeps only its last training rows' events. Give "
            "the log up to these rows with --events, or in Python with `events` or `add_events`."
        )

    def features(self, keys: Sequence[Cells], times: Floats) -> NDArray[np.float32]:
        """[N, C·(2+3W)], standardised."""
        features = np.empty((len(times), len(self.plan.means)), np.float32)
        for start in range(0, len(times), _ROWS_PER_STEP):
            part = slice(start, start + _ROWS_PER_STEP)
            own = keys if len(times) <= _ROWS_PER_STEP else [one[part].compacted() for one in keys]
            standard = (self.raw_features(own, times[part]) - self.plan.means) / self.plan.spreads
            features[part] = standard.clip(-_LARGEST, _LARGEST)
        return features

    def raw_features(self, keys: Sequence[Cells], times: Floats) -> Floats:
        """For each column its value's age and idle time, then each window's impressions, clicks and rate."""
        plan, longest = self.plan, self.plan.windows[0]
        cutoffs = np.where(np.isfinite(times), times - plan.delay, -1e300)  # no time, so no events
        edges = cutoffs - np.array([0, *plan.windows])[:, None]
        firsts, lasts, counts = zip(*(one.index.look_up(keys, edges) for one in self.segments), strict=True)
        impressions, clicks = np.moveaxis(sum(counts[1:], counts[0]), -1, 0)  # [W,C,N]
        features = np.empty((2 + 3 * len(plan.windows), len(keys), len(times)))
        unit = plan.windows[-1] / 10
        features[0] = np.log1p((cutoffs - np.min(firsts, 0)).clip(0, OLDEST_AGE * longest) / unit)
        features[1] = np.log1p((cutoffs - np.max(lasts, 0)).clip(0, longest) / unit)
        features[2::3], features[3::3] = np.log1p(impressions), np.log1p(clicks)
        features[4::3] = features[3::3] - np.log1p(impressions * plan.click_rate)
        return features.T.reshape(len(times), -1)


def _spans(known: Floats, events: Events, longest_pause: float) -> Floats:
    moments = np.unique(events.times[events.counts[:, 0] > 0])
    spans = np.vstack([known, np.column_stack([moments, moments])])
    starts, ends = spans[np.argsort(spans[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    breaks = starts[1:] - ends[:-1] > longest_pause
    return np.column_stack([starts[np.r_[True, breaks]], ends[np.r_[breaks, True]]])
