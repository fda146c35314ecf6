"""Finding, reading and checking a space."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from autoctr.config.base import Settings
from autoctr.config.config import FORMAT_VERSION, read_with_data_paths, unknown_version
from autoctr.config.data import DataConfig
from autoctr.config.defaults import present_defaults
from autoctr.config.document import Section, merge, validate
from autoctr.config.finish import Finish
from autoctr.config.presets import preset_names, read_preset
from autoctr.errors import AutoCTRError, suggest
from autoctr.migrations.configs import migrated_layer, with_plan_to_derive
from autoctr.space.check import checked
from autoctr.space.locate import locate
from autoctr.space.mistakes import Mistakes
from autoctr.space.overlay import overlay
from autoctr.space.parse import parse
from autoctr.space.settings import SearchConfig
from autoctr.space.shipped import Shipped
from autoctr.space.space import Space

DEFAULT_SPACE = "auto"
_FIXED_SECTIONS = ("data", "search")
_OPEN_SECTIONS = ("model", "train", "one_of")
_SECTIONS = ("version", *_OPEN_SECTIONS, "extends", "define", *_FIXED_SECTIONS)
_PACKAGE = Path(__file__).parents[1]

Source = str | Path | Mapping[str, Any]  # a file, the name of a shipped space, or the document itself


def shipped_spaces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped_folder().glob("*.yaml"))}


def _shipped_folder() -> Path:
    """A wheel has them inside the package, and a checkout beside it."""
    folders = (_PACKAGE / "search_spaces", _PACKAGE.parent / "search_spaces")
    return next(folder for folder in folders if folder.is_dir())


def load_space(source: Source, overrides: Sequence[Section] = (), kept: Shipped | None = None) -> Space:
    """With what a study has `kept`, the space is read as it was when that study began."""
    reader = _Reader(kept or Shipped())
    name, layers = reader.read(source)
    layers, overrides = list(map(migrated_layer, layers)), list(map(migrated_layer, overrides))
    space = _assemble(name, [*layers, *overrides], reader.kept)
    _check_start_from(space, layers, overrides)
    words = {*_words([*layers, *overrides]), *space.search.baselines}
    presets = {name: read_preset(name) for name in preset_names() if name in words}
    presets |= {name: Section(preset) for name, preset in reader.kept.presets.items() if name in words}
    defaults = {name: keys | reader.kept.defaults.get(name, {}) for name, keys in present_defaults().items()}
    return replace(space, shipped=Shipped(spaces=reader.used, presets=presets, defaults=defaults))


def assemble_space(documents: Sequence[Mapping[str, Any]], kept: Shipped | None = None) -> Space:
    """Rebuild a space from its `documents`, in another process."""
    return _assemble("space", [Section(document) for document in documents], kept or Shipped())


def name_and_data(source: Source, overrides: Sequence[Section]) -> tuple[str, DataConfig]:
    """The parts of a space that lead to its study. The rest is not checked."""
    name, layers = _Reader(Shipped()).read(source)
    return name, validate(DataConfig, _fixed_section([*layers, *overrides], "data"), "data")


def load_data_section(source: str | None, overrides: Sequence[Section]) -> DataConfig:
    """Only the `data` of a config or space, if one is named."""
    for override in overrides:
        for key in override.without("data"):
            raise override.error(key, "", "only data.* keys apply here.")
    return name_and_data(source or {}, overrides)[1]


def edited_spaces(kept: Shipped) -> list[str]:
    """Those of a study's shipped spaces that are others now."""
    own = {name: one for name, one in kept.spaces.items() if name != DEFAULT_SPACE or "extends" not in one}
    present = {name: path for name, path in shipped_spaces().items() if name in own}  # without a stand-in
    return [name for name, path in present.items() if _shipped_document(path) != own[name]]


def _shipped_document(path: Path) -> Section:
    return read_with_data_paths(path).without("define")


def _words(value: Any) -> set[str]:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return {value} if isinstance(value, str) else set().union(*map(_words, parts))


class _Reader:
    """Reads a space's documents, and notes the shipped ones among them."""

    def __init__(self, kept: Shipped) -> None:
        self.kept = kept
        self.used: dict[str, dict[str, Any]] = {}
        self._shipped = {
            name: _shipped_folder() / f"{name}.yaml" for name in (*shipped_spaces(), *kept.spaces)
        }

    def read(self, source: Source) -> tuple[str, list[Section]]:
        if isinstance(source, Mapping):
            return "space", self._with_parents(Section(source), Path(), ())
        path = self._find(str(source), Path())
        return path.stem, self._with_parents(self._document(path), path.parent, (path.resolve(),))

    def _find(self, source: str, folder: Path) -> Path:
        if (path := folder / source).is_file():
            return path
        # `search_spaces/NAME.yaml` also means the shipped file, so the README's commands work in any folder.
        written, shipped = Path(source), self._shipped
        if written.stem in shipped and (source == written.stem or written.parent == Path("search_spaces")):
            return shipped[written.stem]
        raise AutoCTRError(
            f"'{source}' is neither a file nor a shipped space. {suggest(written.stem, shipped)}"
        )

    def _document(self, path: Path) -> Section:
        if path.resolve() not in map(Path.resolve, self._shipped.values()):
            return read_with_data_paths(path)
        kept = self.kept.spaces.get(path.stem)
        document = self.used[path.stem] = Section(kept) if kept else _shipped_document(path)
        return document

    def _with_parents(self, document: Section, folder: Path, visited: tuple[Path, ...]) -> list[Section]:
        """The documents that `document` extends, oldest first, and then itself."""
        document = with_plan_to_derive(document)
        if "extends" not in document:
            return [document]
        try:
            parent = self._find(str(document["extends"]), folder)
        except AutoCTRError as error:
            raise document.error("extends", "extends", str(error)) from None
        if parent.resolve() in visited or len(visited) > 20:
            raise document.error(
                "extends", "extends", f"'{parent}' leads back here, or too far. Break the chain."
            )
        parents = self._with_parents(self._document(parent), parent.parent, (*visited, parent.resolve()))
        return [*parents, document.without("extends")]


