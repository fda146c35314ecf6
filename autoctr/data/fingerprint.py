"""A log's fingerprint: a hash of its rows and settings. Studies and configs store it, so it never changes."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.data.cache import cache_folder
from autoctr.data.joins.reading import SideSource
from autoctr.data.parsing import compiled
from autoctr.data.readers.paths import partition_values
from autoctr.data.readers.source import Source
from autoctr.data.readers.streams import explaining_errors
from autoctr.data.threads import in_parallel, made_ahead
from autoctr.files import replacing

_UNHASHED_KEYS = {"path", "valid", "test", "fingerprint", "plan"}
_SCHEME = 2
_BLOCK_BYTES = 32 << 20
_REMEMBERED_BYTES = 32 << 20
_CLOCK_STEP_NS = 3 * 10**9  # some file systems count in steps of two seconds


def fingerprint_of(
    config: DataConfig, sources: Mapping[str, Source], sides: Sequence[SideSource] = ()
) -> str:
    contents = {
        name: content_digest(source, config.ignore) + _context(source) for name, source in sources.items()
    }
    return short_hash([_SCHEME, hashed_settings(config, sides), contents])


def hashed_settings(config: DataConfig, sides: Sequence[SideSource]) -> dict[str, Any]:
    settings = config.model_dump(mode="json", exclude=_UNHASHED_KEYS, exclude_defaults=True)
    for join in settings.get("joins", ()):
        join.pop("path", None)
    for side in sides:
        settings["joins"][side.number]["content"] = content_digest(side.source, ()) + _context(side.source)
    return settings


def content_digest(source: Source, ignored: Sequence[str]) -> str:
    """Files are hashed without being parsed, so that a cached dataset is found quickly."""
    digest = hashlib.sha256()
    for path in source.files:
        with explaining_errors(path):
            digest.update(_file_digest(path))
    if source.table:
        with explaining_errors(source.name):
            digest.update(source.table.digest(ignored))
    return digest.hexdigest()


def _state(path: Path) -> tuple[int, ...]:
    """No program can write to a file and leave all of these as they were."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _sha256(path: Path) -> Any:
    """In large blocks, since a thread has to wait for the interpreter after each."""
    found = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        blocks = cycle(np.empty(min(path.stat().st_size + 1, _BLOCK_BYTES), np.uint8).data for _ in range(2))
        for block in made_ahead(takewhile(len, (one[: file.readinto(one)] for one in blocks))):
            found.update(block)
    return found


def _file_digest(path: Path) -> bytes:
    """That of a large file is remembered, unless it is so new that a change might not show in its times."""
    state, note = _state(path), None
    if state[2] >= _REMEMBERED_BYTES and time.time_ns() - max(state[3:]) > _CLOCK_STEP_NS:
        note = cache_folder() / "digests-v1" / short_hash(str(path.resolve()))
        with suppress(OSError, ValueError):
            *known, digest = json.loads(note.read_bytes())
            if tuple(known) == state:
                return bytes.fromhex(digest)
    if state[2] < compiled.FEWEST_BYTES:
        found = _sha256(path)
    else:  # it is new, and so about to be read
        tasks: list[Callable[[], Any]] = [partial(_sha256, path), compiled.load]
        found, _ = in_parallel(lambda task: task(), tasks)
    if note and _state(path) == state:
        with suppress(OSError), replacing(note) as scratch:
            scratch.write_text(json.dumps([*state, found.hexdigest()]), "utf-8")
    return found.digest()


def _context(source: Source) -> str:
    """A table's types, or a hash of the files' partition values."""
    if source.table:
        return source.table.types
    values = [partition_values(path.parts) for path in source.relative_paths]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest() if any(values) else ""


def short_hash(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
