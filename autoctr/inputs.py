"""Turning the arguments that every command shares into config overrides and in-memory tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from autoctr.config.data import DataConfig
from autoctr.config.document import Section, nest, parse_assignment

Overrides = Mapping[str, Any] | Sequence[str]


class Inputs(NamedTuple):
    overrides: list[Section]
    tables: dict[str, object]  # keyword arguments of `load_dataset`


def paths_in(data: object) -> list[str]:
    """The path or paths that `data` is. A table has none."""
    parts = data if isinstance(data, list | tuple) else [data]
    return list(map(os.fspath, parts)) if all(isinstance(part, str | os.PathLike) for part in parts) else []


def logs_of(settings: DataConfig) -> list[str]:
    return [path for given in (settings.path, settings.valid, settings.test) for path in paths_in(given)]


def gather_inputs(
    data: object,
    label: str | None,
    valid: object,
    test: object,
    overrides: Overrides,
    seed: int | None,
    seeded_sections: Sequence[str],
) -> Inputs:
    """An explicit override comes last, so `--seed 1 --set data.seed=0` changes everything but the split."""
    layers = [] if seed is None else [nest(f"{section}.seed", seed, "--seed") for section in seeded_sections]
    if label is not None:
        layers.append(nest("data.label", label, "--label"))
    tables = {}
    for key, argument, given in (("path", "table", data), ("valid", "valid", valid), ("test", "test", test)):
        if given is not None:
            is_path = isinstance(given, str | Path)
            layers.append(nest(f"data.{key}", str(given) if is_path else None, ""))
            if not is_path:
                tables[argument] = given
    if isinstance(overrides, Mapping):
        layers += [nest(key, value, f"override {key}") for key, value in overrides.items()]
    else:
        layers += [parse_assignment(assignment) for assignment in overrides]
    for layer in layers:  # stored configs must find their data from any folder
        section = layer.get("data")
        for key in ("path", "valid", "test"):
            if isinstance(section, Section) and isinstance(section.get(key), str | Path):
                section[key] = str(Path(section[key]).expanduser().absolute())
    return Inputs(layers, tables)
