"""YAML in and out. Mappings remember where each key was written, so that errors can point there."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from autoctr.config.base import BARE_NAME
from autoctr.config.locations import refuse_credentials
from autoctr.errors import AutoCTRError, suggest

MAX_BYTES = 256 * 1024
MAX_NESTING = 40
MAX_VALUES = 100_000  # once aliases are expanded
_TAGS = ("block", "kind")
_MAY_FOLLOW_FROM_OTHERS = ("mistake", "value_error", "missing", "too_short")
_CORE = "tag:yaml.org,2002:"


class SettingError(AutoCTRError):
    """A mistake at one place in a document."""

    path: tuple[str, ...] = ()
    is_unused = False  # the value is valid, but the other keys give it no effect
    is_standalone = False  # it is wrong whatever the other keys say


class Section(dict[str, Any]):
    """A mapping whose `origins` give each key's place, such as "space.yaml, line 3"."""

    def __init__(self, items: Any = (), origins: Mapping[str, str] | None = None) -> None:
        super().__init__(items)
        self.origins = dict(origins if origins is not None else getattr(items, "origins", {}))

    def without(self, *keys: str) -> Section:
        return Section({key: value for key, value in self.items() if key not in keys}, self.origins)

    def error(self, key: str, path: str, message: str) -> AutoCTRError:
        return AutoCTRError(": ".join(filter(None, [self.origins.get(key), path, message])))


def read_document(path: Path) -> Section:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise AutoCTRError(f"{path}: larger than {MAX_BYTES // 1024} KB. Is it really a config or space?")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AutoCTRError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    except UnicodeDecodeError:
        raise AutoCTRError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    document = parse_yaml(text, lambda line: f"{path}, line {line}")
    if not isinstance(document, Section):
        raise AutoCTRError(f"{path}: expected sections such as `model:` and `train:`.")
    document.origins[""] = str(path)  # for a mistake that has no line, such as a missing section
    return document


def parse_yaml(text: str, place: Callable[[int], str]) -> Any:
    try:
        _refuse_deep_nesting(text, place)
        yaml = YAML(typ="safe", pure=True)
        root = yaml.compose(text)
        return None if root is None else _Converter(yaml, place).convert(root, 0)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise AutoCTRError(f"{place(line)}: not valid YAML: {error.problem}.") from None
    except YAMLError as error:
        raise AutoCTRError(f"{place(1)}: not valid YAML: {str(error).splitlines()[0]}.") from None


def _refuse_deep_nesting(text: str, place: Callable[[int], str]) -> None:
    # Parsing events needs no recursion, so this check runs before deep nesting can overflow the stack.
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise AutoCTRError(f"{place(event.start_mark.line + 1)}: nested over {MAX_NESTING} levels deep.")


class _Converter:
    def __init__(self, yaml: YAML, place: Callable[[int], str]) -> None:
        self.yaml, self.place, self.values = yaml, place, 0

    def convert(self, node: nodes.Node, depth: int) -> Any:
        here = self.place(node.start_mark.line + 1)
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_NESTING:
            raise AutoCTRError(
                f"{here}: aliases expand past {MAX_VALUES:,} values or {MAX_NESTING} levels. Use fewer."
            )
        if isinstance(node, nodes.MappingNode):
            return self._section(node, depth)
        if isinstance(node, nodes.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        if node.tag in (f"{_CORE}str", f"{_CORE}timestamp", f"{_CORE}value"):
            return node.value
        try:
            value = self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError):
            raise AutoCTRError(f"{here}: cannot read '{node.value[:40]}'. Put it in quotes.") from None
        is_padded_id = type(value) is int and node.value.isdigit() and str(value) != node.value
        return node.value if is_padded_id else value

    def _section(self, node: nodes.MappingNode, depth: int) -> Section:
        section, inherited = Section(), Section()
        for key_node, value_node in node.value:
            key, here = key_node.value, self.place(key_node.start_mark.line + 1)
            if not isinstance(key, str):
                raise AutoCTRError(f"{here}: a key must be a plain name.")
            if key in section:
                raise AutoCTRError(f"{here}: '{key}' is already set at {section.origins[key]}. Remove one.")
            value = self.convert(value_node, depth + 1)
            if key_node.tag != f"{_CORE}merge":
                section[key], section.origins[key] = value, here
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, Section):
                    raise AutoCTRError(f"{here}: '<<' needs a mapping.")
                inherited = Section(source | inherited, source.origins | inherited.origins)
        return Section(inherited | section, inherited.origins | section.origins)


