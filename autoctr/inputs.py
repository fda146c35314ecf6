"""Turning the arguments that every command shares into config overrides and in-memory tables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from autoctr.config.config import Config, build_config, load_config
from autoctr.config.data import DataConfig
from autoctr.config.document import Section, nest, parse_assignment, validate
from autoctr.config.joins import Join, not_a_join, split_join, with_paths
from autoctr.config.locations import remote_location
from autoctr.config.reading import Reading
from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, suggest, warn

Overrides = Mapping[str, Any] | Sequence[str]
# Tables or paths by their keys, or entries as in `data.joins`, whose `path` may be a table.
SideTables = Mapping[str, object] | Sequence[str | Mapping[str, object]] | None
_KEYS_OF_A_LOG = (
    "label",
    "valid",
    "test",
    "joins",
    "positive",
    "positive_from",
    "impressions",
    "position",
    *Reading.model_fields,
)


class Inputs(NamedTuple):
    overrides: list[Section]
    tables: dict[str, Any]  # keyword arguments of `load_dataset`
    device: Device | None = None


def paths_in(data: object) -> list[str]:
    """`data` as a list of paths. The list is empty for an in-memory table."""
    parts = data if isinstance(data, list | tuple) else [data]
    paths = [os.fspath(part) for part in parts if isinstance(part, str | os.PathLike)]
    return [remote_location(path) or path for path in paths] if len(paths) == len(parts) else []


def readable_twice(data: object) -> object:
    """An Arrow stream can be read once, and a query may give its rows in another order each time."""
    is_frame = any(hasattr(type(data), name) for name in ("iloc", "get_columns", "dtype"))
    if is_frame or not hasattr(data, "__arrow_c_stream__"):
        return data
    import pyarrow

    try:
        return pyarrow.table(data)
    except (OSError, pyarrow.ArrowException) as error:
        raise AutoCTRError(f"Cannot read the stream of rows: {str(error).splitlines()[0]}") from None


def logs_of(settings: DataConfig) -> list[str]:
    """The paths of all rows that are read, side tables included."""
    every = (settings.path, settings.valid, settings.test, *(join.path for join in settings.joins))
    return [path for given in every for path in paths_in(given)]


def config_from(source: str | Path | Mapping[str, Any], overrides: Sequence[Section]) -> Config:
    """`source` is a preset, a file or a mapping."""
    return build_config(source, overrides) if isinstance(source, Mapping) else load_config(source, overrides)


def file_of(source: object) -> Path | None:
    """The file that a config or space comes from. A preset or a mapping has none."""
    return Path(source) if isinstance(source, str | Path) and Path(source).is_file() else None


def check_device(device: str | None) -> None:
    if device not in (None, *get_args(Device)):
        raise AutoCTRError(f"The device '{device}' is not known. {suggest(device, get_args(Device))}")


def on_device(config: Config, device: Device | None) -> Config:
    """An ensemble has no `train` section of its own, so each member is moved."""
    return config if device is None else config.with_each_single(lambda one: one.with_training(device=device))


def require_data(settings: DataConfig, inputs: Inputs) -> None:
    """Refuse a label or reading keys without a log, which would silently train on simulated rows."""
    was_simulated_on_purpose = "simulated_rows" in settings.model_fields_set or settings.fingerprint
    if settings.path is not None or "table" in inputs.tables or was_simulated_on_purpose:
        return
    if described := [key for key in _KEYS_OF_A_LOG if getattr(settings, key) != getattr(DataConfig(), key)]:
        key = described[0]
        name = f"--{key} (data.{key})" if key in ("label", "valid", "test") else f"data.{key}"
        raise AutoCTRError(
            f"{name} describes a log, but none is given. Add --data FILE, or remove it for simulated rows."
        )


def parse_assignments(assignments: Sequence[str]) -> list[Section]:
    """One config layer for each `--set`. Of two values for a key, the last is used with a warning."""
    layers = list(map(parse_assignment, assignments))
    _check_conflicts(layers, {})
    return layers


def gather_inputs(
    data: object,
    label: str | Sequence[str] | None,
    valid: object,
    test: object,
    overrides: Overrides,
    seed: int | None,
    seeded_sections: Sequence[str],
    device: Device | None = None,
    joins: SideTables = None,
) -> Inputs:
    """An explicit override comes last, so `--seed 1 --set data.seed=0` changes everything but the split."""
    check_device(device)
    if isinstance(label, list | tuple):
        label = label[0] if len(set(label)) == 1 else list(label)
    layers = [] if label is None else [nest("data.label", label, "--label")]
    tables: dict[str, Any] = {}
    for key, argument, given in (("path", "table", data), ("valid", "valid", valid), ("test", "test", test)):
        if given is not None:
            layers.append(
                nest(f"data.{key}", paths_in(given) or None, "--data" if key == "path" else f"--{key}")
            )
            if not paths_in(given):
                tables[argument] = readable_twice(given)
    if joins is not None:
        layer, in_memory = _join_layer(joins)
        layers.append(layer)
        tables |= {"joins": in_memory} if in_memory else {}
    if isinstance(overrides, Mapping):
        layers += [nest(key, value, f"override {key}") for key, value in overrides.items()]
    else:
        layers += map(parse_assignment, overrides)
    for section in (layer["data"] for layer in layers if isinstance(layer.get("data"), Section)):
        for key in ("path", "valid", "test"):
            if key in section:
                section[key] = _absolute(section, key, section[key])
        if "joins" in section:
            section["joins"] = with_paths(section["joins"], partial(_absolute, section, "joins"))
    of_device = [nest("train.device", device, "--device")] if device else []
    _check_conflicts([*layers, *of_device], {"train.device": device, "data.joins": joins})
    seeds = [] if seed is None else [nest(f"{section}.seed", seed, "--seed") for section in seeded_sections]
    return Inputs([*seeds, *layers], tables, device)


def _absolute(section: Section, key: str, given: object) -> object:
    """Stored configs must find their data from any folder."""
    if not (paths := paths_in(given)):
        return given
    if "" in paths:  # as from a shell variable that is not set; it would mean the current folder
        raise section.error(key, "", "the path is empty. Give a file, a folder of parts or a glob.")
    absolute = list(
        dict.fromkeys(remote_location(path) or str(Path(path).expanduser().absolute()) for path in paths)
    )
    return absolute if absolute[1:] else absolute[0]


def join_entries(joins: SideTables) -> list[Section]:
    """`--join` or `joins=` as entries of `data.joins`, except that a `path` may still be a table."""
    if isinstance(joins, Mapping):
        joins = [{"path": table, "key": key} for key, table in joins.items()]
    listed: Sequence[object] = joins if isinstance(joins, list | tuple) else [joins]
    entries = []
    for one in listed:
        if isinstance(one, str) and not split_join(one):
            raise AutoCTRError(f"--join: {not_a_join(one)}")
        entry = split_join(one) if isinstance(one, str) else one
        if not isinstance(entry, Mapping) or entry.get("path") is None or "key" not in entry:
            raise AutoCTRError(
                "joins needs a table and a key for each entry, as in {'user_id': users} or "
                "[{'path': users, 'key': 'user_id'}]."
            )
        entries.append(Section(entry, getattr(entry, "origins", dict.fromkeys(entry, "--join"))))
    return entries


def _join_layer(joins: SideTables) -> tuple[Section, list[tuple[tuple[str, ...], object]]]:
    """The layer that sets `data.joins`, and the keys and tables of the entries that are in memory."""
    entries, in_memory = join_entries(joins), []
    for number, entry in enumerate(entries):
        if not paths_in(table := entry["path"]):
            del entry["path"]
            in_memory.append((validate(Join, entry, f"data.joins.{number}").key, readable_twice(table)))
        else:
            entry["path"] = paths_in(table)
    return nest("data.joins", entries, "--join"), in_memory


def newer_joins(joins: SideTables) -> tuple[tuple[Join, ...], list[tuple[tuple[str, ...], object]]]:
    """The side tables that are given to a trained model, and those of them that are in memory."""
    if joins is None:
        return (), []
    layer, in_memory = _join_layer(joins)
    return validate(DataConfig, layer["data"], "data").joins, in_memory


def _check_conflicts(layers: Sequence[Section], arguments: Mapping[str, object]) -> None:
    """Warn of a key that two layers give different values. Mappings merge, so only leaves conflict.

    Scripts lay their own overrides over shared ones, so the last wins. The `arguments`, by their keys, are
    also applied outside the layers, so a conflict with one is refused.
    """
    latest: dict[str, tuple[object, str]] = {}
    for key, value, origin in (leaf for layer in layers for leaf in _leaves(layer, "")):
        earlier, place = latest.get(key, (value, origin))
        latest[key] = value, origin
        if earlier is not value and earlier != value:
            conflict = f"{key} is given twice, by {place} and by {origin}."
            if arguments.get(key) is not None:
                raise AutoCTRError(f"{conflict} Remove one of them.")
            warn(f"{conflict} The latter is used.")


def _leaves(section: Section, prefix: str) -> Iterator[tuple[str, object, str]]:
    for key, value in section.items():
        if isinstance(value, Section):
            yield from _leaves(value, f"{prefix}{key}.")
        elif not isinstance(value, Mapping):
            yield prefix + key, value, section.origins.get(key, "")
