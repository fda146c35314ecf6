"""Adding statistics to training data. They are computed once and then mapped from the dataset's cache."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from autoctr.config.model import StatisticsConfig
from autoctr.data.cache import cannot_write, publish, scratch_folder, verify
from autoctr.data.training import TrainingData, spread_over_classes
from autoctr.errors import UnsuitableModelError
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair
from autoctr.features.holdout import EarlierRows, OtherFolds
from autoctr.features.position import at_mean_position
from autoctr.features.statistics.counting import ClickCounter
from autoctr.features.statistics.pairs import RANKING_ROWS, rank_pairs
from autoctr.features.statistics.table import StatisticsTable
from autoctr.files import replacing

_VERSION = 2  # raise it whenever the same rows and settings would give other features
_CELLS_PER_CHUNK = 4_000_000
_MOST_OF_FREE_DISK = 0.5


def with_statistics(
    config: StatisticsConfig,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: StatisticsTable | None = None,
) -> tuple[TrainingData, StatisticsTable]:
    """Return the data with its statistics, and the table that gives later rows theirs.

    `check_time` is called between steps, and may raise to abandon the work. A warm start passes the
    `earlier` table, whose pairs are kept and whose counts are added to.
    """
    columns = ColumnCodes(data.schema)
    if not columns:
        raise UnsuitableModelError("model.statistics needs a categorical or numeric column. Remove the key.")
    try:
        with scratch_folder() as scratch:  # a mapped file stays readable after it is deleted
            home = (data.cache or scratch) / f"statistics-v{_VERSION}-{len(data.train)}"
            alone = [(column, ALONE) for column in range(len(columns))]
            sources = earlier.sources if earlier else alone + _best_pairs(columns, data, config.pairs, home)
            folder = home / f"{earlier.digest() if earlier else len(sources)}-{config.smoothing!r}"
            if folder.is_dir():
                try:
                    verify(folder)
                    return _open(folder, data)
                except (OSError, ValueError, EOFError, SafetensorError):
                    shutil.rmtree(folder, ignore_errors=True)  # damaged, so it is built again
            _build(scratch / "built", sources, config.smoothing, at_mean_position(data), check_time, earlier)
            publish(scratch / "built", folder)
            return _open(folder, data)
    except OSError as error:
        raise cannot_write(error.strerror or error) from None


def _open(folder: Path, data: TrainingData) -> tuple[TrainingData, StatisticsTable]:
    table = StatisticsTable.load(folder, data.schema)
    train, valid = (
        replace(rows, statistics=np.load(folder / f"{name}.npy", mmap_mode="r"))
        for name, rows in (("train", data.train), ("valid", data.valid))
    )
    return replace(data, schema=table.schema, train=train, valid=valid), table


def _best_pairs(columns: ColumnCodes, data: TrainingData, most: int, home: Path) -> list[ColumnPair]:
    if not most or len(columns) * (len(columns) - 1) // 2 <= most:
        return list(combinations(range(len(columns)), 2))[:most]
    file = home / "pairs.json"
    try:
        ranking = json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        ranking = rank_pairs(columns, data.train[spread_over_classes(data.train, RANKING_ROWS)])
        with replacing(file) as partial:
            partial.write_text(json.dumps(ranking))
    return [(first, second) for first, second in ranking[:most]]


def _build(
    folder: Path,
    sources: list[ColumnPair],
    smoothing: float,
    data: TrainingData,
    check_time: Callable[[], None],
    earlier: StatisticsTable | None,
) -> None:
    folder.mkdir()
    width = 2 * len(sources)
    needed = 4 * width * (len(data.train) + len(data.valid))
    if needed > _MOST_OF_FREE_DISK * shutil.disk_usage(folder).free:  # a full disk would kill the process
        raise UnsuitableModelError(
            f"the statistics need {needed / 1e9:.1f} GB, over half of the cache's free disk. "
            "Lower model.statistics.pairs."
        )
    groups = data.train.groups if data.split_by == "group" else None
    holdout = OtherFolds(len(data.train), groups) if data.moments is None else EarlierRows(data.moments)
    counter = ClickCounter(data.train, holdout, smoothing, earlier.totals if earlier else None)
    # Column-major on disk, because it is written a column at a time.
    train = np.lib.format.open_memmap(
        folder / "train.npy", "w+", np.float32, (len(data.train), width), fortran_order=True
    )
    columns, counts, known = ColumnCodes(data.schema), [], []
    for number, source in enumerate(sources):
        check_time()
        counted = counter.count(
            columns.keys(data.train, source), earlier.key_counts(number) if earlier else None
        )
        train[:, number], train[:, len(sources) + number] = counted.training
        counts.append(counted.counts._replace(sums=counted.counts.sums.astype(np.float32)))
        known.append(counted.known.astype(np.float32))
    table = StatisticsTable.of(data.schema, sources, counts, known, counter.totals)
    table.save(folder)
    valid = np.lib.format.open_memmap(folder / "valid.npy", "w+", np.float32, (len(data.valid), width))
    step = _CELLS_PER_CHUNK // width
    for start in range(0, len(data.valid), step):
        check_time()
        valid[start : start + step] = table.features(data.valid[start : start + step])
    for mapped in (train, valid):  # after a power cut, unwritten pages would read as zeros
        mapped.flush()
