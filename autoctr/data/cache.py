"""The folder that holds encoded datasets, downloads and scratch files, and keeping it within its limit."""

import getpass
import json
import os
import shutil
import tempfile
import time
import uuid
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter

from autoctr.errors import AutoCTRError
from autoctr.files import flush

_ABANDONED_AFTER_SECONDS = 2 * 24 * 3600
_CHECKSUMS = "checksums.json"
_WHOLLY_CHECKED_BYTES = 16 << 20
_PIECES, _PIECE_BYTES = 256, 16 << 10
_passing: ContextVar[Path | None] = ContextVar("passing_cache", default=None)
DOWNLOADS = "downloads-v1"
# What is evicted, each as a whole. The folder may be the user's own, so nothing else in it is touched.
_ENTRIES = ("datasets-v[0-9]*/*", f"{DOWNLOADS}/*", "simulated/[0-9]*-*-*.parquet")
_USUAL_LIMIT = 50 * 10**9
_NO_LOCKS = (OSError, NotImplementedError)  # a cache that is read-only, or on a file system without locks
_unmeasured: dict[Path, int] = {}  # by cache: the bytes that this process has added since it last looked


def cache_folder() -> Path:
    if chosen := os.environ.get("AUTOCTR_CACHE"):
        return Path(chosen).expanduser()
    with suppress(OSError, RuntimeError):  # a container may have a read-only home, or none
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "autoctr"
        if os.access(next(path for path in (usual, *usual.parents) if path.exists()), os.W_OK):
            return usual
    return _private_temporary_folder()


def _private_temporary_folder() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else None
    try:
        folder = Path(tempfile.gettempdir(), f"autoctr-cache-{getpass.getuser() if user is None else user}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if user in (None, folder.lstat().st_uid):  # another user may have made this folder
            return folder
    except OSError:
        pass
    raise AutoCTRError("There is no writable folder for the cache. Set AUTOCTR_CACHE to one.")


def cannot_write(cause: object) -> AutoCTRError:
    return AutoCTRError(
        f"Cannot write to the cache in {cache_folder()}: {cause}. "
        "Free some space there, or set AUTOCTR_CACHE to another folder."
    )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder on the cache's disk, removed afterwards. Those left by killed runs are removed too."""
    parent = cache_folder() / "scratch"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
    except OSError as error:
        raise cannot_write(error.strerror) from None
    for other in parent.iterdir():
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(other)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def datasets_home() -> Path:
    return _passing.get() or cache_folder()


@contextmanager
def passing_cache() -> Iterator[None]:
    """The datasets of this block are of no use later, and are removed when it ends."""
    with scratch_folder() as folder:
        token = _passing.set(folder)
        try:
            yield
        finally:
            _passing.reset(token)


def _checksum(path: Path) -> int:
    """Of a large file, only its size and evenly spread pieces. It was synced before it was published."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) <= _WHOLLY_CHECKED_BYTES:
            return zlib.crc32(file.read())
        checksum = zlib.crc32(str(size).encode())
        for piece in range(_PIECES):
            file.seek((size - _PIECE_BYTES) * piece // (_PIECES - 1))
            checksum = zlib.crc32(file.read(_PIECE_BYTES), checksum)
    return checksum


def publish(built: Path, target: Path) -> None:
    """Move a finished folder into place in one step. If two processes race, the first one wins."""
    if not (built / _CHECKSUMS).exists():  # a copy of a published folder already has checksums
        checksums = {path.name: _checksum(path) for path in built.iterdir() if path.is_file()}
        (built / _CHECKSUMS).write_text(json.dumps(checksums), "utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    flush(built)
    size = _size(built)
    try:
        built.rename(target)
    except OSError:
        if not target.is_dir():
            raise
    cache = cache_folder()
    if cache in _unmeasured and _unmeasured[cache] + size < size_limit() / 100:
        _unmeasured[cache] += size  # measuring visits every file, and trials publish many small ones
    else:
        make_room()


def verify(folder: Path) -> None:
    """Raises OSError or ValueError unless a published folder's files are as they were written."""
    for name, checksum in json.loads((folder / _CHECKSUMS).read_bytes()).items():
        if _checksum(folder / name) != checksum:
            raise ValueError(f"{folder / name} is damaged")


def size_limit() -> int:
    if not (given := os.environ.get("AUTOCTR_CACHE_LIMIT", "").strip()):
        folder = cache_folder().absolute()
        disk = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists()))
        return min(_USUAL_LIMIT, disk.total // 4 or _USUAL_LIMIT)
    with suppress(ValueError):
        if not given.isdigit() or given == "0":  # a bare 20 hardly means bytes
            return int(TypeAdapter(ByteSize).validate_python(given))
    raise AutoCTRError(f"AUTOCTR_CACHE_LIMIT is '{given}'. Give a size with its unit, such as 20GB.")


def _size(entry: Path) -> int:
    size = 0
    for file in entry.rglob("*") if entry.is_dir() else [entry]:
        with suppress(OSError):  # another process may be removing it
            size += file.stat().st_size
    return size


def _lock(path: Path, timeout: float) -> Any:
    from filelock import FileLock  # imported here, since scoring seldom needs it

    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path, timeout=timeout, thread_local=False)


