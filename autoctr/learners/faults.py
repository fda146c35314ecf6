"""What a library's exception in training means: too little memory, too large a number, or a failed GPU."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from autoctr.errors import AutoCTRError, DivergedError, UnsuitableModelError

# Torch and XGBoost give most of these as plain RuntimeErrors and ValueErrors.
_OUT_OF_MEMORY = re.compile("DefaultCPUAllocator|bad_alloc")
_OVERFLOW = re.compile("without overflow|Out of range value for")
_UNSUPPORTED_CARD = re.compile(
    "no kernel image|NoKernelImage|driver version is insufficient|driver on your system is too old"
)
# The card had no room for a library's own buffers, or every later call in this process will fail too.
_DEVICE_FAULT = re.compile(
    "_ALLOC_FAILED|STATUS_(NOT_INITIALIZED|EXECUTION_FAILED|INTERNAL_ERROR)|"
    "CUDA (driver )?error: (?!CUBLAS|invalid (configuration|argument))|"
    "cudaError(IllegalAddress|LaunchFailure|LaunchTimeout|Assert|ECC|DevicesUnavailable)"
)


class DeviceError(AutoCTRError):
    """The GPU has failed. That says nothing about the config, and only a new process can use it again."""


@contextmanager
def explaining_faults() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OverflowError, RuntimeError, ValueError) as error:
        text = str(error)
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(text):
            raise UnsuitableModelError(
                "ran out of memory. Lower train.batch_size or the model's size."
            ) from None
        if isinstance(error, OverflowError) or _OVERFLOW.search(text):
            raise DivergedError(
                "training overflows, because a setting such as the learning rate is far too large. Lower it."
            ) from None
        if "CUDA in forked subprocess" in text:
            raise DeviceError(
                "This process was forked from one that had used CUDA, so it cannot use the GPU. "
                "Start it with multiprocessing's 'spawn' method, or set the device to cpu."
            ) from None
        if _UNSUPPORTED_CARD.search(text):
            raise AutoCTRError(
                "This build of torch or XGBoost cannot run on this GPU or its driver. Use --device cpu, or "
                "install a build that supports the card."
            ) from None
        if cause := next(filter(_DEVICE_FAULT.search, text.splitlines()), None):
            raise DeviceError(
                f"The GPU failed: {cause.strip().rstrip('.')}. Check it and its free memory with nvidia-smi, "
                "and run the same command again. In Python, restart the process first."
            ) from None
        raise
