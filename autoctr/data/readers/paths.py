"""Finding the files that paths, folders and globs name, and the columns that folders named `a=b` add."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from autoctr.config.locations import remote_location
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.buckets import Bucket, RemotePath
from autoctr.data.readers.lakes import LiveFile, Place, is_table, live_files
from autoctr.data.readers.names import find
from autoctr.data.readers.streams import explaining_errors
from autoctr.errors import AutoCTRError

Pattern = str | os.PathLike[str] | RemotePath

_NOT_DATA = {".md", ".crc", ".yaml", ".yml"}
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def with_buckets(patterns: Sequence[str | os.PathLike[str]]) -> list[Pattern]:
    """The patterns, with those in object stores as `RemotePath`s."""
    bucket = cache(Bucket)

    def opened(location: str) -> RemotePath:
        scheme, path = location.split("://", 1)
        return RemotePath(bucket(scheme, path.partition("/")[0]), path)

    return [
        opened(found) if (found := remote_location(os.fspath(one))) else os.fspath(one) for one in patterns
    ]


def _place(pattern: Pattern) -> Place:
    return pattern if isinstance(pattern, RemotePath) else Path(pattern).expanduser()


def _is_data(path: Place) -> bool:
    """Names that start with _ or . are the bookkeeping of Spark and Hadoop."""
    if path.is_dir() and _PARTITION.fullmatch(path.name):
        return not path.name.startswith(".")
    return path.name[:1] not in "._" and path.suffix not in _NOT_DATA


def _files_under(path: Place) -> list[Place]:
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() if _is_data(child) for file in _files_under(child)]


def _in_order(path: Place) -> tuple[int, str]:
    return len(str(path)), str(path)  # so that part-2 precedes part-10


def _matches(path: Place) -> list[Place]:
    if isinstance(path, Path):
        return list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    name, _, pattern = path.path.partition("/")
    root = RemotePath(path.bucket, name)
    found: list[Place] = list(root.glob(pattern)) if pattern else []
    if not found and root.is_missing():
        raise AutoCTRError(f"Cannot read {path}: there is no bucket '{name}'. Check its name.")
    return found


def find_files(pattern: Pattern) -> list[Place]:
    path = _place(pattern)
    with explaining_errors(path):
        found = [path] if path.exists() else _matches(path)
        files = {file for match in found for file in _files_under(match)}
    if not files:
        problem = "is an empty folder" if path.is_dir() else "matches no file"
        raise AutoCTRError(f"{pattern} {problem}. Give a file, a folder of parts or a glob.")
    if special := [file for file in files if not file.is_file()]:
        raise AutoCTRError(f"{special[0]} is not a regular file. Save its rows to a file first.")
    parts = [
        file for file in files if (file.stat().st_size if isinstance(file, Path) else file.size)
    ] or files
    return sorted(parts, key=_in_order)


def files_of_all(patterns: Sequence[Pattern]) -> dict[Place, LiveFile | None]:
    """The files of all the patterns, in the order given. Of a Delta table, only the live ones."""
    groups = [find_files(pattern) for pattern in patterns]
    uses = Counter(file for group in groups for file in {one.resolve() for one in group})
    if repeated := [file for file, count in uses.items() if count > 1]:
        raise AutoCTRError(f"{repeated[0]} is given twice, which would repeat its rows. Give it once.")

    @cache
    def table_of(folder: Place) -> Place | None:
        return folder if is_table(folder) else None if folder == folder.parent else table_of(folder.parent)

    live = cache(live_files)
    files: dict[Place, LiveFile | None] = {}
    for group in groups:
        if all(file.suffix not in (".parquet", "") for file in group):
            files |= dict.fromkeys(group)  # these are no part of a table, wherever they lie
            continue
        tables: dict[Place | None, list[Place]] = defaultdict(list)
        for file in group:
            tables[table_of(file.parent.resolve())].append(file)
        for table, found in tables.items():
            if table is None:
                files |= dict.fromkeys(found)
                continue
            given = {
                "/".join((one.parent.resolve() / one.name).parts[len(table.parts) :]): one for one in found
            }
            by_folder = sorted(live(table), key=lambda name: _in_order(Path(name).parent))
            files |= {given[name]: live(table)[name] for name in by_folder if name in given}
    if not files:
        raise AutoCTRError(
            f"{patterns[0]} has no live rows of the Delta table that it belongs to. Give the table's folder."
        )
    return files


def _absolute_parts(path: Pattern) -> tuple[str, ...]:
    if isinstance(path, RemotePath):
        return path.parts
    return Path(os.path.normpath(Path(path).expanduser().absolute())).parts


def _fixed_folders(pattern: Pattern) -> tuple[str, ...]:
    path, names = _place(pattern), _absolute_parts(pattern)
    if path.exists():
        return names if path.is_dir() else names[:-1]
    return tuple(takewhile(lambda name: not re.search(r"[*?[]", name), names))


def relative_paths(files: Sequence[Place], patterns: Sequence[Pattern]) -> list[Path]:
    """Each file's path below the deepest folder that all the patterns spell out."""
    levels = zip(*map(_fixed_folders, patterns), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*_absolute_parts(file)[depth:]) for file in files]


class Partitions(NamedTuple):
    values: list[dict[str, str]]  # for each file, its cell in each partition column
    warnings: dict[str, str]  # by column


def partition_values(path_parts: Sequence[str]) -> dict[str, str]:
    found = filter(None, map(_PARTITION.fullmatch, path_parts[:-1]))
    return {unquote(one[1]): "" if one[2] == _NO_VALUE else unquote(one[2]) for one in found}


def find_partitions(
    files: Sequence[Place], relative_paths: Sequence[Path], stored: Sequence[str], hints: ReaderHints
) -> Partitions:
    """Folders below the given path are always columns. Those above it only supply what training had."""
    above = [partition_values(_absolute_parts(file)) for file in files]
    names = list(dict.fromkeys(name for path in relative_paths for name in partition_values(path.parts)))
    warnings = {}
    for name in hints.columns:
        if find(name, stored) or find(name, names):
            continue
        if own := next(filter(None, (find(name, list(values)) for values in above)), None):
            names.append(own)
            warnings[name] = (
                f"The partition column '{name}' is taken from the names of the folders above the file."
            )
        elif name in hints.partitions:
            names.append(name)
            warnings[name] = (
                f"The partition column '{name}' is read as empty: no folder above the file names it."
            )
    return Partitions([{name: values.get(name, "") for name in names} for values in above], warnings)