def _turn(cache: Path) -> Any:
    """Held to take a lease and to evict, so that nothing is evicted just as it is leased."""
    return _lock(cache / "leases" / "turn", 60)


class Lease:
    """No process evicts these entries, which need not exist yet, while this object lives.

    It is a list of them beside a lock, which the system frees if the process is killed.
    """

    def __init__(self, entries: Iterable[Path]) -> None:
        size_limit()  # a mistake in it is reported before any long work
        cache, entries = cache_folder(), list(entries)
        listing = cache / "leases" / f"{uuid.uuid4().hex}.json"
        with suppress(*_NO_LOCKS), _turn(cache):
            (lock := _lock(listing.with_suffix(".lock"), 0)).acquire()
            weakref.finalize(self, _end_lease, listing, lock, entries, os.getpid())
            listing.write_text(json.dumps([entry.parts[-2:] for entry in entries]), "utf-8")
        _mark_as_used(entries)

    def keep_with(self, user: object) -> None:
        weakref.finalize(user, id, self)  # a finalizer holds its arguments until `user` is freed


def _mark_as_used(entries: Iterable[Path]) -> None:
    for entry in entries:
        with suppress(OSError):
            os.utime(entry)


def _end_lease(listing: Path, lock: Any, entries: Iterable[Path], process: int) -> None:
    if process == os.getpid():  # a forked process must not end its parent's lease
        _mark_as_used(entries)
        with suppress(OSError):
            listing.unlink(missing_ok=True)
            lock.release()
            listing.with_suffix(".lock").unlink()


def _leased(cache: Path) -> set[Path]:
    entries: set[Path] = set()
    for listing in (cache / "leases").glob("*.json"):
        try:
            with _lock(listing.with_suffix(".lock"), 0):  # so its process was killed
                listing.unlink(missing_ok=True)
            listing.with_suffix(".lock").unlink(missing_ok=True)
        except (TimeoutError, PermissionError):  # the latter if it is another user's
            with suppress(FileNotFoundError, ValueError):  # it has just ended, or the disk was full
                entries.update(cache.joinpath(*parts) for parts in json.loads(listing.read_bytes()))
    return entries


def make_room(needed: int = 0) -> None:
    """Evict the least recently used entries without a lease, until `needed` bytes fit the limit and disk."""
    cache, found = cache_folder(), []
    _unmeasured[cache] = 0
    for entry in (entry for pattern in _ENTRIES for entry in cache.glob(pattern)):
        with suppress(OSError):
            found.append((entry.stat().st_mtime_ns, entry, _size(entry)))
    with suppress(*_NO_LOCKS):
        room = min(size_limit() - sum(size for *_, size in found), shutil.disk_usage(cache).free)
        if room >= needed:
            return
        with scratch_folder() as evicted, _turn(cache):  # moved at once, and deleted after the turn
            leased = _leased(cache)
            for number, (_, entry, size) in enumerate(sorted(found)):
                if room < needed and entry not in leased:
                    with suppress(PermissionError):
                        with suppress(FileNotFoundError):  # another process was quicker
                            entry.rename(evicted / str(number))
                        room += size
