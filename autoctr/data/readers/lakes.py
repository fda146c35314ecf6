"""Tables whose log says which of their files are live. The other files hold old copies of the rows."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from autoctr.config.reading import Reading
from autoctr.data.cache import scratch_folder
from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.buckets import RemotePath
from autoctr.data.readers.downloads import download_all
from autoctr.data.readers.typed import TypedReader, batch_rows
from autoctr.errors import AutoCTRError

Place = Path | RemotePath

_EXPORT = "Export its rows as Parquet files to a folder outside it, and give that folder."


class LiveFile(NamedTuple):
    fragment: Any  # Arrow's, which knows the file's partition values
    schema: pa.Schema  # the table's, which may have gained columns since the file was written


def is_table(folder: Place) -> bool:
    """Whether the folder is the root of a Delta table. Iceberg's and Hudi's are refused."""
    if (folder / "_delta_log").is_dir():
        return True
    is_hudi = (folder / ".hoodie").is_dir()
    metadata = folder / "metadata"
    if is_hudi or (metadata.is_dir() and any(metadata.glob("[v0-9]*.metadata.json*"))):
        raise AutoCTRError(
            f"{folder} is {'a Hudi' if is_hudi else 'an Iceberg'} table, whose files also hold replaced and "
            f"deleted rows. autoctr cannot tell those from the live ones. {_EXPORT}"
        )
    return False


@contextmanager
def _with_local_log(table: Place) -> Iterator[Path]:
    """A remote table's log is copied, from its last checkpoint on, so only Arrow needs credentials."""
    if isinstance(table, Path):
        yield table
        return
    table.iterdir()  # one listing answers all that is asked of its files
    log = table / "_delta_log"
    with scratch_folder() as folder:
        files = [*log.glob("[0-9]*.json"), *log.glob("[0-9]*.checkpoint.*")]
        if (pointer := log / "_last_checkpoint").exists():
            download_all({pointer: folder / "pointer"})
            start = f"{json.loads((folder / 'pointer').read_bytes())['version']:020}"
            if any(file.name.startswith(f"{start}.checkpoint") for file in files):
                files = [file for file in files if file.name >= start]
        files += log.glob("_sidecars/*.parquet")
        download_all({file: folder.joinpath(*file.parts[len(table.parts) :]) for file in files})
        yield folder


def live_files(location: Place) -> dict[str, LiveFile]:
    """The files of a Delta table's newest version, by their paths within it."""
    try:
        import deltalake.exceptions
    except ImportError:
        raise AutoCTRError(
            f"{location} is a Delta Lake table, whose files also hold replaced and deleted rows. "
            "To read its live rows, run: pip install 'autoctr[delta]'"
        ) from None
    from pyarrow import fs

    try:
        with _with_local_log(location) as root:
            store = fs.SubTreeFileSystem(str(root), fs.LocalFileSystem())
            rows = deltalake.DeltaTable(root).to_pyarrow_dataset(filesystem=store)
    except deltalake.exceptions.DeltaProtocolError:
        raise AutoCTRError(
            f"The Delta table {location} uses deletion vectors, column mapping or another feature that "
            f"autoctr cannot read. {_EXPORT}"
        ) from None
    except (deltalake.exceptions.DeltaError, OSError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise AutoCTRError(f"Cannot read the log of the Delta table {location}: {cause}") from None
    oldest_first = reversed(list(rows.get_fragments()))
    files = {one.path: LiveFile(one, rows.schema) for one in oldest_first}
    if lost := [location / name for name in files if not (location / name).is_file()]:
        raise AutoCTRError(f"The log of the Delta table {location} lists {lost[0]}, which is missing.")
    return files


class LiveFileReader(TypedReader):
    reading_keys = ("decimal",)

    def __init__(self, path: Path, file: LiveFile, reading: Reading, hints: ReaderHints) -> None:
        from pyarrow import fs

        super().__init__(str(path), reading, hints)
        form, values = file.fragment.format, file.fragment.partition_expression
        self._file = file._replace(
            fragment=form.make_fragment(str(path.absolute()), fs.LocalFileSystem(), values)
        )
        self._describe(file.schema)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        fragment, schema = self._file
        stored = [self._stored_names[name] for name in columns]
        roots = [name for name in schema.names if any(f"{one}.".startswith(f"{name}.") for one in stored)]
        size = batch_rows(1, 8 * len(columns))
        for batch in fragment.to_batches(schema, roots, batch_size=size, batch_readahead=1):
            yield from self._batches_of(pa.Table.from_batches([batch]), columns)
