"""The encoder in an export.

`Scorer` reads the plan itself, so a new field of the plan needs no code here. The entries of `serving.json`
are a view of it for those who write their own scorer, in the form that docs/serving.md specifies.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from autoctr.bundle.profile import ColumnProfile
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import EventLog, Events
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.vocabulary import HashLookup, IdLookup, TableLookup
from autoctr.data.parsing.cells import Cells, texts
from autoctr.data.parsing.numbers import BY_FILE
from autoctr.data.schema import SequenceField
from autoctr.migrations.exports import plan_of_old_export
from autoctr.serving.damage import reading_export
from autoctr.serving.joins import read_side_table, write_side_tables

_PLAN, _PROFILE = "plan.json", "profile.json"
_COLUMNS = TypeAdapter(dict[str, ColumnProfile])


def write_encoders(encoder: Encoder, folder: Path) -> dict[str, Any]:
    """Writes the plan, vocabularies and events, and returns the encoder's part of `serving.json`."""
    plan, schema = encoder.plan, encoder.schema
    marks = {field.name: plan.decimal_of(field.name) for field in schema.numeric}
    marks = {name: None if mark == BY_FILE else mark for name, mark in marks.items()}  # a request is no file
    plan = plan.model_copy(update={"decimal": None, "decimals": marks})
    if encoder.event_log is None:
        plan = plan.without_recency()
    (folder / _PLAN).write_text(plan.model_dump_json(), encoding="utf-8")
    return {
        "plan": _PLAN,
        "columns": plan.columns,
        "partitions": plan.partitions,
        "literal_quotes": plan.literal_quotes,
        "joins": write_side_tables(encoder, folder),
        "label": plan.label.column,
        "raw_keys": plan.raw_keys,
        "number_keys": plan.number_keys,
        "rewrites": plan.rewrites,
        "ids": [
            {"vocabulary": field.vocabulary, "parts": [one.model_dump() for one in plan.inputs[field.name]]}
            for field in schema.categorical
        ],
        "values": [{"column": name, "decimal": mark} for name, mark in marks.items()],
        "vectors": [{"column": one.name, "size": one.size, "padded": one.padded} for one in schema.vectors],
        "sequences": [
            _sequence(encoder, field, folder / f"events-{number}.json")
            for number, field in enumerate(schema.sequences)
        ],
        "vocabularies": {
            name: _vocabulary(vocabulary, folder / f"vocabulary-{number}.json")
            for number, (name, vocabulary) in enumerate(encoder.vocabularies.items())
        },
        "times": {column: known.model_dump() for column, known in plan.times.items()},
        "decimal": "," if "," in marks.values() else ".",
    } | _recency(encoder, folder / "recent-events.parquet")


def _recency(encoder: Encoder, path: Path) -> dict[str, Any]:
    if encoder.event_log is None:
        return {}
    encoder.event_log.own_events.save(path)
    labels = {"label": encoder.plan.label.model_dump(), "impressions": encoder.plan.impressions}
    return {"recency": {"file": path.name, "plan": encoder.event_log.plan.model_dump(), **labels}}


def _vocabulary(vocabulary: TableLookup | HashLookup, path: Path) -> dict[str, Any]:
    if isinstance(vocabulary, HashLookup):
        return {"buckets": vocabulary.buckets}
    path.write_text(json.dumps(vocabulary.values.to_pylist(), ensure_ascii=False), encoding="utf-8")
    return {"file": path.name}


def _sequence(encoder: Encoder, field: SequenceField, events_path: Path) -> dict[str, Any]:
    if history := encoder.plan.histories.get(field.name):
        _write_events(encoder.events[field.name], events_path)
        return {
            "name": field.name,
            "length": field.length,
            "events": events_path.name,
            "user": history.user,
            "time": history.time,
        }
    return {
        "length": field.length,
        "column": field.name,
        "separator": encoder.plan.separators[field.name],
        "vocabulary": field.vocabulary,
        "keep": "last" if field.kind == "history" else "first",
        "weighted": field.weight_unit is not None,
    }


def _write_events(events: UserEvents, path: Path) -> None:
    events.save(path)  # by user, then by time
    table = pq.ParquetFile(path).read().combine_chunks()
    users = pc.run_end_encode(table["user"].combine_chunks())
    times, items = (np.split(table[name].to_numpy(), users.run_ends.to_numpy()) for name in ("time", "item"))
    by_user = {user: {"times": times[n], "ids": items[n]} for n, user in enumerate(users.values.to_pylist())}
    with path.open("w", encoding="utf-8") as file:
        json.dump(by_user, file, ensure_ascii=False, default=np.ndarray.tolist)


def read_encoder(folder: Path, spec: Mapping[str, Any]) -> Encoder:
    """The `Encoder` that `predict` uses. `spec`, the content of `serving.json`, names its files."""
    if "plan" in spec:
        with reading_export(folder / spec["plan"]) as path:
            plan = EncodingPlan.model_validate_json(path.read_bytes())
    else:
        plan = plan_of_old_export(spec)
    vocabularies: dict[str, IdLookup] = {
        name: _read_vocabulary(folder / one["file"]) if "file" in one else HashLookup(plan.hashed[name])
        for name, one in spec["vocabularies"].items()
    }
    events = {
        field.name: _read_events(folder / one["events"])
        for field, one in zip(plan.fields.sequences, spec["sequences"], strict=True)
        if field.name in plan.histories
    }
    tables = [
        read_side_table(folder / one["file"], join)
        for join, one in zip(plan.joins, spec.get("joins", ()), strict=True)
    ]
    log = None
    if plan.recency:
        with reading_export(folder / spec["recency"]["file"]) as path:
            log = EventLog.of(plan.recency, Events.load(path))
    return Encoder(plan, vocabularies, events, log, side_tables=tables)


def write_profile(columns: dict[str, ColumnProfile], folder: Path) -> dict[str, Any]:
    (folder / _PROFILE).write_bytes(_COLUMNS.dump_json(columns))
    return {"profile": _PROFILE}


def read_profile(folder: Path, spec: Mapping[str, Any]) -> dict[str, ColumnProfile] | None:
    """What the training rows' columns were like, if the bundle knew."""
    if "profile" not in spec:
        return None
    with reading_export(folder / spec["profile"]) as path:
        return _COLUMNS.validate_json(path.read_bytes())


def _read_vocabulary(path: Path) -> TableLookup:
    with reading_export(path):
        keys = json.loads(path.read_bytes())
        if not isinstance(keys, list):
            raise ValueError("it is not an array")
        return TableLookup(texts(keys))


def _read_events(path: Path) -> UserEvents:
    with reading_export(path):
        by_user = json.loads(path.read_bytes())
        owners = np.repeat(np.arange(len(by_user)), [len(own["ids"]) for own in by_user.values()])
        times, ids = ([one for own in by_user.values() for one in own[key]] for key in ("times", "ids"))
        return UserEvents(
            Cells(texts(list(by_user)), owners), np.array(times, np.float64), np.array(ids, np.int32)
        )
