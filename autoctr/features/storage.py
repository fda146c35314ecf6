"""Where derived features are kept: in the dataset's cache, for later trials, or in a scratch file."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from autoctr.data.cache import cannot_write, publish, scratch_folder, verify
from autoctr.data.training import TrainingData
from autoctr.data.views import ComputedRows

CELLS_PER_CHUNK = 4_000_000
MOST_CELLS_IN_MEMORY = 100_000_000

Opened = TypeVar("Opened")


def cached_folder(
    data: TrainingData, key: str, write: Callable[[Path], None], read: Callable[[Path], Opened]
) -> Opened:
    """Read what `write` puts in an empty folder, which it does once for these rows and this key.

    The key must name all else that the files depend on: the column, the settings and a version of the method.
    """
    try:
        with scratch_folder() as scratch:  # a mapped file stays readable after it is deleted
            folder = (data.cache or scratch) / f"derived-{len(data.train)}" / key
            if folder.is_dir():
                try:
                    verify(folder)
                    return read(folder)
                except (OSError, ValueError, EOFError, SafetensorError):
                    shutil.rmtree(folder, ignore_errors=True)  # damaged, so it is built again
            (built := scratch / "built").mkdir()
            write(built)
            publish(built, folder)
            return read(folder)
    except OSError as error:
        raise cannot_write(error.strerror or error) from None


def cached_keys(data: TrainingData, pattern: str) -> list[str]:
    """The keys that `cached_folder` holds for these rows, by a glob."""
    return (
        [one.name for one in (data.cache / f"derived-{len(data.train)}").glob(pattern)] if data.cache else []
    )


def cached_array(data: TrainingData, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """As `cached_folder`, for one array that fits in memory."""
    if data.cache is None:
        return compute()
    name = "array.npy"
    return cached_folder(
        data, key, lambda folder: np.save(folder / name, compute()), lambda folder: np.load(folder / name)
    )


def computed(parts: Callable[[Any], Sequence[NDArray[Any]]], rows: int, width: int) -> NDArray[np.float32]:
    """As `side_by_side`, but nothing is kept: the `parts` of some rows are made whenever those are read."""
    joined = ComputedRows(lambda index: np.hstack(parts(index), dtype=np.float32), rows, width)
    return cast("NDArray[np.float32]", joined)


def side_by_side(
    parts: Callable[[slice], Sequence[NDArray[Any]]], rows: int, width: int
) -> NDArray[np.float32]:
    """[rows,width], from the `parts` of each span of rows. Many rows are mapped from a file."""
    step = max(1, CELLS_PER_CHUNK // width)
    spans = [slice(start, start + step) for start in range(0, rows, step)]
    if rows * width <= MOST_CELLS_IN_MEMORY:
        whole = np.empty((rows, width), np.float32)
        for span in spans:
            np.concatenate(parts(span), axis=1, out=whole[span])
        return whole
    try:
        with scratch_folder() as scratch:
            with (scratch / "values").open("wb") as file:
                for span in spans:
                    file.write(np.hstack(parts(span), dtype=np.float32).tobytes())
            return np.memmap(scratch / "values", np.float32, "r", shape=(rows, width))
    except OSError as error:
        raise cannot_write(error.strerror or error) from None
