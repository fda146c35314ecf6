"""Where derived features are kept: in the dataset's cache, for later trials, or nowhere."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from autoctr.data.cache import cannot_write, publish, scratch_folder, verify
from autoctr.data.training import TrainingData
from autoctr.data.views import ComputedRows

CELLS_PER_CHUNK = 4_000_000
MOST_CELLS_IN_MEMORY = 50_000_000
LONG_LOG = 1_500_000  # rows. Beyond that, as little as possible is kept for each row
_SELECTION = re.compile("columns-[0-9a-f]{16}")
_CELLS_PER_STEP, _CELLS_PER_FOLDER, _ALIGNMENT = 500_000, 20_000_000, 8
_INDEX, _BYTES = "index.json", "arrays.bin"
_DAMAGE = (OSError, ValueError, EOFError, SafetensorError)

Arrays = dict[str, NDArray[Any]]
Parts = Callable[[Any], Sequence[NDArray[Any]]]  # from an index of rows to their columns, in groups
Opened = TypeVar("Opened")


def cached_folder(
    data: TrainingData, key: str, write: Callable[[Path], None], read: Callable[[Path], Opened]
) -> Opened:
    """Read what `write` puts in an empty folder, which it does once for these rows and this key.

    The key must name all else that the files depend on: the column, the settings and a version of the method.
    """
    if data.cache and (folder := _home(data.cache, data) / key).is_dir():
        with suppress(*_DAMAGE):
            return read(_verified(folder))
        shutil.rmtree(folder, ignore_errors=True)  # damaged, so it is built again
    try:
        with scratch_folder() as scratch:  # a mapped file stays readable after it is deleted
            (built := scratch / "built").mkdir()
            write(built)
            if data.cache is None:
                return read(built)
            publish(built, folder)
            return read(folder)
    except OSError as error:
        raise cannot_write(error.strerror or error) from None


def _home(cache: Path, data: TrainingData) -> Path:
    return cache / f"derived-{len(data.train)}"


def _verified(folder: Path) -> Path:
    """A process reads the files for their checksums once, unless they change."""
    _verify(
        folder,
        frozenset((one.st_ino, one.st_size, one.st_ctime_ns) for one in map(Path.stat, folder.iterdir())),
    )
    return folder


@lru_cache(4096)
def _verify(folder: Path, state: object) -> None:
    verify(folder)


def cache_of_selection(data: TrainingData, names: Collection[str]) -> Path | None:
    return data.cache and data.cache / f"columns-{_digest(sorted(names))}"


def _digest(names: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]


def cached_columns(
    data: TrainingData, key: str, names: Sequence[str], compute: Callable[[int], Arrays]
) -> list[Arrays]:
    """The mapped arrays that `compute` gives for each place in `names`. Only new names are computed.

    A name stands for the columns that its arrays are made from, so all selections of columns share them.
    """
    if data.cache and not data.schema.positions:  # whose effects depend on the selection
        data = replace(data, cache=Path(*(one for one in data.cache.parts if not _SELECTION.fullmatch(one))))
    found: dict[str, Arrays] = {}
    for folder in _home(data.cache, data).glob(f"{key}+*") if data.cache else ():
        try:
            if json.loads((folder / _INDEX).read_bytes()).keys() & set(names) - found.keys():
                found |= _mapped(_verified(folder))
        except _DAMAGE:
            shutil.rmtree(folder, ignore_errors=True)
    new = [place for place, name in enumerate(names) if name not in found]
    step = _CELLS_PER_FOLDER // len(data.train) + 1  # a folder for each name would cost more than its arrays
    for start in range(0, len(new), step):
        own = {names[place]: partial(compute, place) for place in new[start : start + step]}
        found |= cached_folder(data, f"{key}+{_digest(list(own))}", partial(_write, own), _mapped)
    return [found[name] for name in names]


def _write(computes: Mapping[str, Callable[[], Arrays]], folder: Path) -> None:
    index: dict[str, dict[str, Any]] = {name: {} for name in computes}
    with (folder / _BYTES).open("wb") as file:
        for name, compute in computes.items():
            for part, array in compute().items():
                index[name][part] = array.shape, array.dtype.str, file.tell()
                file.write(np.ascontiguousarray(array).data)
                file.write(bytes(-file.tell() % _ALIGNMENT))
    (folder / _INDEX).write_text(json.dumps(index), "utf-8")


def _mapped(folder: Path) -> dict[str, Arrays]:
    content = np.memmap(folder / _BYTES, mode="r")
    return {
        name: {
            part: np.ndarray(shape, dtype, content, start) for part, (shape, dtype, start) in parts.items()
        }
        for name, parts in json.loads((folder / _INDEX).read_bytes()).items()
    }


def cached_array(data: TrainingData, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """As `cached_folder`, for one array that fits in memory."""
    if data.cache is None:
        return compute()
    name = "array.npy"
    return cached_folder(
        data, key, lambda folder: np.save(folder / name, compute()), lambda folder: np.load(folder / name)
    )


def computed(parts: Parts, rows: int, width: int, dtype: type = np.float32) -> NDArray[Any]:
    """[rows,width], of which nothing is kept: the `parts` of some rows are made whenever those are read."""

    def joined(index: Any) -> NDArray[Any]:
        own = parts(index)
        return np.hstack(own, dtype=dtype) if own[1:] else own[0].astype(dtype, copy=False)

    return cast("NDArray[Any]", ComputedRows(joined, rows, width, dtype))


def side_by_side(parts: Parts, rows: int, width: int, dtype: type = np.float32) -> NDArray[Any]:
    """As `computed`, but few rows are made at once, and kept."""
    if rows * width > MOST_CELLS_IN_MEMORY:
        return computed(parts, rows, width, dtype)
    whole: NDArray[Any] = np.empty((rows, width), dtype)
    step = max(1, _CELLS_PER_STEP // width)
    for span in (slice(start, start + step) for start in range(0, rows, step)):
        np.concatenate(parts(span), axis=1, out=whole[span])
    return whole
