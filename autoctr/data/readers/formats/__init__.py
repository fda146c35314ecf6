"""Telling a file's format from its content."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.readers.base import Reader, ReaderHints
from autoctr.data.readers.formats.csv import DelimitedFile
from autoctr.data.readers.formats.feather import FeatherFile
from autoctr.data.readers.formats.jsonl import JsonLinesFile
from autoctr.data.readers.formats.libfm import FEATURE_NAME, LIBFFM_LINE, LIBFM_LINE, LibffmFile, LibfmFile
from autoctr.data.readers.formats.vw import VOWPAL_LINE, VowpalFile
from autoctr.data.readers.names import LABEL_NAMES, find
from autoctr.data.readers.streams import first_bytes, open_lines
from autoctr.data.readers.typed import ParquetFile
from autoctr.errors import AutoCTRError

_TEXT_READERS: dict[str, Callable[[Path, Reading, ReaderHints], Reader]] = {
    "csv": DelimitedFile,
    "jsonl": JsonLinesFile,
    "libfm": LibfmFile,
    "libffm": LibffmFile,
    "vw": VowpalFile,
}
_HEAD_LINES = 20


def _names_columns(line: str, hints: ReaderHints) -> bool:
    """Whether the line is a header, whatever the cells below it look like."""
    names = [*hints.columns, *([hints.label] if hints.label else LABEL_NAMES)]
    cells = [cell.strip().strip('"') for cell in re.split("[\t;,|\x01]", line)]
    return (
        bool(re.match(r"\W*[^\W\d]", line))
        and line.lstrip()[0] not in "|'"
        and any(find(cell, names) for cell in cells)
    )


def _text_format(path: Path, head: Sequence[str], reading: Reading, hints: ReaderHints) -> str:
    def mostly(fits: Callable[[str], object]) -> bool:
        return sum(bool(fits(line)) for line in head) * 2 > len(head)

    first = head[0].strip()
    if re.match(r"\[\s*(\{|$)", first):
        raise AutoCTRError(f"{path} is one JSON array. Write it as JSON Lines, one object on each line.")
    if first.startswith("{"):
        return "jsonl"
    if _names_columns(first, hints):
        return "csv"
    if mostly(lambda line: line.startswith('{"')):
        return "jsonl"
    # The first release knew only libFM with spaces, and split the other forms into numbered columns.
    is_split = bool(reading.separator) or hints.is_positional
    is_split |= hints.first_release and not hints.columns
    shapes = {"libfm": LIBFM_LINE} | ({} if is_split else {"libffm": LIBFFM_LINE})
    gap = " " if is_split else "[ \t]"
    # A row of one pair, or of a label alone, is taken for libFM only by a model that was trained on it.
    is_sparse_model = bool(hints.columns) and all(map(FEATURE_NAME.fullmatch, hints.features))
    lines = [line for line in head if not (is_sparse_model and re.fullmatch(r"\s*[-+]?[01]\s*", line))]
    for form, shape in shapes.items():
        fitting = [one for one in lines if shape.fullmatch(one) and (is_sparse_model or re.search(gap, one))]
        if len(fitting) * 2 > len(lines) or not lines:
            return form
    if not is_split and VOWPAL_LINE.match(first) and mostly(VOWPAL_LINE.match):
        return "vw"
    return "csv"


def _detect_format(path: Path, reading: Reading, hints: ReaderHints) -> str:
    start = first_bytes(path)
    if re.match(rb"PAR1(?![,;\t|\r\n])", start):
        return "parquet"
    if re.match(rb"ARROW1\0\0|\xff\xff\xff\xff", start):
        return "feather"
    with open_lines(path, reading.encoding) as lines:
        head = list(islice((line for line in lines if line.strip() and line[0] != "#"), _HEAD_LINES))
    return _text_format(path, head, reading, hints) if head else "csv"


def open_file(path: Path, reading: Reading, hints: ReaderHints) -> Reader:
    form = reading.format or _detect_format(path, reading, hints)
    if form == "parquet":
        return ParquetFile(path, hints)
    if form == "feather":
        return FeatherFile(path, hints)
    return _TEXT_READERS[form](path, reading, hints)
