"""Checkpoints: the state of a run on disk, from which it resumes after being killed."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from autoctr.errors import warn
from autoctr.files import remove, replacing
from autoctr.signals import exception_for, handling

FORMAT_VERSION = 2
LEAST_SECONDS_APART = 10.0
MOST_SHARE_OF_TIME = 0.03  # that saving may take


class Checkpoint(NamedTuple):
    facts: dict[str, Any]
    tensors: dict[str, Tensor]


def _checksum(facts: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(f"{FORMAT_VERSION} {facts}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().reshape(-1).data)
    return digest.hexdigest()


class CheckpointFolder:
    """One file in `folder` for each stage of a run, such as a member of an ensemble."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._due_at = time.monotonic() + LEAST_SECONDS_APART
        self._can_wait = self._has_failed = False
        self._stop: BaseException | None = None

    @property
    def exist(self) -> bool:
        return any(self.folder.glob("*.safetensors"))

    def load(self, stage: str) -> Checkpoint | None:
        path = self.folder / f"{stage}.safetensors"
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                stored, tensors = (
                    file.metadata(),
                    {name: file.get_tensor(name) for name in file.offset_keys()},
                )
            if stored["checksum"] == _checksum(stored["facts"], tensors):
                return Checkpoint(json.loads(stored["facts"]), tensors)
        except (OSError, SafetensorError, KeyError, TypeError):
            pass
        warn(f"The checkpoint {path} is damaged, so that part of the training starts again.")
        return None

    def save(self, stage: str, checkpoint: Checkpoint) -> None:
        """A failure is no reason to give up the run, and leaves the stage's earlier file as it was."""
        started, facts = time.monotonic(), json.dumps(checkpoint.facts)
        tensors = {name: one.detach().cpu().contiguous() for name, one in checkpoint.tensors.items()}
        try:
            for left_by_a_kill in self.folder.glob(".*"):  # of other stages too, and safetensors' own
                remove(left_by_a_kill)
            with replacing(self.folder / f"{stage}.safetensors") as partial:
                save_file(tensors, partial, {"facts": facts, "checksum": _checksum(facts, tensors)})
        except (OSError, SafetensorError) as error:
            if not self._has_failed:
                cause = getattr(error, "strerror", None) or error
                warn(f"Cannot write a checkpoint in {self.folder}: {cause}. Make room for the bundle.")
            self._has_failed = True
        now = time.monotonic()
        self._due_at = now + max(LEAST_SECONDS_APART, (now - started) / MOST_SHARE_OF_TIME)
        self.stop_if_asked()

    def is_due(self) -> bool:
        return self._stop is not None or time.monotonic() >= self._due_at

    def stop_if_asked(self) -> None:
        if self._stop is not None:
            raise self._stop

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM unwind the run. Handlers that the caller has set are left alone."""
        with handling(self._note_signal):
            yield
        self.stop_if_asked()

    @contextmanager
    def saving_before_a_stop(self) -> Iterator[None]:
        """Within this, a first signal makes a checkpoint due, and takes effect once that is saved."""
        self._can_wait = True
        try:
            yield
        finally:
            self._can_wait = False

    def _note_signal(self, number: int) -> None:
        is_first = self._stop is None
        self._stop = exception_for(number)
        if not (is_first and self._can_wait):
            raise self._stop


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name.removeprefix(start): one for name, one in tensors.items() if name.startswith(start)}


def as_tensor(raw: bytes | bytearray) -> Tensor:
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8)
