"""The folder that holds encoded datasets and scratch files."""

import getpass
import json
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from autoctr.errors import AutoCTRError
from autoctr.files import flush

_ABANDONED_AFTER_SECONDS = 2 * 24 * 3600
_CHECKSUMS = "checksums.json"
_BLOCK_BYTES = 1 << 22
_passing: ContextVar[Path | None] = ContextVar("passing_cache", default=None)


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
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def publish(built: Path, target: Path) -> None:
    """Move a finished folder into place in one step. If two processes race, the first one wins."""
    if not (built / _CHECKSUMS).exists():  # a copy of a published folder already has checksums
        checksums = {path.name: _checksum(path) for path in built.iterdir() if path.is_file()}
        (built / _CHECKSUMS).write_text(json.dumps(checksums), "utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    flush(built)
    try:
        built.rename(target)
    except OSError:
        if not target.is_dir():
            raise


def verify(folder: Path) -> None:
    """Raises OSError or ValueError unless a published folder's files are as they were written."""
    for name, checksum in json.loads((folder / _CHECKSUMS).read_bytes()).items():
        if _checksum(folder / name) != checksum:
            raise ValueError(f"{folder / name} is damaged")
