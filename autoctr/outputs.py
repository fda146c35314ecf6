"""Where results may be written: never over or among inputs, and never over the user's other files."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from autoctr.config.locations import remote_location
from autoctr.errors import AutoCTRError
from autoctr.files import PARTIAL, replacing


class FolderKind(NamedTuple):
    """A folder that is written whole, and that lists its files under `key` of a JSON manifest."""

    noun: str
    verb: str
    manifest: str
    key: str


BUNDLE = FolderKind("bundle", "saving", "bundle.json", "checksums")
EXPORT = FolderKind("export", "exporting", "serving.json", "files")

_STUDY_RECORD = "study.json"
_STUDY_ENTRIES = (_STUDY_RECORD, "study.db", "best", "trials", "logits", "live", "ablation")
_WRITTEN_IN_FOLDERS = ("name.json", "name.parquet")  # examples of files that could be read as a log
_SYSTEM_FILES = (
    *(".ds_store", "._*", ".appledouble", ".localized", "__macosx", "icon\r"),
    *("thumbs.db", "ehthumbs*.db", "desktop.ini", "*:zone.identifier"),
    *(".directory", ".nfs*", ".fuse_hidden*", "@eadir", ".ipynb_checkpoints", f"{PARTIAL}*"),
)
_REMEDY = "Choose another output."


def is_system_file(name: str) -> bool:
    """Whether a file manager or file system creates files of this name by itself."""
    return any(fnmatch(name.lower(), pattern) for pattern in _SYSTEM_FILES)


def check_output(
    output: Path, *, logs: Iterable[str] = (), sources: Iterable[object] = (), is_folder: bool = False
) -> None:
    """As `check_inputs`, and also refuse a path that belongs to a bundle, an export or a study."""
    check_inputs(output, logs=logs, sources=sources, is_folder=is_folder)
    _check_not_owned(output)


def output_file(output: str | Path, what: str, *suffixes: str) -> Path:
    """`output` with `~` expanded, if it names a file with one of the suffixes."""
    path = Path(output).expanduser()
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise AutoCTRError(f"Cannot write the {what} to {path}. Name a file that ends in {suffixes[0]}.")
    return path


def check_study_folder(study: Path, *, logs: Iterable[str], sources: Iterable[object]) -> None:
    """As `check_output`. A study replaces only its own entries, so inputs may lie beside those."""
    replaced = [study / name for name in _STUDY_ENTRIES]
    check_inputs(study, logs=logs, sources=sources, is_folder=True, replaced=replaced)
    _check_not_owned(study)
    if (study / "best").exists():  # checked now, so that the search does not fail at its end
        check_replaceable(study / "best", BUNDLE)


def check_replaceable(folder: Path, kind: FolderKind) -> None:
    """A bundle or export may replace an empty folder or another of its kind, but never other files."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise AutoCTRError(f"{nearest} is a file, and the {kind.noun} is a folder. {_REMEDY}")
    beside = nearest.resolve().parent if nearest == folder else nearest  # holds the scratch folder
    for needed in (nearest, beside):
        if not os.access(needed, os.W_OK):
            raise AutoCTRError(f"{needed} is not writable, so {folder} cannot be saved. {_REMEDY}")
    if os.path.ismount(folder.resolve()):
        raise AutoCTRError(
            f"{folder} is a mount point, which cannot be replaced. Name a folder in it, such as "
            f"{folder / kind.noun}."
        )
    if others := _unlisted_paths(folder, kind):
        raise _would_delete(folder, others[0], kind)


@contextmanager
def replacing_folder(folder: Path, kind: FolderKind) -> Iterator[Path]:
    """As `replacing`, but keeps files that were added since `check_replaceable` instead of failing."""
    with replacing(folder) as partial:
        partial.mkdir()
        yield partial
        for path in _unlisted_paths(folder, kind):
            old, new = folder / path, partial / path
            if new.exists() and not (new.is_dir() and old.is_dir()):
                raise _would_delete(folder, path, kind)
            new.parent.mkdir(parents=True, exist_ok=True)
            if old.is_dir() and not old.is_symlink():
                new.mkdir(exist_ok=True)
            elif old.is_symlink() or not _link(old, new):
                with suppress(FileNotFoundError):  # such as a swap file that an editor has just removed
                    shutil.copy2(old, new, follow_symlinks=False)


def _link(old: Path, new: Path) -> bool:
    """Try a hard link, so that a program which has the file open keeps writing to the kept file."""
    with suppress(OSError):
        new.hardlink_to(old)
    return new.exists()


def _unlisted_paths(folder: Path, kind: FolderKind) -> list[Path]:
    own = _listed_paths(folder, kind)
    inside = sorted(path.relative_to(folder) for path in folder.rglob("*"))
    return [path for path in inside if path not in own and not any(map(is_system_file, path.parts))]


