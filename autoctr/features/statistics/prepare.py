"""Counting each column and pair of training data once. Later trials map them from the dataset's cache.

A short log keeps the features of each training row. A long one keeps them for each value and part of the log,
and a row's are looked up when they are read.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from autoctr.config.transforms import StatisticsConfig
from autoctr.data.timeline import known_times, usual_period
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ALONE, ColumnCodes, ColumnReader
from autoctr.features.holdout import EarlierRows, holdout_for
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.counting import ClickCounter, KeyCounts, LogTotals
from autoctr.features.statistics.pairs import best_pairs
from autoctr.features.statistics.table import StatisticsTable
from autoctr.features.storage import LONG_LOG, Arrays, cached_array, cached_columns, computed
from autoctr.features.transform import Values

_KEY = "statistics-v6"  # raise the version whenever the same rows and settings would give other features
_ROWS_PER_STEP = 8192


class Counted(NamedTuple):
    table: StatisticsTable
    train: Values


def count_statistics(
    config: StatisticsConfig,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: StatisticsTable | None = None,
) -> Counted:
    """A warm start passes the `earlier` table, whose pairs are kept and whose counts are added to."""
    columns = ColumnCodes(data.schema)
    if not columns:
        raise UnsuitableModelError("model.statistics needs a categorical or numeric column. Remove the key.")
    if config.fresh and not (data.schema.model_age or earlier):
        raise UnsuitableModelError(
            "model.statistics.fresh needs rows that are split by time. Remove the key."
        )
    alone = [(column, ALONE) for column in range(len(columns))]
    sources = earlier.sources if earlier else alone + best_pairs(columns, data, config.pairs)
    data = _without_age(data) if config.fresh else data
    by_part, holdout, reader = _is_by_part(data), holdout_for(data), ColumnReader(columns, data.train)

    @cache  # made only if some source is not in the cache
    def counter() -> ClickCounter:
        totals = earlier.totals if earlier else None
        return ClickCounter(at_mean_position(data).train, holdout, config.smoothing, totals, by_part=by_part)

    def count(number: int) -> Arrays:
        check_time()
        source, carried = sources[number], earlier.key_counts(number) if earlier else None
        counts, train = counter().count(reader.keys(source), carried, columns.is_unseen(data.train, source))
        if data.schema.model_age:  # the unknown id then stands for new values, which have no past
            counts.known[:, columns.has_unknown(counts.keys, source)] = counts.unseen[:, None]
        if by_part:
            train = np.ascontiguousarray(train.reshape(2, -1).T, np.float16)
        return counts._asdict() | {"train": train, "totals": np.array(counter().totals, np.float64)}

    key = f"{_KEY}-{earlier.digest() if earlier else 'first'}-{config.smoothing!r}"
    found = cached_columns(data, key, list(map(columns.name_of, sources)), count)
    counts = [KeyCounts(*(one[name] for name in KeyCounts._fields)) for one in found]
    table = StatisticsTable.of(data.schema, sources, counts, LogTotals(*found[0]["totals"]))
    trains = [one["train"] for one in found]
    if by_part:
        viewpoints = cached_array(data, f"{_KEY}-viewpoints", lambda: holdout.viewpoints)
        return Counted(table, _looked_up(table, trains, data, viewpoints, holdout.part_count))

    def stored(index: Any) -> list[Values]:
        return [np.stack([one[:, index] for one in trains], 1).reshape(2 * len(trains), -1).T]

    return Counted(table, computed(stored, len(data.train), 2 * len(sources)))


def _without_age(data: TrainingData) -> TrainingData:
    schema = data.schema.model_copy(update={"model_age": None})
    train = replace(data.train, cutoffs=data.train.times, unseen=None)
    return replace(data, schema=schema, train=train, cache=data.cache and data.cache / "fresh")


def _is_by_part(data: TrainingData) -> bool:
    """In time, a row then knows only whole parts. That will not do for a model that is replaced sooner."""
    ages, times = data.schema.model_age, data.train.times
    if len(data.train) <= LONG_LOG or not ages or times is None:
        return len(data.train) > LONG_LOG
    first, last = usual_period(known_times(times[:: len(times) // _ROWS_PER_STEP + 1]))
    return ages[1] > (last - first) / EarlierRows.part_count


def _looked_up(
    table: StatisticsTable, cells: Sequence[Any], data: TrainingData, viewpoints: Any, parts: int
) -> Values:
    """`cells` has each source's [(U+1)·P,2]."""
    rows, sources, sizes = data.train, table.sources, np.diff(table.bounds)
    both = [one.view(np.int32)[:, 0] for one in cells]  # so that one look-up fetches a rate and its count
    rows = replace(rows.without_features(), ids=rows.ids, values=rows.values, unseen=rows.unseen)

    def features(index: Any) -> list[Values]:
        picked, own = rows[index], viewpoints[index]
        found = np.empty((len(picked), 2, len(sources)), np.float32)
        for start in range(0, len(picked), _ROWS_PER_STEP):
            step = slice(start, start + _ROWS_PER_STEP)
            places = np.minimum(table.places(some := picked[step]) - table.bounds[:-1, None], sizes[:, None])
            for number, source in enumerate(sources):
                if some.unseen is not None:
                    places[number, table.columns.is_unseen(some, source)] = sizes[number]
                places[number] = both[number].take(places[number] * parts + own[step])
            found[step] = places.view(np.float16).reshape(len(sources), -1, 2).transpose(1, 2, 0)
        return [found.reshape(len(picked), -1)]

    return computed(features, len(rows), 2 * len(sources))