class _FinishSection(Settings):
    finish: Finish


def _with_finish_as_search(layer: Section) -> list[Section]:
    """An exported config may serve as a space. Its `finish` then says how the search finishes."""
    if "finish" not in layer:
        return [layer]
    keys = validate(_FinishSection, layer.without(*(layer.keys() - {"finish"}))).finish.model_dump()
    return [Section({"search": Section({"finish": keys.pop("kind")} | keys)}), layer.without("finish")]


def _assemble(name: str, layers: Sequence[Section], kept: Shipped) -> Space:
    mistakes, data, search, tree = Mistakes(), None, None, None
    layers = [part for layer in layers for part in _with_finish_as_search(layer)]
    for layer in layers:
        for key in layer.without(*_SECTIONS):
            mistakes.add(layer.error(key, key, f"unknown key '{key}'. {suggest(key, _SECTIONS)}"))
        if layer.get("version", 1) not in range(1, FORMAT_VERSION + 1):  # a config may serve as a space
            mistakes.add(layer.error("version", "version", unknown_version(layer["version"])))
        if "extends" in layer:
            mistakes.add(layer.error("extends", "extends", "belongs in the space's file."))
    with mistakes.noting():
        data = mistakes.build(partial(validate, DataConfig, prefix="data"), _fixed_section(layers, "data"))
    with mistakes.noting():
        section = _with_starts_expanded(_fixed_section(layers, "search"), kept)
        search = mistakes.build(partial(validate, SearchConfig, prefix="search"), section)
    unread = Mistakes()
    with unread.noting():
        open_parts = (layer.without(*(layer.keys() - _OPEN_SECTIONS)) for layer in layers)
        tree = reduce(overlay, [parse(part, unread) for part in open_parts])
    mistakes.has_gaps = mistakes.take(unread) or any(layer.without(*_SECTIONS) for layer in layers)
    space = Space(
        name, tree, data or DataConfig(), kept.completed(search or SearchConfig()), tuple(layers), kept
    )
    if tree is not None:
        with mistakes.noting():
            space = checked(space, mistakes)
    mistakes.raise_if_any(name)
    return space


def _with_starts_expanded(search: Section, kept: Shipped) -> Section:
    def expanded(start: Any) -> Any:
        start = {start: {"model": start}} if isinstance(start, str) and start in kept.presets else start
        if not isinstance(start, Mapping):
            return start
        return {name: kept.expanded(one) if isinstance(one, Mapping) else one for name, one in start.items()}

    if not (kept.presets and isinstance(starts := search.get("start_from"), list | tuple)):
        return search
    return Section(search | {"start_from": list(map(expanded, starts))}, search.origins)


def _fixed_section(layers: Sequence[Section], key: str) -> Section:
    section = Section()
    for layer in layers:
        if not isinstance(layer.get(key), Mapping | None):
            raise layer.error(key, key, f"expected a mapping of keys to values, got {layer[key]!r}.")
        section = merge(section, layer.get(key) or {})
    for inner, value in section.items():
        if isinstance(value, Mapping) and {"choice", "int", "float", "one_of"} & set(value):
            message = "cannot be searched: it is fixed for a study. For min_count, use model.features."
            raise section.error(inner, f"{key}.{inner}", message)
    return section


def _check_start_from(space: Space, layers: Sequence[Section], overrides: Sequence[Section]) -> None:
    """A start must lie in the space that lists it. Later layers may narrow it out; it is then skipped."""
    every = [*layers, *overrides]
    listing = [index for index, layer in enumerate(every) if "start_from" in (layer.get("search") or ())]
    mistakes = Mistakes()
    for start in space.search.start_from:
        config = start.config
        if not locate(space, config) and not locate(
            _assemble(space.name, every[: listing[-1] + 1], space.shipped), config
        ):
            message = f"'{start.name}' lies outside this space. Widen the space, or remove it."
            section = Section(every[listing[-1]]["search"])
            mistakes.add(section.error("start_from", "search.start_from", message))
    mistakes.raise_if_any(space.name)
