"""A log's fingerprint: a hash of its rows and settings. Studies and configs store it, so it never changes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from autoctr.config.data import DataConfig
from autoctr.data.joins.reading import SideSource
from autoctr.data.readers.paths import partition_values
from autoctr.data.readers.source import Source
from autoctr.data.readers.streams import explaining_errors

_UNHASHED_KEYS = {"path", "valid", "test", "fingerprint", "plan"}
_SCHEME = 2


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
        with explaining_errors(path), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    if source.table:
        with explaining_errors(source.name):
            digest.update(source.table.digest(ignored))
    return digest.hexdigest()


def _context(source: Source) -> str:
    """A table's types, or a hash of the files' partition values."""
    if source.table:
        return source.table.types
    values = [partition_values(path.parts) for path in source.relative_paths]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest() if any(values) else ""


def short_hash(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
