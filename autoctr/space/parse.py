"""From a YAML document to a tree with parameters in it."""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from autoctr.config.document import Section
from autoctr.errors import suggest
from autoctr.space.mistakes import Mistakes
from autoctr.space.nodes import Choice, OneOf, Range
from autoctr.space.overlay import overlay, share_with

_KEYWORDS = {"choice": (), "int": ("log", "step"), "float": ("log", "step")}  # and their options


def parse(value: Any, mistakes: Mistakes, path: str = "", key: str = "") -> Any:
    """`path` names parameters and includes branches. `key` is the config key that `value` decides.

    A key whose value cannot be read is left out, and noted in `mistakes`.
    """
    node = _parse(value, mistakes, path, key)
    names_a_preset = key == "model" and (isinstance(node, str) or type(node) is Choice)
    return Section({"preset": node}) if names_a_preset else node


def _parse(value: Any, mistakes: Mistakes, path: str, key: str) -> Any:
    if isinstance(value, list | tuple):
        return [parse(item, mistakes, _join(path, str(index))) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    section = Section(value)
    if "one_of" in section:
        return _one_of(section, mistakes, path, key)
    for keyword, options in _KEYWORDS.items():
        if keyword in section:
            for extra in section.without(keyword, *options):
                hint = suggest(extra, options) if options else "Remove it."
                raise section.error(extra, path, f"'{extra}' cannot stand beside '{keyword}'. {hint}")
            return _choice(section, path) if keyword == "choice" else _range(section, keyword, path)
    parsed = Section((), section.origins)
    for name, inside in section.items():
        _refuse_misspelt_keyword(section, name, inside, path)
        with mistakes.noting():
            parsed[name] = parse(inside, mistakes, _join(path, name), name)
    return parsed


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _refuse_misspelt_keyword(section: Section, name: str, inside: Any, path: str) -> None:
    near = []
    if isinstance(inside, list) and not any(isinstance(item, Mapping) for item in inside):
        if not path.endswith("towers"):
            near = get_close_matches(name.lower(), _KEYWORDS, n=1, cutoff=0.6)
    elif isinstance(inside, Mapping):
        near = get_close_matches(name.lower(), ["one_of"], n=1, cutoff=0.8)
    if near:
        raise section.error(name, path, f"unknown key '{name}'. Did you mean '{near[0]}'?")


def _choice(section: Section, path: str) -> Choice:
    options = section["choice"]
    if not isinstance(options, list | tuple) or not options:
        raise section.error("choice", path, "choice needs a list of values, such as [8, 16].")
    if any(isinstance(option, Mapping | list) for option in options):
        raise section.error("choice", path, "choice takes plain values. Use one_of to choose among mappings.")
    if len(set(options)) < len(options):
        raise section.error("choice", path, "a value is listed twice. Remove one.")
    return Choice(path, tuple(options))


def _range(section: Section, keyword: str, path: str) -> Range:
    is_integer, bounds = keyword == "int", section[keyword]
    log, step = section.get("log", False), section.get("step", 1 if is_integer else None)

    def is_number(value: Any) -> bool:
        return type(value) in ((int,) if is_integer else (int, float)) and abs(value) < 1e15

    numbers = "whole numbers" if is_integer else "numbers"
    if not (isinstance(bounds, list | tuple) and len(bounds) == 2 and all(map(is_number, bounds))):
        raise section.error(keyword, path, f"{keyword} needs two {numbers}, [low, high], got {bounds!r}.")
    low, high = bounds
    if low >= high:
        raise section.error(keyword, path, f"low ({low}) must be below high ({high}).")
    if not isinstance(log, bool):
        raise section.error("log", path, f"log must be true or false, got {log!r}.")
    if log and (low <= 0 or "step" in section):
        raise section.error("log", path, "a log scale needs low above 0 and no step.")
    if step is not None or is_integer:
        steps = (high - low) / step if step and is_number(step) and step > 1e-15 else math.nan
        if not (steps >= 1 and math.isclose(steps, round(steps))):
            raise section.error("step", path, f"steps of {step!r} do not lead from {low} to {high}.")
    return Range(path, low, high, is_integer, log, step)


def _one_of(section: Section, mistakes: Mistakes, path: str, key: str) -> OneOf:
    written = section["one_of"]
    if not isinstance(written, Mapping) or not written:
        raise section.error("one_of", path, "one_of needs named branches, such as {small: ..., large: ...}.")
    shared = _parse(section.without("one_of"), mistakes, path, key)
    branches = {name: parse(branch, mistakes, _join(path, name), key) for name, branch in written.items()}
    if shared:
        branches = {
            name: overlay(part, branches[name]) for name, part in share_with(branches, shared).items()
        }
    return OneOf(path or "one_of", tuple(branches), branches)
