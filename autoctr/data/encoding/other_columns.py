"""Reading columns that a model does not use, for the same rows that its labelled pass gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.learnt import LearntRows
from autoctr.data.encoding.stream import EncodedStream
from autoctr.data.joins.reading import SideSource
from autoctr.data.parsing.cells import Mask, locating_errors
from autoctr.data.parsing.labels import read_groups
from autoctr.data.readers import names
from autoctr.data.readers.batch import CellBatch

# From a batch, a column's name and the rows in use, to a value for every row. It may raise a CellError.
ColumnReader = Callable[[CellBatch, str, Mask], object]
GROUP, BY = "--group", "--by"


class OtherColumns(EncodedStream):
    """A log of counts gives two rows for some of its own."""

    def __init__(
        self, encoder: Encoder, source: object, reading: Mapping[str, object], tables: Sequence[SideSource]
    ) -> None:
        plan = encoder.plan.without_features().model_copy(update={"recency": None})
        bare = replace(encoder, plan=plan, event_log=None, learnt=LearntRows())
        super().__init__(bare, source, True, (), reading, tables)
        self.reading = self._source.reading
        self._readers: dict[str, tuple[str, ColumnReader]] = {}

    def has(self, column: str) -> bool:
        return names.find(column, self._source.columns) is not None

    def add(self, option: str, column: str, reader: ColumnReader) -> str:
        """Ask for the column that `option` names, and return the source's own name for it."""
        name = names.require(column, self._source.columns, option, self._source.name)
        self._readers[option] = name, reader
        self._columns = list(dict.fromkeys([*self._columns, name]))
        return name

    def add_group_and_segments(self, group: str | None, by: str | None) -> None:
        if group is not None:
            self.add(GROUP, group, lambda batch, name, _: read_groups(batch.columns[name]))
        if by is not None:
            self.add(BY, by, lambda batch, name, _: batch.columns[name].keys.to_arrow())

    def read(self) -> pa.Table:
        """A column for each option."""
        return pa.concat_tables(chunk.kept for chunk in self) if self._readers else pa.table({})

    def _kept_text(self, batch: CellBatch, used: Mask) -> pa.Table:
        columns: dict[str, object] = {}
        for option, (name, reader) in self._readers.items():
            with locating_errors(self._source.place, name, batch.first_row):
                columns[option] = reader(batch, name, used)
        return pa.table(columns).filter(used)