def _would_delete(folder: Path, path: Path, kind: FolderKind) -> AutoCTRError:
    return AutoCTRError(
        f"{folder} holds {path.as_posix()}, which {kind.verb} there would delete. "
        "Move it away, or choose a new folder."
    )


def check_not_in_stored_model(output: Path) -> None:
    """Refuse a path that the manifest of a bundle or an export lists."""
    place = output.resolve()
    for folder in place.parents:
        for kind in (BUNDLE, EXPORT):
            if any(_is_same(place, folder / own) for own in _listed_paths(folder, kind)):
                raise AutoCTRError(f"{output} belongs to the {kind.noun} {folder}. {_REMEDY}")


def _check_not_owned(output: Path) -> None:
    check_not_in_stored_model(output)
    for folder in output.resolve().parents:
        if any(_is_within(output, folder / name) for name in _STUDY_ENTRIES) and _is_study(folder):
            raise AutoCTRError(f"{output} belongs to the study {folder}. {_REMEDY}")


def check_inputs(
    output: Path,
    *,
    logs: Iterable[str],
    sources: Iterable[object] = (),
    is_folder: bool,
    replaced: Sequence[Path] = (),
) -> None:
    """Refuse an output that would replace an input, or be read as one later.

    `logs` are files, folders or globs of rows. `sources` are a config's file or a bundle's folder; those that
    are not paths are ignored. `replaced` is what would be lost, if that is not the whole output.
    """
    if remote_location(str(output)):
        raise AutoCTRError(
            "Results are written only on this machine. Name a local path, and upload from there."
        )
    files: list[Path] = []
    for source in (Path(one) for one in sources if isinstance(one, str | os.PathLike)):
        if source.is_dir() and _is_within(output, source):
            place = "is" if _is_same(output, source) else "is inside"
            raise AutoCTRError(f"{output} {place} the bundle {source}, which is an input. {_REMEDY}")
        files += source.rglob("*") if source.is_dir() else [source]
    parts = {log: _parts_of(log) for log in logs if not remote_location(log)}
    files += [file for found in parts.values() for file in found]
    for path in filter(Path.exists, replaced or [output]):
        relation, verb = (_is_within, "holds") if path.is_dir() else (_is_same, "is")
        if file := next((file for file in files if file.exists() and relation(file, path)), None):
            raise AutoCTRError(f"{path} {verb} the input {file}, which would be lost. {_REMEDY}")
    written = [output / name for name in _WRITTEN_IN_FOLDERS] if is_folder else [output]
    for log, found in parts.items():
        if any(_would_be_read(path, Path(log).expanduser(), found) for path in written):
            raise AutoCTRError(
                f"{output} lies among the files of {log}, and would be read as rows. {_REMEDY}"
            )


def _parts_of(log: str) -> list[Path]:
    from autoctr.data.readers.paths import find_files

    try:
        return [file for file in find_files(log) if isinstance(file, Path)]
    except AutoCTRError:  # reported later, when the log is read
        return []


def _would_be_read(path: Path, log: Path, parts: Sequence[Path]) -> bool:
    pattern: Sequence[str] = ()
    if log.is_dir():
        folders = {log, *(part.parent for part in parts)}  # a subfolder may be a link
    elif log.exists():
        return False
    else:
        fixed = list(takewhile(lambda name: not set(name) & set("*?["), log.parts))
        folders, pattern = {Path(*fixed)}, log.parts[len(fixed) :]
    ours = path.resolve()
    return any(
        _matches(ours.relative_to(above).parts, pattern)
        for folder in folders
        for above in ours.parents
        if _is_same(above, folder)
    )


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob finds the path with these names, or finds a folder from which it is read."""
    if not pattern:
        return not any(name[0] in "._" for name in names)
    if not names or (names[0][0] == "." and pattern[0][0] != "."):
        return False
    if pattern[0] == "**":
        return _matches(names, pattern[1:]) or _matches(names[1:], pattern)
    return fnmatch(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


def _is_same(one: Path, other: Path) -> bool:
    """Whether both name one file, following links and ignoring case where the file system does."""
    try:
        return one.samefile(other)
    except OSError:
        return one.resolve() == other.resolve()


def _is_within(path: Path, folder: Path) -> bool:
    return any(_is_same(one, folder) for one in _with_parents(path.resolve()))


def _with_parents(path: Path) -> tuple[Path, ...]:
    return path, *path.parents


def _listed_paths(folder: Path, kind: FolderKind) -> set[Path]:
    try:
        listed = json.loads((folder / kind.manifest).read_bytes())[kind.key]
        return {one for name in (kind.manifest, *listed) for one in _with_parents(Path(name))} - {Path()}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _is_study(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return "fingerprint" in json.loads((folder / _STUDY_RECORD).read_bytes())
    return False
