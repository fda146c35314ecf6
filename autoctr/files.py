"""Writing files and folders so that a reader never finds half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


def flush(path: Path) -> None:
    """Put a file, or a folder's files, on the disk. A power cut may keep a rename but lose the data."""
    for file in [one for one in path.rglob("*") if one.is_file()] if path.is_dir() else [path]:
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path; the file or folder made there becomes `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{target.name}")
    retired = scratch.with_name(f"{scratch.name}.old")
    try:
        yield scratch
        flush(scratch)
        if scratch.is_dir() and target.is_dir():
            target.rename(retired)  # a folder cannot be renamed over a full one
        scratch.replace(target)
    finally:
        if retired.exists() and not target.exists():
            retired.rename(target)
        remove(retired)
        remove(scratch)
