"""The named models. Each is a short YAML file in this folder, with a `description`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from autoctr.config.document import Section, merge, parse_yaml
from autoctr.config.train import KEYS_FOR_ADAM, names_adagrad
from autoctr.errors import suggest

_FOLDER = Path(__file__).parent


@cache
def preset_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))


def describe_preset(name: str) -> str:
    return str(_read(name)["description"])


@cache
def _read(name: str) -> Section:
    text = (_FOLDER / f"{name}.yaml").read_text(encoding="utf-8")
    return parse_yaml(text, lambda line: f"preset {name}, line {line}")


def read_preset(name: str) -> Section:
    return expand_preset(_read(name).without("description"))


def expand_preset(document: Mapping[str, Any], kept: Mapping[str, Mapping[str, Any]] = {}) -> Section:
    """Lay a document over the preset that its `model` names, as `model: NAME` or `model.preset`.

    The `kept` presets, which a study stored, stand in for those of the same name.
    """
    document = Section(document)
    model = document.get("model")
    if isinstance(model, str):
        model = Section({"preset": model}, {"preset": document.origins.get("model", "")})
    if isinstance(model, Mapping):
        document["model"] = model = _with_members_expanded(model, kept)
        if isinstance(teacher := model.get("teacher"), Mapping):
            model["teacher"] = _with_members_expanded(teacher, kept)
    if not isinstance(model, Mapping) or "preset" not in model:
        return document
    model = Section(model)
    name = model["preset"]
    if name not in (*preset_names(), *kept):
        message = f"unknown preset '{name}'. {suggest(name, preset_names())}"
        raise model.error("preset", "model.preset", message)
    document["model"] = model.without("preset")
    return merge_configs(Section(kept[name]) if name in kept else read_preset(name), document)


def _with_members_expanded(blend: Mapping[str, Any], kept: Mapping[str, Mapping[str, Any]]) -> Section:
    blend = Section(blend)
    if isinstance(members := blend.get("members"), list):
        blend["members"] = [expand_preset(one, kept) if isinstance(one, Mapping) else one for one in members]
    return blend


def merge_configs(base: Section, over: Section) -> Section:
    """A layer that chooses AdaGrad drops what the layers under it said about Adam."""
    if names_adagrad(over.get("train")) and isinstance(base.get("train"), Mapping):
        base = Section(base | {"train": Section(base["train"]).without(*KEYS_FOR_ADAM)}, base.origins)
    return merge(base, over)
