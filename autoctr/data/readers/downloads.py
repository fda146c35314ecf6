"""Copies of remote objects in the cache. A log is read several times, and fetched once."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from threading import Event
from typing import TypeVar

from autoctr.data import progress
from autoctr.data.cache import (
    DOWNLOADS,
    Lease,
    cache_folder,
    cannot_write,
    make_room,
    publish,
    scratch_folder,
    verify,
)
from autoctr.data.readers.buckets import RemotePath
from autoctr.errors import AutoCTRError

_CONNECTIONS = 8
_BLOCK_BYTES = 16 << 20  # S3 gets a request for each
_COPY = "object"

Result = TypeVar("Result")


def _for_each(files: Sequence[RemotePath], task: Callable[[RemotePath, Event], Result]) -> list[Result]:
    """The event is set after an error or Ctrl-C, so that no long download is waited for."""
    stopped = Event()
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        try:
            started = [pool.submit(copy_context().run, task, file, stopped) for file in files]
            return [one.result() for one in started]
        except OSError as error:  # the store's own have become messages
            raise cannot_write(error.strerror) from None
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _download(
    file: RemotePath, target: Path, stopped: Event, on_bytes: Callable[[int], object] = int
) -> None:
    def blocks() -> Iterator[bytes]:
        with (
            file.bucket.explaining_errors(file.path),
            file.bucket.store.open_input_stream(file.path, compression=None) as stream,
        ):
            while block := stream.read(_BLOCK_BYTES):
                if stopped.is_set():
                    raise KeyboardInterrupt
                yield block
                on_bytes(len(block))

    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as copy:
        copy.writelines(blocks())


def download_all(targets: dict[RemotePath, Path]) -> None:
    _for_each(list(targets), lambda file, stopped: _download(file, targets[file], stopped))


def _is_whole(entry: Path) -> bool:
    try:
        verify(entry)
    except (OSError, ValueError):
        shutil.rmtree(entry, ignore_errors=True)
        return False
    return True


class LocalCopies:
    """`paths` are `files` on this machine. They stay there while this object lives."""

    def __init__(self, files: Sequence[Path | RemotePath]) -> None:
        self._entries: dict[RemotePath, Path] = {}
        if remote := [file for file in files if isinstance(file, RemotePath)]:
            self._fetch(remote)
        self.paths = [file if isinstance(file, Path) else self._entries[file] / _COPY for file in files]

    def _fetch(self, files: list[RemotePath]) -> None:
        versions = dict(zip(files, _for_each(files, lambda file, _: file.version()), strict=True))
        for file, version in versions.items():
            key = hashlib.sha256(f"{file} {version or uuid.uuid4()}".encode()).hexdigest()[:32]
            self._entries[file] = cache_folder() / DOWNLOADS / key
        self._lease = Lease(self._entries.values())

        done = 0

        def count(size: int) -> None:
            nonlocal done
            done += size
            progress.report("downloading", done // 10**6, needed // 10**6, "MB")

        def fetch(file: RemotePath, stopped: Event) -> None:
            built = scratch / self._entries[file].name
            _download(file, built / _COPY, stopped, count)
            if file.version() != versions[file]:  # the copy may be part old and part new
                raise AutoCTRError(f"{file} changed while it was read. Wait until it is written.")
            publish(built, self._entries[file])

        if absent := [
            file for file, entry in self._entries.items() if not (entry.is_dir() and _is_whole(entry))
        ]:
            needed = sum(file.size for file in absent)
            with scratch_folder() as scratch, progress.long_work():
                make_room(needed)
                if needed > shutil.disk_usage(scratch).free:
                    raise cannot_write(f"the copies of {absent[0].parent} need {needed / 1e9:.1f} GB")
                _for_each(absent, fetch)

    @contextmanager
    def naming_originals(self) -> Iterator[None]:
        """A reader's errors name the file that it reads, and the user knows only the object."""
        try:
            yield
        except AutoCTRError as error:
            for file, entry in self._entries.items():
                error.args = (str(error).replace(str(entry / _COPY), str(file)),)
            raise
