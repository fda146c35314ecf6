"""The spaces, presets and defaults that came with each earlier format."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from autoctr.config.defaults import Defaults
from autoctr.config.document import read_document

_FOLDER = Path(__file__).parent
_DEFAULTS_OF_FORMAT_1: Defaults = {  # where they differ from those of format 2
    "TrainConfig": {
        "batch_size": 512,
        "validate_every": 1_000_000,
        "output_bias": "zero",
        "calibrate": False,
    },
    "SearchConfig": {"sampler": "tpe"},
}


@cache
def defaults_of(version: int) -> Defaults:
    defaults = json.loads((_FOLDER / "format2" / "defaults.json").read_bytes())
    earlier = _DEFAULTS_OF_FORMAT_1 if version == 1 else {}
    return {name: keys | earlier.get(name, {}) for name, keys in defaults.items()}


def shipped_with(version: int) -> dict[str, Any]:
    """The fields of a `Shipped`. Format 2 only added to the spaces and presets that format 1 lacks here."""
    paths = [path for one in (2, version) for path in (_FOLDER / f"format{one}").glob("*.yaml")]
    return {
        "spaces": {
            name: read_document(path).without("define")
            for name, path in {one.stem: one for one in paths}.items()
        },
        "presets": json.loads((_FOLDER / "format2" / "presets.json").read_bytes()),
        "defaults": defaults_of(version),
    }
