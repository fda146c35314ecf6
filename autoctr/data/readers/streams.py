"""Opening a file, compressed or not, as bytes or as text."""

import io
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

import numpy as np
import pyarrow as pa

from autoctr.errors import AutoCTRError

LONGEST_LINE = 2 << 20  # characters
CHUNK_CHARACTERS = 1 << 20

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00|\x5d\x00\x00",
}
_BYTE_ORDER_MARKS = {
    "utf-8": rb"\xef\xbb\xbf",
    "utf-32": rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
}
_UNREAD_FORMATS = {
    "a zip archive or a spreadsheet": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "a tar archive": rb".{257}ustar",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a Snappy stream": rb"\xff\x06\x00\x00sNaPpY",
    "a Feather file of version 1": rb"FEA1",
    "a .Z file": rb"\x1f\x9d",
    "an ORC file": rb"ORC",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format 3",
    "a DuckDB database": rb".{8}DUCK",
}


@contextmanager
def explaining_errors(name: object) -> Iterator[None]:
    """Turn the errors of reading a file into a message that names it."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid) as error:
        cause = getattr(error, "strerror", None) or f"{error}. It may be damaged or cut short"
        raise AutoCTRError(f"Cannot read {name}: {cause}.") from None
    except pa.ArrowNotImplementedError as error:
        raise AutoCTRError(f"Cannot read {name}: {error}.") from None


def _recognised(start: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, magic in signatures.items() if re.match(magic, start, re.DOTALL)), None)


def compression_of(path: Path) -> str | None:
    with path.open("rb") as file:
        return _recognised(file.read(16), _COMPRESSIONS)


def open_bytes(path: Path) -> IO[bytes]:
    compression = compression_of(path)
    return lzma.open(path) if compression == "xz" else pa.input_stream(str(path), compression=compression)


def first_bytes(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(512)


def _not_text(path: Path, encoding: str) -> AutoCTRError:
    if form := _recognised(first_bytes(path), _UNREAD_FORMATS):
        return AutoCTRError(
            f"{path} is {form}, which autoctr does not read. Unpack it, or save its rows as CSV or Parquet."
        )
    return AutoCTRError(
        f"{path} is not {encoding} text. Set data.encoding to the encoding it was saved in, "
        "such as cp1252, latin-1 or utf-16."
    )


def _newlines(text: str) -> int:
    if len(text) < CHUNK_CHARACTERS or not text.isascii():
        return text.count("\n")
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))  # several times as fast


class Lines(Iterator[str]):
    """The lines of a text file, each with a line end."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self.count = 0  # the lines read so far

    def __next__(self) -> str:
        if line := self._completed(""):
            return line
        raise StopIteration

    def chunk(self) -> str:
        """Read many whole lines at once. The text is empty at the end of the file."""
        return self._completed(self._file.read(CHUNK_CHARACTERS))

    def _completed(self, start: str) -> str:
        end = self._file.readline(LONGEST_LINE + 1)
        text = (start + end).removeprefix("" if self.count else "\ufeff")
        if not self.count and re.match("PK\x03\x04|[^\r\n\0]*\0", text):
            raise UnicodeError  # a binary file that happens to decode; `open_lines` words the message
        if text and text[-1] not in "\r\n":
            text += "\n"
        self.count += _newlines(text) + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
        if len(end) > LONGEST_LINE:
            limit = f"{LONGEST_LINE >> 20} MB"
            raise AutoCTRError(f"{self._path}, line {self.count}: longer than the limit of {limit}.")
        return text


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Lines]:
    """A byte-order mark declares the encoding. Only a file without one is read as `encoding`."""
    encoding = _recognised(first_bytes(path), _BYTE_ORDER_MARKS) or encoding
    try:
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
            yield Lines(file, path)
    except UnicodeError:
        raise _not_text(path, encoding) from None
