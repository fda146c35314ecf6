"""What the fused CPU layers share: the flag that enables them, bf16 conversion and dropout masks."""

import ctypes
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from autoctr.kernels.compiling import inner

Array = NDArray[Any]
PART_ROWS = 64  # a batch is summed in parts of this many rows, so the thread count changes nothing
_HUGE_FROM = 2**25  # bytes; the allocator reuses smaller blocks
_KEPT_BYTES = 2**28
is_fused = ContextVar("is_fused", default=False)


@contextmanager
def fused(enabled: bool) -> Iterator[None]:
    """Enable the fused kernels. Only the CPU training step does so; elsewhere a network is plain torch."""
    token = is_fused.set(enabled)
    try:
        yield
    finally:
        is_fused.reset(token)


def as_array(tensor: Tensor) -> Array:
    """A NumPy view of the tensor, or a copy if it is not contiguous. bf16 appears as its uint16 bits."""
    tensor = tensor.contiguous()
    tensor = tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor
    return (tensor.detach() if torch.is_grad_enabled() else tensor).numpy()


def allocate(like: Tensor, *shape: int) -> Tensor:
    """Like `new_empty`. NumPy allocates large tensors, since it asks for huge pages, which are faster."""
    shape = shape or like.shape
    if not like.is_cpu or math.prod(shape) * like.itemsize < _HUGE_FROM:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(shape, f"i{like.itemsize}")).view(like.dtype)


@cache
def keep_freed_memory() -> None:
    """glibc hands a step's tensors back to the system, and the next step waits for each page again.

    From now on this process keeps up to `_KEPT_BYTES` of them.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(mmap_threshold, _HUGE_FROM)
        mallopt(trim_threshold, _KEPT_BYTES)


def parts_in(rows: int) -> int:
    return -(-rows // PART_ROWS)


def part_sums(sums: int, rows: int, width: int) -> Array:
    """Zeros [sums,parts,width]."""
    return np.zeros((sums, parts_in(rows), width), np.float32)


@inner
def rows_of(part: int, rows: int) -> range:
    first: Any = np.int64(part) * PART_ROWS  # a parallel loop's index is unsigned
    return range(first, min(first + PART_ROWS, rows))


def read(value: Any) -> Any:
    """Inside a kernel, read an element of an `as_array` array as float32."""


def write(row: Array, column: int, value: Any) -> None:
    """Inside a kernel, write a float32 to an `as_array` array, rounding to the nearest value."""


@overload(read)
def _read(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Integer):
        return lambda value: np.uint32(np.uint32(value) << 16).view(np.float32)
    return lambda value: value


@overload(write)
def _write(row, column, value):  # type: ignore[no-untyped-def]
    def as_float32(row, column, value):  # type: ignore[no-untyped-def]
        row[column] = value

    def as_bf16(row, column, value):  # type: ignore[no-untyped-def]
        bits = np.float32(value).view(np.uint32)
        row[column] = np.uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16

    return as_bf16 if isinstance(row.dtype, types.Integer) else as_float32


def keep_level(keep: float) -> int:
    """The probability of keeping a unit, in 256ths."""
    return min(max(round(keep * 256), 1), 256)


def draw_dropouts(rate: float, count: int = 1) -> list[tuple[int, int]]:
    """Seeds and keep levels. A mask hashes the seed and the index, so backward can recompute it."""
    seeds = torch.randint(2**62, (count,)).tolist() if rate else [0] * count
    return [(seed, keep_level(1 - rate)) for seed in seeds]


def draw_dropout(rate: float) -> tuple[int, int]:
    return draw_dropouts(rate)[0]


@inner
def row_key(seed: int, row: int) -> np.uint64:
    mixed = np.uint64(seed + row) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)
