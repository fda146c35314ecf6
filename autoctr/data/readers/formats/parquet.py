"""Parquet."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from autoctr.config.reading import Reading
from autoctr.data.cache import scratch_folder
from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.base import FileHead, FileReader, ReaderHints
from autoctr.data.readers.streams import compression_of, open_bytes
from autoctr.data.readers.typed import PANDAS_TYPES, TypedReader, batch_rows
from autoctr.errors import AutoCTRError


class ParquetFile(TypedReader, FileReader):
    @staticmethod
    def recognises(head: FileHead) -> bool:
        return bool(re.match(rb"PAR1(?![,;\t|\r\n])", head.start))

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        self._file: Path | IO[bytes] = path
        with open_bytes(path) as stream:
            if compression_of(path):  # Parquet is read from its end, so it must be unpacked first
                with scratch_folder() as folder:
                    self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                shutil.copyfileobj(stream, self._file)
        self._describe(self._read_schema())

    def _read_schema(self) -> pa.Schema:
        """Arrow reads pandas' periods and intervals only after a conversion has registered those types."""
        schema = pq.read_schema(self._file)
        for field in schema:
            if (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() in PANDAS_TYPES:
                try:
                    import pandas
                except ImportError:
                    raise AutoCTRError(
                        f"{self.name}: column '{field.name}' has a type of pandas' own. "
                        "Install pandas, or store the column as text."
                    ) from None
                pa.array(pandas.interval_range(0, 1))
                return pq.read_schema(self._file)
        return schema

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        file = pq.ParquetFile(self._file, buffer_size=1 << 16, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = max(sum(group.total_byte_size for group in groups), file.metadata.num_rows * len(columns) * 8)
        stored = [self._stored_names[name] for name in columns]
        for batch in file.iter_batches(batch_rows(file.metadata.num_rows, size), columns=stored):
            if len(batch):
                yield self._cells(pa.Table.from_batches([batch]), columns)


READER = ParquetFile
