"""A source's cells as plain text."""

from autoctr.config.reading import Reading
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.source import Source


def opened(path, known=(), label=None, scoring=False, **keys):
    source = Source(path, Reading(**keys))
    source.open(ReaderHints(known, label, scoring=scoring))
    return source


def cells(source):
    columns = {name: [] for name in source.columns}
    for batch in source.batches(source.columns):
        for name, column in batch.columns.items():
            columns[name] += column.to_arrow().to_pylist()
    return columns
