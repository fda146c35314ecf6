"""A dataset's fingerprint: a hash of its rows, its settings and the rules that infer its column kinds.

Studies and exported configs store it. One that an earlier release stored selects that release's rules, so
its columns are read as they were then.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from autoctr.config.data import DataConfig
from autoctr.data.joins.reading import SideSource
from autoctr.data.readers.partitions import partition_values
from autoctr.data.readers.source import Source
from autoctr.data.readers.streams import explaining_errors

_PATH_KEYS = {"path", "valid", "test", "fingerprint"}
_FIRST_RELEASE_KEYS = (
    "format encoding separator header skip_lines decimal date_format skip_bad_rows simulated_rows label "
    "positive negative positive_from negative_up_to columns ignore weight group time crosses histories "
    "min_count max_size split valid_share test_share negative_rate seed"
)
_FIRST_RELEASE_COLUMN_KEYS = "kind min_count max_size hash_buckets separator length target"


class InferenceRules(IntEnum):
    FIRST_RELEASE = 1
    CURRENT = 2


class Fingerprint(NamedTuple):
    text: str
    rules: InferenceRules
    in_first_release: str  # what that release computed for the same rows and settings


def fingerprint_of(
    config: DataConfig, sources: Mapping[str, Source], expected: str | None, sides: Sequence[SideSource] = ()
) -> Fingerprint:
    contents = {name: content_digest(source, config.ignore) for name, source in sources.items()}
    settings = config.model_dump(mode="json", exclude=_PATH_KEYS, exclude_defaults=True)
    for join in settings.get("joins", ()):
        join.pop("path", None)
    for side in sides:
        content = content_digest(side.source, ()) + _added_since_first_release(side.source)
        settings["joins"][side.number]["content"] = content
    old = _hash([_as_in_first_release(config, settings), contents])
    if expected == old:
        return Fingerprint(old, InferenceRules.FIRST_RELEASE, old)
    contents = {name: contents[name] + _added_since_first_release(source) for name, source in sources.items()}
    return Fingerprint(_hash([InferenceRules.CURRENT, settings, contents]), InferenceRules.CURRENT, old)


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


def _added_since_first_release(source: Source) -> str:
    """A table's types, or a hash of the files' partition values."""
    if source.table:
        return source.table.types
    values = [partition_values(path.parts) for path in source.relative_paths]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest() if any(values) else ""


def _hash(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _as_in_first_release(config: DataConfig, changed: dict[str, Any]) -> dict[str, Any]:
    """The settings as that release hashed them, defaults included, and then any newer key that is set."""
    everything = config.model_dump(mode="json")
    columns = {
        name: {key: column[key] for key in _FIRST_RELEASE_COLUMN_KEYS.split()} | changed["columns"][name]
        for name, column in everything["columns"].items()
    }
    settings = {key: everything[key] for key in _FIRST_RELEASE_KEYS.split()} | {"columns": columns}
    return settings | {key: value for key, value in changed.items() if key not in settings}
