"""Deciding `auto` for device, precision and threads."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba
import torch

from autoctr.config.config import Config
from autoctr.errors import AutoCTRError, warn
from autoctr.kernels.forks import has_lost_threads, note_thread_use
from autoctr.resources import usable_cores

warn_once = cache(warn)


def pick_device(choice: str = "auto") -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise AutoCTRError("The device is set to cuda, but torch finds no CUDA device. Use auto or cpu.")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def scoring_device(config: Config, choice: str | None) -> torch.device:
    """By default the config's device, or the CPU if that card is absent."""
    return pick_device(choice or ("cpu" if config.train.device == "cpu" else "auto"))


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def release_device_memory() -> None:
    """Torch keeps what it has freed for itself, where the other processes on the card cannot use it."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def thread_count(wanted: int | None = None) -> int:
    """By default torch's, which follows OMP_NUM_THREADS but knows nothing of a container's limits."""
    return 1 if has_lost_threads() else wanted or min(torch.get_num_threads(), usable_cores())


def resolve_hardware(config: Config) -> Config:
    """Fix the thread count and precision, since both change the last digits of a result."""
    device = pick_device(config.train.device)
    config = config.with_training(threads=thread_count(config.train.threads))
    if "precision" not in config.training_keys or config.train.precision == "float32":
        return config
    if has_native_bf16(device):
        return config.with_training(precision="bf16")
    if config.train.precision == "bf16":  # as in a config exported on another machine
        warn_once("This processor has no native bf16, and emulating it is slow. Training in float32.")
    return config.with_training(precision="float32")


@contextmanager
def torch_threads(wanted: int | None = None) -> Iterator[None]:
    """Set torch's thread count, and give the caller's back afterwards."""
    note_thread_use()
    callers, threads = torch.get_num_threads(), thread_count(wanted)
    if wanted is None and threads == callers:  # setting it empties torch's caches
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(callers)


@contextmanager
def seeded_threads(seed: int, threads: int | None, device: torch.device) -> Iterator[None]:
    """Set torch's seed and the thread counts, and give the caller's back afterwards."""
    with torch_threads(thread_count(threads)):
        threads, numba_threads = torch.get_num_threads(), numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        torch.set_num_threads(threads)  # again, since starting Numba's threads can reset it
        try:
            with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
                torch.manual_seed(seed)
                yield
        finally:
            numba.set_num_threads(numba_threads)
