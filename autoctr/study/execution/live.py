"""`live/` in a study's folder: how the processes of a running search know of each other.

The coordinator keeps the budget, and alone writes `study.json` and `best/`. Any number of workers run trials.
The system frees a dead process's file locks, so a death shows at once. A heartbeat shows a frozen process.
No two machines' clocks are compared.
"""

import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.signals import repeating
from autoctr.space.space import Params
from autoctr.study.storage.folder import LIVE
from autoctr.study.storage.records import Entry

GRACE_SECONDS = 60.0  # a process that is frozen for so long loses its trial, or the trial lock
_BEAT_SECONDS = 0.5
_READ_EVERY = 1.0  # seconds, while waiting for the trial lock
_FIRST_POLL_SECONDS, _LATER_POLL_SECONDS = 0.01, 0.1  # a long wait means that many others are polling too
_SPEC_VERSION = 1
_DELETE_TRIES, _DELETE_EVERY = 100, 0.02  # seconds


class SearchSpec(BaseModel):
    """What a worker needs to know about the present run."""

    version: int = _SPEC_VERSION
    run: str  # differs from run to run
    host: str
    documents: list[dict[str, Any]]  # of the space
    starts: list[tuple[str, Params]]
    trials: int | None
    seconds: float | None
    encoded: str  # the dataset's folder, absolute or relative to the study's


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def _delete(path: Path) -> None:
    """Windows refuses to delete a file that is open. A reader soon closes it; a lock's holder may never."""
    for tries_left in reversed(range(_DELETE_TRIES)):
        try:
            path.unlink(missing_ok=True)
            return
        except PermissionError:
            if path.suffix == ".lock":
                return
            if not tries_left:
                raise
            time.sleep(_DELETE_EVERY)


class LiveFolder:
    def __init__(self, study: Path) -> None:
        self.path = study / LIVE
        self.shared_data = self.path / "data"
        self._coordinator_lock, self._trial_lock = self.path / "coordinator.lock", self.path / "trials.lock"
        self._spec, self._open = self.path / "search.json", self.path / "open"
        self._silences: dict[int, tuple[int, float]] = {}  # by trial: its last beat, and the seconds since

    @contextmanager
    def coordinating(self) -> Iterator[bool]:
        """Yields False if another process is the coordinator."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._coordinator_lock)
        with suppress(Timeout):
            lock.acquire(timeout=0.3)  # `has_coordinator` holds it for a moment
        if not lock.is_locked:
            yield False
            return
        try:
            self._withdraw_spec()
            with repeating(self._revoke_silent_claims, _BEAT_SECONDS):
                yield True
        finally:
            self._withdraw_spec()
            lock.release()

    def has_coordinator(self) -> bool:
        return _is_locked(self._coordinator_lock)

    def _withdraw_spec(self) -> None:
        self.close()
        for path in (self._spec, *self.path.glob("recall-*")):
            _delete(path)
        shutil.rmtree(self.shared_data, ignore_errors=True)

    def publish(self, spec: SearchSpec) -> None:
        # A space from Python may hold paths and NumPy numbers.
        text = json.dumps(spec.model_dump(), default=lambda value: getattr(value, "item", value.__str__)())
        with replacing(self._spec) as partial:
            partial.write_text(text, encoding="utf-8")

    def spec(self) -> SearchSpec | None:
        """None unless a search is running."""
        try:
            stored = json.loads(self._spec.read_bytes())
        except OSError:
            return None
        if not self.has_coordinator():
            return None
        if stored["version"] != _SPEC_VERSION:
            raise AutoCTRError(
                f"{self.path.parent} is being searched by another version of autoctr. Use that."
            )
        return SearchSpec.model_validate(stored)

    def new_recall_file(self) -> Path:
        """A path for one pool to create when its own workers are to leave the trials."""
        return self.path / f"recall-{uuid.uuid4().hex}"

    def open(self) -> None:
        self._open.touch()

    def close(self) -> None:
        """No trial starts from now on, and running ones stop with what they have."""
        _delete(self._open)

    def is_open(self) -> bool:
        return self._open.exists()

    @contextmanager
    def trial_lock(self, read_study: Callable[[], object]) -> Iterator[Callable[[], bool]]:
        """Trials are started and recovered by one process at a time, so none is handed out twice.

        A holder that is frozen or cut off loses the lock, so this yields a test of whether it is still held.
        Waiting is counted only between calls of `read_study`, since the database may be away for everyone.
        """
        lock, patience = FileLock(self._trial_lock), min(_READ_EVERY, GRACE_SECONDS)
        waited, seen = 0.0, set[int]()
        try:
            while not _acquired(lock, patience, _LATER_POLL_SECONDS if seen else _FIRST_POLL_SECONDS):
                read_study()
                has_passed_on = bool((beating := self._beating()) - seen)  # another trial has started
                waited, seen = 0 if has_passed_on else waited + patience, beating
                if waited >= GRACE_SECONDS:
                    waited = 0
                    _delete(self._trial_lock)  # a new file gives a new lock
            own = _inode(self._trial_lock)
            yield lambda: own is not None and _inode(self._trial_lock) == own
        finally:
            lock.release(force=True)

    def _file(self, trial: int, kind: str) -> Path:
        return self.path / f"{trial}.{kind}"

    @contextmanager
    def claiming(self, trial: int) -> Iterator[None]:
        beat = self._file(trial, "beat")
        with FileLock(self._file(trial, "lock")):
            beat.touch()
            with repeating(lambda: os.utime(beat), _BEAT_SECONDS):
                yield

    def claims(self) -> set[int]:
        """The trials that a living process is working on."""
        return {trial for trial in self._beating() if _is_locked(self._file(trial, "lock"))}

    def _beating(self) -> set[int]:
        return {int(path.stem) for path in self.path.glob("*.beat")}

    def is_revoked(self, trial: int) -> bool:
        return not self._file(trial, "beat").exists()

    def revoke(self, trial: int) -> None:
        _delete(self._file(trial, "beat"))

    def _revoke_silent_claims(self) -> None:
        """Silence is counted in beats of this thread, so that suspending the machine revokes nothing."""
        earlier, self._silences = self._silences, {}
        for path in self.path.glob("*.beat"):
            with suppress(FileNotFoundError), path.open("rb") as file:  # opening makes NFS ask its server
                trial, beat = int(path.stem), os.fstat(file.fileno()).st_mtime_ns
                last, silence = earlier.get(trial, (None, 0.0))
                self._silences[trial] = beat, silence + _BEAT_SECONDS if beat == last else 0.0
        for trial, (_, silence) in self._silences.items():
            if silence >= GRACE_SECONDS:
                self.revoke(trial)

    def save_result(self, entry: Entry) -> None:
        """Recording a result takes many database writes. From this one file, anyone can finish them."""
        assert entry.trial is not None
        with replacing(self._file(entry.trial, "result")) as partial:
            partial.write_text(entry.model_dump_json(), encoding="utf-8")

    def saved_result(self, trial: int) -> Entry | None:
        with suppress(FileNotFoundError):
            return Entry.model_validate_json(self._file(trial, "result").read_bytes())
        return None

    def forget(self, trial: int) -> None:
        for kind in ("beat", "result", "lock"):
            _delete(self._file(trial, kind))

    def forget_all(self) -> None:
        for path in self.path.glob("[0-9]*.*"):
            _delete(path)


def _inode(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None


def _acquired(lock: FileLock, seconds: float, poll_seconds: float) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=seconds, poll_interval=poll_seconds)
    return lock.is_locked
