"""Encoded rows on disk: one .npy file per array, with training, validation and test rows end to end."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.cache import cannot_write, make_room
from autoctr.data.schema import Rows, Schema


def check_room(folder: Path, needed: int) -> None:
    """Writing to a mapped file on a full disk kills the process, so this comes first."""
    make_room(needed)
    if needed > shutil.disk_usage(folder).free:
        raise cannot_write(f"the encoded rows need {needed / 1e9:.1f} GB")


class RowWriter:
    def __init__(self, folder: Path, rows: int) -> None:
        self._folder, self._rows = folder, rows
        self._arrays: dict[str, np.memmap[Any, Any]] = {}

    def write(self, positions: NDArray[np.int32], rows: Rows) -> None:
        parts = rows.arrays
        if not self._arrays:
            check_room(self._folder, self._rows * sum(array[:1].nbytes for array in parts.values()))
            for name, array in parts.items():
                shape = (self._rows, *array.shape[1:])
                self._arrays[name] = np.lib.format.open_memmap(
                    self._folder / f"{name}.npy", "w+", array.dtype, shape
                )
        for name, array in parts.items():
            self._arrays[name][positions] = array

    def close(self) -> None:
        for array in self._arrays.values():
            array.flush()
        self._arrays.clear()


def map_rows(folder: Path, sizes: dict[str, int], schema: Schema) -> dict[str, Rows]:
    files = {field.name: folder / f"{field.name}.npy" for field in fields(Rows)}
    arrays = {name: np.load(file, mmap_mode="r") for name, file in files.items() if file.exists()}
    parts, start = {}, 0
    for part, size in sizes.items():
        own = {name: array[start : start + size] for name, array in arrays.items()}
        parts[part] = Rows(**own, label_fields=schema.labels or None)
        start += size
    return parts
