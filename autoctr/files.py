"""Writing files and folders so that a reader never finds half of one, even after a kill."""

import ctypes
import os
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial-"
_RETIRED, _IN_USE = ".old", ".in-use"
_CURRENT_FOLDER, _SWAP = -100, 2  # AT_FDCWD; Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP


def flush(path: Path) -> None:
    """Sync a file or a folder's files to disk, or a power cut could keep a rename but lose the data."""
    for file in [one for one in path.rglob("*") if one.is_file()] if path.is_dir() else [path]:
        with suppress(PermissionError), file.open("rb+") as opened:  # a read-only file needs no sync
            os.fsync(opened.fileno())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path; the file or folder made there becomes `target` if the block succeeds.

    It keeps the old target's permissions. Scratch paths left by killed writers of `target` are removed.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    for earlier in _scratch_paths(target):
        with suppress(OSError), _locked(earlier) as is_abandoned:
            if is_abandoned:
                _clean_up(earlier, target)
    scratch = target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{target.name}")
    with _locked(scratch):
        try:
            if target.is_file():
                scratch.touch(0o600)  # the target may be private, so others must not read this
            yield scratch
            flush(scratch)
            _copy_permissions(target, scratch)
            if not (scratch.is_dir() and target.is_dir()):
                scratch.replace(target)
            elif not _swap(scratch, target):
                target.rename(f"{scratch}{_RETIRED}")  # a folder cannot be renamed over a full one
                scratch.replace(target)
        finally:
            _clean_up(scratch, target)


@contextmanager
def taking_turns(target: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Wait until no other process is inside this block for the same target."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with _locked(target.with_name(f"{PARTIAL}turn-{target.name}"), on_wait):
        yield


def surviving(folder: Path) -> Path:
    """`folder`, or its renamed old copy if a writer was killed before the new one was in place."""
    if folder.exists():
        return folder
    retired = (Path(f"{scratch}{_RETIRED}") for scratch in _scratch_paths(folder.resolve()))
    return next(filter(Path.is_dir, retired), folder)


def _scratch_paths(target: Path) -> set[Path]:
    """The scratch paths of all running or killed writers of `target`."""
    pattern = re.compile(rf"({re.escape(PARTIAL)}\w{{8}}-{re.escape(target.name)})({_RETIRED}|{_IN_USE})?")
    matches = (pattern.fullmatch(path.name) for path in target.parent.glob(f"{PARTIAL}*"))
    return {target.with_name(match[1]) for match in matches if match}


@contextmanager
def _locked(scratch: Path, on_wait: Callable[[], object] | None = None) -> Iterator[bool]:
    """Lock a scratch path and yield whether that worked. The system frees the lock of a killed process.

    With `on_wait`, a lock that is taken is waited for.
    """
    from filelock import FileLock, Timeout  # imported here to keep `--help` quick

    file = Path(f"{scratch}{_IN_USE}")
    lock, is_taken = FileLock(file, timeout=0), False
    try:
        lock.acquire()
    except Timeout:
        is_taken = on_wait is None
        if on_wait:
            on_wait()
            lock.acquire(timeout=-1)
    except (OSError, NotImplementedError):  # a file system without locks can still be written to
        pass
    try:
        yield lock.is_locked
    finally:
        if not is_taken:  # before the release, or it could be the next holder's file
            with suppress(OSError):
                file.unlink()
        lock.release()


def _clean_up(scratch: Path, target: Path) -> None:
    retired = Path(f"{scratch}{_RETIRED}")
    if retired.exists() and not target.exists():
        retired.rename(target)
    remove(retired)
    remove(scratch)


def _copy_permissions(old: Path, new: Path) -> None:
    if not old.exists() or new.is_symlink() or old.is_dir() != new.is_dir():
        return
    for child in new.iterdir() if new.is_dir() else ():
        _copy_permissions(old / child.name, child)
    if sys.platform != "win32":
        for owner in (-1, old.stat().st_uid):  # the group alone first: only root may set the owner
            with suppress(OSError):
                os.chown(new, owner, old.stat().st_gid)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copymode(old, new)


def _swap(first: Path, second: Path) -> bool:
    """Exchange two folders in one step. False where that cannot be done, as on Windows and NFS."""
    one, other = os.fsencode(first), os.fsencode(second)
    with suppress(AttributeError):  # a C library without the call
        if sys.platform == "linux":
            return ctypes.CDLL(None).renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _SWAP) == 0
        if sys.platform == "darwin":
            return ctypes.CDLL(None).renamex_np(one, other, _SWAP) == 0
    return False
