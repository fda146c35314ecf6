"""The space of a study of format 1 or 2, which kept only its outline."""

import re
from ast import literal_eval
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from autoctr.config.transforms import TRANSFORM_CONFIGS

_RANGE = re.compile(r"(\S+) to (\S+?)(?: in steps of (\S+?))?(, log scale)?")
_ONE_OF = "one of "


def documents_from_outline(
    outline: Mapping[str, str], params: Iterable[Mapping[str, Any]], models: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """`params` and `models` are the trials'. Keys from beside a `one_of` come back inside each branch."""
    drawn = {name: value for own in params for name, value in own.items()}

    def node(path: str) -> Any:
        prefix, text = path and f"{path}.", outline.get(path or "one_of")
        below = (key.removeprefix(prefix) for key in outline if key.startswith(prefix))
        keys = list(dict.fromkeys(key.partition(".")[0] for key in below))
        if keys == ["preset"] and text is None:  # as in `model: {choice: [...]}`, which names the parameter
            return node(f"{prefix}preset") if path in drawn else {"preset": node(f"{prefix}preset")}
        if text is None:
            inside = {key: node(prefix + key) for key in keys}
            return list(inside.values()) if keys and keys == list(map(str, range(len(keys)))) else inside
        if text.startswith(_ONE_OF):
            options = text.removeprefix(_ONE_OF).split(", ")
            if keys:
                return {"one_of": {name: node(prefix + name) for name in options}}
            return {"choice": list(map(_value, options))}
        if found := _RANGE.fullmatch(text):
            return _range(found, renamed_params(drawn, [path]).get(path))
        return _value(text)

    # The outline has no line for an empty mapping, such as `trends: {}`.
    named = {part for key in outline for part in key.split(".")}
    unnamed: dict[str, Any] = {
        key: {} for key in TRANSFORM_CONFIGS.keys() - named if all(one.get(key) for one in models)
    }
    search = {"metric": outline["search.metric"], "baselines": []}
    return [node("") | {"search": search}, *([{"model": unnamed}] if unnamed and models else [])]


def _value(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return literal_eval(text)
    return text


def _range(found: re.Match[str], example: object) -> dict[str, Any]:
    """The outline writes 0.0 as 0, so a drawn value tells the type. Failing that, counts start from 1."""
    low, high, step = float(found[1]), float(found[2]), found[3] and float(found[3])
    is_whole = low.is_integer() and high.is_integer() and low >= 1
    kind = int if isinstance(example, int) or (example is None and is_whole) else float
    options = {"step": kind(step)} if step else {"log": bool(found[4])}
    return {kind.__name__: [kind(low), kind(high)], **options}


def renamed_params(params: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """A trial's values under these names, which may have further branches in them than its own."""
    found, longest_first = {}, sorted(params, key=len, reverse=True)
    for name in names:
        if own := next((one for one in longest_first if _is_within(one, name)), None):
            found[name] = params[own]
    return found


def _is_within(shorter: str, longer: str) -> bool:
    rest = iter(longer.split("."))
    is_same_key = shorter.rpartition(".")[2] == longer.rpartition(".")[2]
    return is_same_key and all(part in rest for part in shorter.split("."))
