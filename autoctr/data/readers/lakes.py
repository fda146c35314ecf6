"""Tables whose log says which of their files are live. The other files hold old copies of the rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.typed import TypedReader, batch_rows
from autoctr.errors import AutoCTRError

_EXPORT = "Export its rows as Parquet files to a folder outside it, and give that folder."


class LiveFile(NamedTuple):
    fragment: Any  # Arrow's, which knows the file's location and its partition values
    schema: pa.Schema  # the table's, which may have gained columns since the file was written


def is_table(folder: Path) -> bool:
    """Whether the folder is the root of a Delta table. Iceberg's and Hudi's are refused."""
    if (folder / "_delta_log").is_dir():
        return True
    is_hudi = (folder / ".hoodie").is_dir()
    if is_hudi or any((folder / "metadata").glob("[v0-9]*.metadata.json*")):
        raise AutoCTRError(
            f"{folder} is {'a Hudi' if is_hudi else 'an Iceberg'} table, whose files also hold replaced and "
            f"deleted rows. autoctr cannot tell those from the live ones. {_EXPORT}"
        )
    return False


def live_files(location: str) -> dict[str, LiveFile]:
    """The files of a Delta table's newest version, by their paths within it. `location` may be a URI."""
    try:
        import deltalake.exceptions
    except ImportError:
        raise AutoCTRError(
            f"{location} is a Delta Lake table, whose files also hold replaced and deleted rows. "
            "To read its live rows, run: pip install 'autoctr[delta]'"
        ) from None
    from pyarrow import fs

    store, root = fs.FileSystem.from_uri(location) if "://" in location else (fs.LocalFileSystem(), location)
    try:
        rows = deltalake.DeltaTable(location).to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(root, store))
    except deltalake.exceptions.DeltaProtocolError:
        raise AutoCTRError(
            f"The Delta table {location} uses deletion vectors, column mapping or another feature that "
            f"autoctr cannot read. {_EXPORT}"
        ) from None
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise AutoCTRError(f"Cannot read the log of the Delta table {location}: {cause}") from None
    oldest_first = reversed(list(rows.get_fragments()))
    files = {one.path: LiveFile(one, rows.schema) for one in oldest_first}
    if lost := [
        one.path for one in store.get_file_info([f"{root}/{name}" for name in files]) if not one.is_file
    ]:
        raise AutoCTRError(f"The log of the Delta table {location} lists {lost[0]}, which is missing.")
    return files


class LiveFileReader(TypedReader):
    reading_keys = ("decimal",)

    def __init__(self, name: str, file: LiveFile, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(name, reading, hints)
        self._file = file
        self._describe(file.schema)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        fragment, schema = self._file
        stored = [self._stored_names[name] for name in columns]
        roots = [name for name in schema.names if any(f"{one}.".startswith(f"{name}.") for one in stored)]
        size = batch_rows(1, 8 * len(columns))
        for batch in fragment.to_batches(schema, roots, batch_size=size, batch_readahead=1):
            yield from self._batches_of(pa.Table.from_batches([batch]), columns)
