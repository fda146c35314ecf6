"""The folder that holds encoded datasets and scratch files."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autoctr.errors import AutoCTRError
from autoctr.files import flush

_ABANDONED_AFTER_SECONDS = 2 * 24 * 3600


def cache_folder() -> Path:
    if chosen := os.environ.get("AUTOCTR_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "autoctr"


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


def publish(built: Path, target: Path) -> None:
    """Move a finished folder into place in one step. When two processes race, the first one's stays."""
    target.parent.mkdir(parents=True, exist_ok=True)
    flush(built)
    try:
        built.rename(target)
    except OSError:
        if not target.is_dir():
            raise
