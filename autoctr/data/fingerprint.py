"""A dataset's fingerprint: a hash of its rows, its settings and the rules that infer its column kinds.

Studies and exported configs store it. One that an earlier release stored selects that release's rules, so
its columns are read as they were then.
"""

import hashlib
import json
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from autoctr.config.data import DataConfig
from autoctr.data.readers.source import Source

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


def fingerprint_of(config: DataConfig, sources: Mapping[str, Source], expected: str | None) -> Fingerprint:
    contents = {name: source.digest(config.ignore) for name, source in sources.items()}
    settings = config.model_dump(mode="json", exclude=_PATH_KEYS, exclude_defaults=True)
    old = _hash([_as_in_first_release(config, settings), contents])
    if expected == old:
        return Fingerprint(old, InferenceRules.FIRST_RELEASE, old)
    contents = {
        name: contents[name] + source.partition_digest() + source.types for name, source in sources.items()
    }
    return Fingerprint(_hash([InferenceRules.CURRENT, settings, contents]), InferenceRules.CURRENT, old)


def _hash(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _as_in_first_release(config: DataConfig, changed: dict[str, Any]) -> dict[str, Any]:
    """Its keys in its order, defaults included. A later key that is set makes the hash differ."""
    everything = config.model_dump(mode="json")
    columns = {
        name: {key: column[key] for key in _FIRST_RELEASE_COLUMN_KEYS.split()} | changed["columns"][name]
        for name, column in everything["columns"].items()
    }
    settings = {key: everything[key] for key in _FIRST_RELEASE_KEYS.split()} | {"columns": columns}
    return settings | {key: value for key, value in changed.items() if key not in settings}
