"""Columns that come from folders named `column=value`, as Hive, Spark and Arrow write them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.names import find
from autoctr.data.readers.paths import PARTITION, absolute_parts

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Partitions(NamedTuple):
    values: list[dict[str, str]]  # for each file, its cell in each partition column
    warnings: dict[str, str]  # by column


def partition_values(path_parts: Sequence[str]) -> dict[str, str]:
    found = filter(None, map(PARTITION.fullmatch, path_parts[:-1]))
    return {unquote(one[1]): "" if one[2] == _NO_VALUE else unquote(one[2]) for one in found}


def find_partitions(
    files: Sequence[Path], relative_paths: Sequence[Path], stored: Sequence[str], hints: ReaderHints
) -> Partitions:
    """Folders below the given path are always columns. Those above it only supply what training had."""
    above = [partition_values(absolute_parts(file)) for file in files]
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
