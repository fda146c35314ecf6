"""From paths, folders and globs to files, and the partition values that their folders' names hold."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from autoctr.data.readers.streams import explaining_errors
from autoctr.errors import AutoCTRError

Pattern = str | os.PathLike[str]

_NOT_DATA = {".md", ".crc", ".yaml", ".yml"}
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _is_data(path: Path) -> bool:
    """Names that start with _ or . are the bookkeeping of Spark and Hadoop."""
    if path.is_dir() and _PARTITION.fullmatch(path.name):
        return not path.name.startswith(".")
    return path.name[0] not in "._" and path.suffix not in _NOT_DATA


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() if _is_data(child) for file in _files_under(child)]


def find_files(pattern: Pattern) -> list[Path]:
    path = Path(pattern).expanduser()
    with explaining_errors(path):
        found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = {file for match in found for file in _files_under(match)}
    if not files:
        problem = "is an empty folder" if path.is_dir() else "matches no file"
        raise AutoCTRError(f"{pattern} {problem}. Give a file, a folder of parts or a glob.")
    if special := [file for file in files if not file.is_file()]:
        raise AutoCTRError(f"{special[0]} is not a regular file. Save its rows to a file first.")
    parts = [file for file in files if file.stat().st_size > 0] or files
    return sorted(parts, key=lambda file: (len(str(file)), str(file)))  # so that part-2 precedes part-10


def files_of_all(patterns: Sequence[Pattern]) -> list[Path]:
    """In the order given."""
    groups = [find_files(pattern) for pattern in patterns]
    uses = Counter(file for group in groups for file in set(map(Path.resolve, group)))
    if repeated := [file for file, count in uses.items() if count > 1]:
        raise AutoCTRError(f"{repeated[0]} is given twice, which would repeat its rows. Give it once.")
    return [file for group in groups for file in group]


def _absolute(path: Pattern) -> tuple[str, ...]:
    return Path(os.path.normpath(Path(path).expanduser().absolute())).parts


def _fixed_folders(pattern: Pattern) -> tuple[str, ...]:
    path, names = Path(pattern).expanduser(), _absolute(pattern)
    if path.exists():
        return names if path.is_dir() else names[:-1]
    return tuple(takewhile(lambda name: not re.search(r"[*?[]", name), names))


def relative_paths(files: Sequence[Path], patterns: Sequence[Pattern]) -> list[Path]:
    """Each file's path below the deepest folder that all the patterns spell out."""
    levels = zip(*map(_fixed_folders, patterns), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*_absolute(file)[depth:]) for file in files]


def _values(folders: Iterable[str]) -> dict[str, str]:
    found = filter(None, map(_PARTITION.fullmatch, folders))
    return {unquote(one[1]): "" if one[2] == _NO_VALUE else unquote(one[2]) for one in found}


def partition_values(relative_path: Path) -> dict[str, str]:
    """From folders named `column=value`, as Hive, Spark and Arrow write them."""
    return _values(relative_path.parts[:-1])


def values_above(file: Path) -> dict[str, str]:
    """As `partition_values`, from all the folders above a file."""
    return _values(_absolute(file)[:-1])
