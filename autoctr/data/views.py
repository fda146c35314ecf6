"""Some of an array's rows or columns, without a copy. NumPy itself has views only for slices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray


class _Unread(NDArrayOperatorsMixin):
    """An index reads only the rows that it asks for; any other use reads all."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(
            *(one[:] if isinstance(one, _Unread) else one for one in inputs), **options
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy's own probes would keep a pointer into a passing copy
            raise AttributeError(name)
        return getattr(self[:], name)


class PickedRows(_Unread):
    """Stands for `array[places]`."""

    def __init__(self, array: Any, places: NDArray[np.intp]) -> None:
        if isinstance(array, PickedRows):
            array, places = array.array, array.places[places]
        self.array: Any = array if isinstance(array, _Unread) else np.asarray(array)
        self.places: NDArray[np.intp] = places
        self.shape, self.dtype = (len(places), *array.shape[1:]), array.dtype
        self.nbytes = len(places) * array[:1].nbytes

    def __getitem__(self, index: Any) -> Any:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, slice) and not _are_views(columns):  # a list of columns gives all the pairs
            return self[rows][:, *columns]
        return self.array[self.places[rows], *columns]


class PickedColumns(_Unread):
    """Stands for `array[:, places]`."""

    def __init__(self, array: Any, places: NDArray[np.intp]) -> None:
        self.array, self.places = array, places
        self.shape, self.dtype = (len(array), len(places)), array.dtype
        self.nbytes = len(array) * len(places) * array.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        if columns and isinstance(columns[0], int | np.integer):
            return self.array[rows, self.places[columns[0]]]
        return np.asarray(self.array[rows]).take(self.places, -1)[..., *columns]


class ComputedRows(_Unread):
    """Stands for a matrix whose rows are quick to compute and too many to keep."""

    def __init__(self, compute: Callable[[Any], NDArray[Any]], rows: int, width: int, dtype: type) -> None:
        self.compute, self.shape, self.dtype = compute, (rows, width), np.dtype(dtype)
        self.nbytes = rows * width * self.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        return self.compute(rows)[:, *columns]


def _are_views(columns: list[Any]) -> bool:
    return all(isinstance(one, int | np.integer | slice) for one in columns)
