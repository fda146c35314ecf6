"""The defaults of the `model`, `train` and `search` keys as data, so that what is stored can keep its own."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from autoctr.config.base import Settings
from autoctr.config.model import used_training_keys
from autoctr.config.train import TrainConfig

Defaults = dict[str, dict[str, Any]]  # by the name of a config type, then by key
Node = TypeVar("Node")

_NOT_KEPT = ("kind", "block", "version", "data")  # the defaults of `data` are part of the fingerprint


def _types(parent: type[Settings] = Settings) -> Iterator[type[Settings]]:
    for child in parent.__subclasses__():
        if not child.__module__.startswith("autoctr.data."):
            yield child
        yield from _types(child)


def _as_written(field: FieldInfo) -> Any:
    value = field.get_default(call_default_factory=True)
    if not isinstance(value, Settings):
        return to_jsonable_python(value)
    return value.model_dump(mode="json", exclude_defaults=True) | value.model_dump(include={"kind"})


def present_defaults() -> Defaults:
    return {
        one.__name__: {
            key: _as_written(field)
            for key, field in one.model_fields.items()
            if not field.is_required() and key not in _NOT_KEPT
        }
        for one in _types()
    }


def changed_since(stored: Defaults) -> Defaults:
    """Those of the `stored` defaults that are others now."""
    present = present_defaults()
    changed = {
        name: {key: value for key, value in keys.items() if present.get(name, {}).get(key, value) != value}
        for name, keys in stored.items()
    }
    return {name: keys for name, keys in changed.items() if keys}


def with_defaults(node: Node, defaults: Defaults) -> Node:
    """Give these values to all keys under `node` that were not set, where they have an effect."""
    return _filled(node, defaults, None) if defaults else node


def _validated(field: FieldInfo, value: Any) -> Any:
    annotation: Any = Annotated[field.annotation, field]
    return TypeAdapter(annotation).validate_python(value)


def _filled(node: Any, defaults: Defaults, in_effect: frozenset[str] | None) -> Any:
    if isinstance(node, tuple):
        return tuple(_filled(item, defaults, None) for item in node)
    if isinstance(node, Mapping):
        return {key: _filled(item, defaults, None) for key, item in node.items()}
    if not isinstance(node, Settings):
        return node
    own = type(node)
    for key, value in defaults.get(own.__name__, {}).items():
        if key not in node.model_fields_set and (in_effect is None or key in in_effect):
            field = own.model_fields[key]
            with suppress(ValidationError):  # the value no longer exists, or the other keys leave it unused
                read = _validated(field, value)
                node = own.model_validate(node.model_copy(update={key: read}))
                node.model_fields_set.discard(key)  # it is still a default
    parts = {key: part for key, part in node if key not in _NOT_KEPT}
    for key, part in parts.items():
        keys = used_training_keys(parts["model"], part) if isinstance(part, TrainConfig) else None
        if (filled := _filled(part, defaults, keys)) != part:
            node = node.model_copy(update={key: filled})
    return node
