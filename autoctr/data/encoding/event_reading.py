"""Reading the events that are supplied when scoring. They need only a time, a label and the followed ids."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import NO_ID, EventLog, Events, row_counts
from autoctr.data.encoding.learnt import LearntRows
from autoctr.data.encoding.stream import EncodedStream
from autoctr.data.joins.reading import SideSource
from autoctr.data.parsing.cells import Cells, Mask, is_empty
from autoctr.data.parsing.identity import Hashes, key_hashes, row_hashes
from autoctr.data.parsing.times import read_times, with_date_format
from autoctr.data.readers import names
from autoctr.data.readers.batch import CellBatch
from autoctr.errors import warn

_USUAL_ID = "event_id"


def with_events(
    encoder: Encoder,
    source: object,
    reading: Mapping[str, object] | None,
    newer_tables: Sequence[SideSource] = (),
) -> Encoder:
    """An encoder that also knows the events in `source`. None or an empty list adds none."""
    if source is None or (isinstance(source, list | tuple) and not source):
        return encoder
    if encoder.event_log is None:
        warn("This model has no model.recency, so the events have no effect on its scores.")
        return encoder
    stream, parts = _EventStream(encoder, source, reading or {}, newer_tables), []
    for chunk in stream:
        times, ids, *keys = (column.combine_chunks() for column in chunk.kept)
        counts = row_counts(chunk.rows.clicks, chunk.rows.weights)
        named = ids.to_numpy()
        if encoder.plan.impressions:  # a line of counts has become a row of clicks and one of non-clicks
            named = named + (named != NO_ID) * chunk.rows.clicks
        parts.append(Events(list(map(Cells.of, keys)), times.to_numpy(), counts, named))
    warn(*(f"In the events: {warning}" for warning in stream.warnings))
    events = Events.joined(parts)
    warn(*encoder.event_log.useless_warnings(events))
    return with_event_log(encoder, encoder.event_log.with_events(events))


def with_event_log(encoder: Encoder, log: EventLog | None) -> Encoder:
    if log is encoder.event_log:
        return encoder
    changed = copy(encoder)  # unlike `replace`, this keeps the indexes that it has built
    object.__setattr__(changed, "event_log", log)
    return changed


def event_ids(ids: Cells, keys: Sequence[Cells]) -> Hashes:
    """The followed `keys` are part of an id, so that a request's id serves for each of its rows."""
    hashes = row_hashes(((str(n), key_hashes(one)) for n, one in enumerate([ids, *keys])), len(ids))
    return np.where(is_empty(ids.values)[ids.codes], np.uint64(NO_ID), hashes)


class _EventStream(EncodedStream):
    """Labelled rows without features. What it keeps of each row is its time, its id and its keys."""

    def __init__(
        self,
        encoder: Encoder,
        source: object,
        reading: Mapping[str, object],
        newer_tables: Sequence[SideSource],
    ) -> None:
        plan = encoder.plan
        assert plan.recency is not None
        self._whole, self._recency = encoder, plan.recency
        times = {plan.recency.time: plan.times[plan.recency.time]}
        bare = plan.without_features().model_copy(update={"times": times})
        encoder = replace(encoder, plan=bare, event_log=None, learnt=LearntRows())
        super().__init__(encoder, source, True, (), reading, newer_tables)
        name, offered = plan.recency.id or _USUAL_ID, self._source.columns
        if plan.recency.needs_id:
            names.require(name, offered, "data.recency.id", self._source.name)
        self._id = names.find(name, offered) or names.find(_USUAL_ID, offered)
        self._columns += [self._id] if self._id and self._id not in self._columns else []

    def _kept_text(self, batch: CellBatch, used: Mask) -> pa.Table:
        name = self._recency.time
        cells = batch.columns[name]
        known = with_date_format(self._plan.times[name], self._source.reading.date_format)
        times = np.asarray(read_times(cells, known).values[cells.codes[used]], np.float64)
        keys = [self._whole.as_stored(one, batch.columns[one])[used] for one in self._recency.columns]
        ids = (
            event_ids(batch.columns[self._id][used], keys)
            if self._id
            else np.full(len(times), NO_ID, np.uint64)
        )
        columns = [times, ids, *(one.to_arrow() for one in keys)]
        return pa.table(columns, names=list(map(str, range(len(columns)))))
