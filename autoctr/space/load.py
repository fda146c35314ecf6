"""Finding, reading and checking a space."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

from autoctr.config.base import Settings
from autoctr.config.config import FORMAT_VERSION, read_with_data_paths, unknown_version
from autoctr.config.data import DataConfig
from autoctr.config.document import Section, merge, validate
from autoctr.config.finish import Finish
from autoctr.errors import AutoCTRError, suggest
from autoctr.space.check import checked
from autoctr.space.locate import locate
from autoctr.space.mistakes import Mistakes
from autoctr.space.overlay import overlay
from autoctr.space.parse import parse
from autoctr.space.settings import SearchConfig
from autoctr.space.space import Space

DEFAULT_SPACE = "auto"
_FIXED_SECTIONS = ("data", "search")
_OPEN_SECTIONS = ("model", "train", "one_of")
_SECTIONS = ("version", *_OPEN_SECTIONS, "extends", "define", *_FIXED_SECTIONS)
_PACKAGE = Path(__file__).parents[1]


def shipped_spaces(*, first_release: bool = False) -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folders = (_PACKAGE / "search_spaces", _PACKAGE.parent / "search_spaces")
    folder = next(folder for folder in folders if folder.is_dir())
    earlier = (folder / "v1").glob("*.yaml") if first_release else ()
    return {path.stem: path for path in (*sorted(folder.glob("*.yaml")), *earlier)}


def load_space(
    source: str | Path | Mapping[str, Any], overrides: Sequence[Section] = (), *, first_release: bool = False
) -> Space:
    """`source` is a file, the name of a shipped space, or the document itself.

    With `first_release`, the shipped spaces are the ones that release had.
    """
    name, layers = _read(source, shipped_spaces(first_release=first_release))
    space = _assemble(name, [*layers, *overrides])
    _check_start_from(space, layers, overrides)
    return space


def assemble_space(documents: Sequence[Mapping[str, Any]]) -> Space:
    """Rebuild a space from its `documents`, in another process."""
    return _assemble("space", [Section(document) for document in documents])


def load_data_section(source: str | None, overrides: Sequence[Section]) -> DataConfig:
    """Only the `data` of a config or space, if one is named."""
    for override in overrides:
        for key in override.without("data"):
            raise override.error(key, "", "only data.* keys apply here.")
    layers = _read(source, shipped_spaces())[1] if source else []
    return validate(DataConfig, _fixed_section([*layers, *overrides], "data"), "data")


def _read(source: str | Path | Mapping[str, Any], shipped: Mapping[str, Path]) -> tuple[str, list[Section]]:
    if isinstance(source, Mapping):
        return "space", _with_parents(Section(source), Path(), (), shipped)
    path = _find(str(source), Path(), shipped)
    return path.stem, _with_parents(read_with_data_paths(path), path.parent, (path.resolve(),), shipped)


def _find(source: str, folder: Path, shipped: Mapping[str, Path]) -> Path:
    path = folder / source
    if path.is_file():
        return shipped[path.stem] if path.resolve() in map(Path.resolve, shipped_spaces().values()) else path
    # `search_spaces/NAME.yaml` also means the shipped file, so the README's commands work in any folder.
    written = Path(source)
    if written.stem in shipped and (source == written.stem or written.parent == Path("search_spaces")):
        return shipped[written.stem]
    raise AutoCTRError(f"'{source}' is neither a file nor a shipped space. {suggest(written.stem, shipped)}")


def _with_parents(
    document: Section, folder: Path, visited: tuple[Path, ...], shipped: Mapping[str, Path]
) -> list[Section]:
    """The documents that `document` extends, oldest first, and then itself."""
    if "extends" not in document:
        return [document]
    try:
        parent = _find(str(document["extends"]), folder, shipped)
    except AutoCTRError as error:
        raise document.error("extends", "extends", str(error)) from None
    if parent.resolve() in visited or len(visited) > 20:
        raise document.error(
            "extends", "extends", f"'{parent}' leads back here, or too far. Break the chain."
        )
    parents = _with_parents(
        read_with_data_paths(parent), parent.parent, (*visited, parent.resolve()), shipped
    )
    return [*parents, document.without("extends")]


class _FinishSection(Settings):
    finish: Finish


def _with_finish_as_search(layer: Section) -> list[Section]:
    """An exported config may serve as a space. Its `finish` then says how the search finishes."""
    if "finish" not in layer:
        return [layer]
    keys = validate(_FinishSection, layer.without(*(layer.keys() - {"finish"}))).finish.model_dump()
    return [Section({"search": Section({"finish": keys.pop("kind")} | keys)}), layer.without("finish")]


def _assemble(name: str, layers: Sequence[Section]) -> Space:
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
        section = _fixed_section(layers, "search")
        search = mistakes.build(partial(validate, SearchConfig, prefix="search"), section)
    unread = Mistakes()
    with unread.noting():
        open_parts = (layer.without(*(layer.keys() - _OPEN_SECTIONS)) for layer in layers)
        tree = reduce(overlay, [parse(part, unread) for part in open_parts])
    mistakes.has_gaps = mistakes.take(unread) or any(layer.without(*_SECTIONS) for layer in layers)
    space = Space(name, tree, data or DataConfig(), search or SearchConfig(), tuple(layers))
    if tree is not None:
        with mistakes.noting():
            space = checked(space, mistakes)
    mistakes.raise_if_any(name)
    return space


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
        if not locate(space, config) and not locate(_assemble(space.name, every[: listing[-1] + 1]), config):
            message = f"'{start.name}' lies outside this space. Widen the space, or remove it."
            section = Section(every[listing[-1]]["search"])
            mistakes.add(section.error("start_from", "search.start_from", message))
    mistakes.raise_if_any(space.name)
