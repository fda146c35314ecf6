"""Feather, which is Arrow's own file format, and Arrow's stream format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.base import FileHead, FileReader, ReaderHints
from autoctr.data.readers.streams import compression_of, first_bytes, open_bytes
from autoctr.data.readers.typed import TypedReader


@contextmanager
def _record_batches(path: Path) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_bytes(path) as stream:
        if not first_bytes(path).startswith(b"ARROW1"):
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
        else:  # this form is read from its end, so a compressed one is unpacked first
            file = pa.ipc.open_file(stream.read() if compression_of(path) else stream)
            yield file.schema, map(file.get_batch, range(file.num_record_batches))


class FeatherFile(TypedReader, FileReader):
    @staticmethod
    def recognises(head: FileHead) -> bool:
        return head.start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff"))

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        with _record_batches(path) as (schema, _):
            self._describe(schema)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        with _record_batches(self.path) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # Arrow would trust the offsets of a damaged file
                yield from self._batches_of(pa.Table.from_batches([batch]), columns)


READER = FeatherFile
