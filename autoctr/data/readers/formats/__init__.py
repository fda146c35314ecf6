"""One module for each file format, named as in `data.format`.

To add a format, write a module here whose `READER` is a `FileReader`, and list its name in `FileFormat`.
"""

from importlib import import_module
from pathlib import Path
from typing import get_args

from autoctr.config.reading import FileFormat, Reading
from autoctr.data.readers.base import FileHead, FileReader, ReaderHints


def open_file(path: Path, reading: Reading, hints: ReaderHints) -> FileReader:
    head = FileHead(path, reading, hints)
    names = [reading.format] if reading.format else get_args(FileFormat)
    readers = (import_module(f"{__name__}.{name}").READER for name in names)
    reader: type[FileReader] = next(one for one in readers if reading.format or one.recognises(head))
    return reader(path, reading, hints)