def nest(key: str, value: Any, origin: str) -> Section:
    """The document that sets one dotted key."""
    for part in reversed(key.split(".")):
        value = Section({part: value}, {part: origin})
    return value


def parse_assignment(assignment: str, flag: str = "--set") -> Section:
    """The document for one `--set key=value`. The value is YAML."""
    refuse_credentials(assignment)
    key, equals, text = assignment.partition("=")
    origin = f"{flag} {assignment}"
    if not equals or not key.strip():
        raise AutoCTRError(f"{origin}: expected key=value, such as train.batch_size=1024.")
    # A date pattern or a lone separator looks like YAML syntax, but is meant as plain text.
    is_literal = text.startswith("%") or (len(text) == 1 and not text.isalnum())
    return nest(key.strip(), text if is_literal else parse_yaml(text, lambda _: origin), origin)


def merge(base: Any, over: Any, merge_values: Callable[[Any, Any], Any] | None = None) -> Any:
    """Merge `over` into `base`, key by key, unless the two name different blocks or kinds."""
    if isinstance(base, list) and isinstance(over, Mapping) and over and all(map(str.isdigit, over)):
        steps = merge({str(index): item for index, item in enumerate(base)}, over, merge_values)
        return list(steps.values())
    if isinstance(base, str) and isinstance(over, Mapping) and not any(tag in over for tag in _TAGS):
        base = {BARE_NAME: base}
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    if any(tag in over and base.get(tag, base.get(BARE_NAME, over[tag])) != over[tag] for tag in _TAGS):
        return over
    merged = Section(base)
    merged.origins |= getattr(over, "origins", {})
    for key, value in over.items():
        merged[key] = (merge_values or merge)(base[key], value) if key in base else value
    return merged


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], document: Mapping[str, Any], prefix: str = "") -> Model:
    """Build `model`, or raise its first mistake with file, line and key."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
    context = first.get("ctx", {})
    place = [key for key in first["loc"] if key != "constrained-int"]  # pydantic's name for a union's member
    keys: list[Any] = [*place, *filter(None, context.get("key", "").split("."))]
    message = first["msg"].removeprefix("Value error, ")
    if isinstance(first["input"], Mapping) and {"choice", "int", "float", "one_of"} & set(first["input"]):
        message = (
            "needs one value here. Only `autoctr search` takes distributions, under `model` and `train`."
        )
    elif first["type"] == "literal_error":
        allowed = [name.strip("' ") for name in context["expected"].replace(" or ", ", ").split(", ")]
        message = f"unknown value {first['input']!r}. {suggest(first['input'], allowed)}"
    elif first["type"] == "missing":
        message = "this key is required. Add it."
    elif first["type"] in ("model_type", "dict_type"):
        message = f"expected a mapping of keys to values, got {first['input']!r}."
    elif first["type"] not in ("mistake", "value_error"):
        message = f"{message[0].lower()}{message[1:]}, got {first['input']!r}."
    origin, path = _trace(document, keys)
    found = SettingError(": ".join(filter(None, [origin, ".".join(filter(None, [prefix, *path])), message])))
    found.path, found.is_unused = tuple(path), context.get("unused", False)
    found.is_standalone = message.startswith("unknown ") or first["type"] not in _MAY_FOLLOW_FROM_OTHERS
    raise found


def _trace(value: Any, keys: Sequence[Any]) -> tuple[str, list[str]]:
    """The origin of the deepest of `keys` that was written, and their path as the user would write it."""
    origin, path = getattr(value, "origins", {}).get("", ""), []
    for key in keys:
        if isinstance(key, int) and not isinstance(value, list):
            continue  # a single block standing for a chain of one
        if isinstance(value, Mapping):
            origin = getattr(value, "origins", {}).get(key, origin)
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        path.append(str(key))
    return origin, path


def dump_yaml(document: Mapping[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(dict(document), text)
    return text.getvalue()
