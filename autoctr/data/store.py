"""Encoded rows on disk: one .npy file per array, with training, validation and test rows end to end."""

import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autoctr.data.cache import cannot_write, make_room
from autoctr.data.schema import Rows, Schema
from autoctr.files import flush

_MOST_BLOCKS = 256  # in a batch
_SYNCED_BYTES = 64 << 20


def check_room(folder: Path, needed: int) -> None:
    """Writing to a mapped file on a full disk kills the process, so this comes first."""
    make_room(needed)
    if needed > shutil.disk_usage(folder).free:
        raise cannot_write(f"the encoded rows need {needed / 1e9:.1f} GB")


class RowWriter:
    """Rows that follow each other are written as one block, which is much faster than through a map."""

    def __init__(self, folder: Path, rows: int) -> None:
        self._folder, self._rows = folder, rows
        self._arrays: dict[str, np.memmap[Any, Any]] = {}
        self._syncing = ThreadPoolExecutor(1)
        self._synced: Future[None] | None = None
        self._unsynced = 0  # bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._syncing.shutdown()
        self._arrays.clear()
        if self._synced:
            self._synced.result()

    def write(self, positions: NDArray[np.int32], rows: Rows) -> None:
        parts = rows.arrays
        if not self._arrays:
            check_room(self._folder, self._rows * sum(array[:1].nbytes for array in parts.values()))
            for name, array in parts.items():
                shape = (self._rows, *array.shape[1:])
                self._arrays[name] = np.lib.format.open_memmap(
                    self._folder / f"{name}.npy", "w+", array.dtype, shape
                )
        order = None if (np.diff(positions) > 0).all() else np.argsort(positions, kind="stable")
        ascending = positions if order is None else positions[order]
        starts = np.flatnonzero(np.diff(ascending, prepend=-2) != 1).tolist()
        for name, array in parts.items():
            stored = self._arrays[name]
            if len(starts) > _MOST_BLOCKS:
                stored[positions] = array
                continue
            array = np.ascontiguousarray(array) if order is None else array.take(order, axis=0)
            with (self._folder / f"{name}.npy").open("rb+") as file:
                for start, end in pairwise([*starts, len(array)]):
                    file.seek(stored.offset + int(ascending[start]) * array[:1].nbytes)
                    file.write(array[start:end].ravel().data)
            self._unsynced += array.nbytes
        # The disk works meanwhile, so that publishing the dataset has little to wait for.
        if self._unsynced > _SYNCED_BYTES and (not self._synced or self._synced.done()):
            if self._synced:
                self._synced.result()
            self._synced, self._unsynced = self._syncing.submit(flush, self._folder), 0


def map_rows(folder: Path, sizes: dict[str, int], schema: Schema) -> dict[str, Rows]:
    files = {field.name: folder / f"{field.name}.npy" for field in fields(Rows)}
    arrays = {name: np.load(file, mmap_mode="r") for name, file in files.items() if file.exists()}
    parts, start = {}, 0
    for part, size in sizes.items():
        own = {name: array[start : start + size] for name, array in arrays.items()}
        parts[part] = Rows(**own, label_fields=schema.labels or None)
        start += size
    return parts
