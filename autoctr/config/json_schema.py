"""A JSON Schema of config files. It adds the short spellings to what pydantic derives from the types.

Keys may override a preset, whose values the schema does not know, so no key of a variant is required.
"""

from typing import Any

from pydantic.json_schema import models_json_schema

from autoctr.config.base import Settings
from autoctr.config.blocks.base import BLOCK_CONFIGS, BlockConfig
from autoctr.config.config import FORMAT_VERSION, Config
from autoctr.config.data import Column, DataConfig, History
from autoctr.config.joins import Join
from autoctr.config.model import EnsembleConfig, GBDTConfig, GBDTLRConfig, Member, NetworkConfig
from autoctr.config.presets import describe_preset, preset_names
from autoctr.config.transforms import TRANSFORM_CONFIGS, TransformConfig

Json = dict[str, Any]
_NULL = {"type": "null"}


def config_schema() -> Json:
    """The schema, for the blocks and transforms that are registered at the time of the call."""
    types: list[type[Settings]] = [Config, *BLOCK_CONFIGS.values(), *TRANSFORM_CONFIGS.values()]
    references, generated = models_json_schema([(one, "validation") for one in types])
    definitions = _with_chains(generated["$defs"])
    for one in (DataConfig, Column, History, Join):
        _allow_plain_values(definitions[one.__name__]["properties"])
    definitions[Join.__name__] = {"anyOf": [{"type": "string", "pattern": ".:."}, definitions[Join.__name__]]}

    del definitions[TransformConfig.__name__]
    transforms = {key: {"anyOf": [_reference(one.__name__), _NULL]} for key, one in TRANSFORM_CONFIGS.items()}
    for single in (NetworkConfig, GBDTConfig, GBDTLRConfig):
        definition = definitions[single.__name__]
        definition |= {"properties": transforms | definition["properties"], "additionalProperties": False}

    models = [one.__name__ for one in (NetworkConfig, GBDTConfig, GBDTLRConfig, EnsembleConfig)]
    for name in models:
        definitions[name]["properties"]["preset"] = _reference("Preset")
        if required := definitions[name].pop("required", None):
            definitions[name]["anyOf"] = [{"required": required}, {"required": ["preset"]}]
        else:
            definitions[name]["anyOf"] = [{"required": ["kind"]}, {"required": ["preset"]}]
    for name in (Config.__name__, Member.__name__):
        definitions[name]["properties"]["model"]["anyOf"].append(_reference("Preset"))
    for name in definitions.keys() - {*models, BlockConfig.__name__}:
        definitions[name] = _with_bare_name(definitions[name])

    blocks = [references[one, "validation"] for one in BLOCK_CONFIGS.values()]
    definitions[BlockConfig.__name__] = {"anyOf": [*blocks, _NULL]}
    definitions["Chain"] = {"anyOf": [_reference(BlockConfig.__name__), *_list_of(BlockConfig.__name__)]}
    definitions["Preset"] = {
        "anyOf": [{"const": name, "description": describe_preset(name)} for name in preset_names()]
    }
    root = definitions.pop(Config.__name__)
    root["properties"]["version"] = {"enum": list(range(1, FORMAT_VERSION + 1))}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return header | root | {"title": "autoctr config", "$defs": dict(sorted(definitions.items()))}


def _reference(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _list_of(name: str) -> list[Json]:
    """A list, or changes to a preset's list by position."""
    by_position = {"patternProperties": {r"^\d+$": _reference(name)}, "additionalProperties": False}
    return [{"type": "array", "items": _reference(name), "minItems": 1}, {"type": "object", **by_position}]


def _with_chains(node: Any) -> Any:
    if isinstance(node, list):
        return [_with_chains(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("items") == _reference(BlockConfig.__name__):
        return _reference("Chain")
    node = {key: _with_chains(value) for key, value in node.items()}
    if node.get("items") == _reference("Chain"):
        return {"anyOf": [node, _list_of("Chain")[1]]}
    if "patternProperties" in node:
        node["additionalProperties"] = False
    return node


def _with_bare_name(definition: Json) -> Json:
    """`half` stands for `{kind: half}`, and `mlp` for `{block: mlp}`."""
    properties = definition.get("properties", {})
    tag = properties.get("block") or properties.get("kind")
    if tag is None:
        return definition
    if "block" in properties:
        definition.pop("required", None)
    return {"anyOf": [{"enum": tag.get("enum") or [tag["const"]]}, definition]}


def _allow_plain_values(properties: Json) -> None:
    """YAML reads the column 2024 as a number and the label true as a boolean. A name may stand for a list."""

    def widened(node: Any) -> Any:
        if isinstance(node, list):
            return [widened(item) for item in node]
        if not isinstance(node, dict) or "enum" in node:
            return node
        node = {key: value if key == "default" else widened(value) for key, value in node.items()}
        plain = ["string", "number", "boolean"]
        if node.get("type") in ("string", "array"):
            node["type"] = plain if node["type"] == "string" else ["array", *plain]
        return node

    properties.update({key: widened(value) for key, value in properties.items()})
