"""Counting the statistics of training data, once. Later trials map them from the dataset's cache."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autoctr.config.transforms import StatisticsConfig
from autoctr.data.training import TrainingData, spread_over_classes
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair
from autoctr.features.holdout import holdout_for
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.counting import ClickCounter
from autoctr.features.statistics.pairs import RANKING_ROWS, rank_pairs
from autoctr.features.statistics.table import StatisticsTable
from autoctr.features.storage import CELLS_PER_CHUNK, cached_array, cached_folder, cached_keys
from autoctr.features.transform import Values

_KEY = "statistics-v4"  # raise the version whenever the same rows and settings would give other features
_MOST_OF_FREE_DISK = 0.5


class Counted(NamedTuple):
    table: StatisticsTable
    train: Values
    valid: Values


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

    def read(folder: Path) -> Counted:
        train, valid = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in ("train", "valid"))
        return Counted(StatisticsTable.load(folder, data.schema), train, valid)

    def counted(own: list[ColumnPair], other: Callable[[], Counted | None]) -> Counted:
        def write(folder: Path) -> None:
            rows = at_mean_position(_without_age(data) if config.fresh else data)
            _build(folder, own, config.smoothing, rows, check_time, earlier, other())

        return cached_folder(data, f"{prefix}{len(own)}", write, read)

    def largest_in_cache() -> Counted | None:
        sizes = [int(key.removeprefix(prefix)) for key in cached_keys(data, f"{prefix}*")]
        if not sizes or max(sizes) == len(sources):
            return None
        return counted(alone + best_pairs(columns, data, max(sizes) - len(alone)), lambda: None)

    prefix = f"{_KEY}-{earlier.digest() if earlier else 'first'}-{config.smoothing!r}-{config.fresh}-"
    return counted(sources, largest_in_cache)


def _without_age(data: TrainingData) -> TrainingData:
    schema = data.schema.model_copy(update={"model_age": None})
    return replace(data, schema=schema, train=replace(data.train, cutoffs=data.train.times, unseen=None))


def best_pairs(columns: ColumnCodes, data: TrainingData, most: int) -> list[ColumnPair]:
    if not most or len(columns) * (len(columns) - 1) // 2 <= most:
        return list(combinations(range(len(columns)), 2))[:most]
    ranking = cached_array(
        data,
        f"{_KEY}-pairs",
        lambda: np.array(rank_pairs(columns, data.train[spread_over_classes(data.train, RANKING_ROWS)])),
    )
    return [(first, second) for first, second in ranking[:most].tolist()]


def _build(
    folder: Path,
    sources: list[ColumnPair],
    smoothing: float,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: StatisticsTable | None,
    other: Counted | None,
) -> None:
    """The sources that an `other` trial has counted are copied."""
    width = 2 * len(sources)
    needed = 4 * width * (len(data.train) + len(data.valid))
    if needed > _MOST_OF_FREE_DISK * shutil.disk_usage(folder).free:  # a full disk would kill the process
        raise UnsuitableModelError(
            f"the statistics need {needed / 1e9:.1f} GB, over half of the cache's free disk. "
            "Lower model.statistics.pairs."
        )
    counter = ClickCounter(data.train, holdout_for(data), smoothing, earlier.totals if earlier else None)
    # Column-major on disk, because it is written a column at a time.
    train = np.lib.format.open_memmap(
        folder / "train.npy", "w+", np.float32, (len(data.train), width), fortran_order=True
    )
    columns, counts, known = ColumnCodes(data.schema), [], []
    done = {source: place for place, source in enumerate(other.table.sources)} if other else {}
    for number, source in enumerate(sources):
        check_time()
        if other and (place := done.get(source)) is not None:
            train[:, number :: len(sources)] = other.train[:, place :: len(done)]
            counts.append(other.table.key_counts(place))
            known.append(other.table.known(place))
            continue
        carried = earlier.key_counts(number) if earlier else None
        counted = counter.count(
            columns.keys(data.train, source), carried, columns.is_unseen(data.train, source)
        )
        if data.schema.model_age:  # the unknown id then stands for new values, which have no past
            unseen = np.array([[0], [-counted.counts.centre / counted.counts.spread]])
            counted.known[:, columns.has_unknown(counted.counts.keys, source)] = unseen
        train[:, number], train[:, len(sources) + number] = counted.training
        counts.append(counted.counts._replace(sums=counted.counts.sums.astype(np.float32)))
        known.append(counted.known.astype(np.float32))
    table = StatisticsTable.of(data.schema, sources, counts, known, counter.totals)
    table.save(folder)
    valid = np.lib.format.open_memmap(folder / "valid.npy", "w+", np.float32, (len(data.valid), width))
    step = CELLS_PER_CHUNK // width
    for start in range(0, len(data.valid), step):
        check_time()
        valid[start : start + step] = table.features(data.valid[start : start + step])
    for mapped in (train, valid):  # after a power cut, unwritten pages would read as zeros
        mapped.flush()
