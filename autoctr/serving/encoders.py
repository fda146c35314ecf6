"""The encoder as JSON, in the form that docs/serving.md specifies."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoctr.data.encoding.decimals import stored_mark
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import EventLog, Events, RecencyPlan
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import BuiltHistory, EncodingPlan, FieldInput
from autoctr.data.encoding.vocabulary import HashLookup, TableLookup
from autoctr.data.parsing.cells import Cells, texts
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.schema import CategoricalField, NumericField, Schema, SequenceField, VectorField
from autoctr.serving.damage import reading_export
from autoctr.serving.joins import read_side_tables, write_side_tables


def write_encoders(encoder: Encoder, folder: Path) -> dict[str, Any]:
    """Writes the vocabularies and events, and returns the encoder's part of `serving.json`."""
    plan, schema = encoder.plan, encoder.schema
    marks = {field.name: stored_mark(plan, field) for field in schema.numeric}
    return {
        "columns": plan.columns,
        "partitions": plan.partitions,
        "literal_quotes": plan.literal_quotes,
        "joins": write_side_tables(encoder, folder),
        "label": plan.label.column,
        "first_release_keys": plan.first_release_keys,
        "number_keys": plan.number_keys,
        "ids": [
            {"vocabulary": field.vocabulary, "parts": [one.model_dump() for one in plan.inputs[field.name]]}
            for field in schema.categorical
        ],
        "values": [{"column": name, "decimal": mark} for name, mark in marks.items()],
        "vectors": [{"column": field.name, "size": field.size} for field in schema.vectors],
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


def with_recency(encoder: Encoder, folder: Path, spec: Mapping[str, Any]) -> Encoder:
    """What `read_encoder` gave, with the export's recent events and the rule that reads new ones' labels."""
    if not (stored := spec.get("recency")):
        return encoder
    recency = RecencyPlan(**stored["plan"])
    changes = {
        "recency": recency,
        "label": LabelRule(**stored["label"]),
        "impressions": stored["impressions"],
    }
    with reading_export(folder / stored["file"]) as path:
        log = EventLog.of(recency, Events.load(path))
    return replace(encoder, plan=encoder.plan.model_copy(update=changes), event_log=log)


def read_encoder(folder: Path, spec: Mapping[str, Any]) -> Encoder:
    """Rebuild the `Encoder` that `predict` uses from `spec`, the content of `serving.json`.

    What only training needs, such as quantiles and counts, is left empty.
    """
    inputs = {one["vocabulary"]: tuple(FieldInput(**part) for part in one["parts"]) for one in spec["ids"]}
    lists = {one.get("column") or one.get("name") or one["events"]: one for one in spec["sequences"]}
    histories = {name: one for name, one in lists.items() if "events" in one}
    schema = Schema(
        categorical=tuple(
            CategoricalField(name=name, vocabulary=name, is_cross=len(parts) > 1)
            for name, parts in inputs.items()
        ),
        numeric=tuple(NumericField(name=one["column"], quantiles=()) for one in spec["values"]),
        sequences=tuple(
            SequenceField(
                name=name,
                kind="multi" if one.get("keep") == "first" else "history",
                vocabulary=one.get("vocabulary", ""),
                length=one["length"],
                weight_unit=1 if one.get("weighted") else None,
            )
            for name, one in lists.items()
        ),
        vectors=tuple(
            VectorField(name=one["column"], means=(0,) * one["size"], spreads=(1,) * one["size"])
            for one in spec.get("vectors", ())
        ),
    )
    named = [
        *(part.column for parts in inputs.values() for part in parts),
        *(one["column"] for one in (*spec["values"], *spec["sequences"]) if "column" in one),
        *(one[key] for one in histories.values() for key in ("user", "time")),
    ]
    tables = read_side_tables(folder, spec.get("joins", ()))
    plan = EncodingPlan(
        joins=tuple(table.plan for table in tables),
        columns=spec.get("columns") or tuple(dict.fromkeys(named)),
        partitions=spec.get("partitions", ()),
        literal_quotes=spec.get("literal_quotes", False),
        decimal=None,
        decimals={one["column"]: one.get("decimal", spec["decimal"]) for one in spec["values"]},
        first_release_keys=spec.get("first_release_keys", spec["version"] == 1),
        number_keys=spec.get("number_keys", ()),
        label=LabelRule(column=spec.get("label", "")),
        position=spec.get("position"),
        weight=None,
        group=None,
        negative_rate=1,
        fields=schema,
        inputs=inputs,
        times={name: known for name, known in spec["times"].items() if name in named or "recency" in spec},
        separators={name: one["separator"] for name, one in lists.items() if "column" in one},
        histories={name: BuiltHistory(user=one["user"], time=one["time"]) for name, one in histories.items()},
        hashed={name: one["buckets"] for name, one in spec["vocabularies"].items() if "buckets" in one},
    )
    vocabularies: dict[str, TableLookup | HashLookup] = {
        name: _read_vocabulary(folder / one["file"]) if "file" in one else HashLookup(one["buckets"])
        for name, one in spec["vocabularies"].items()
    }
    return Encoder(
        plan,
        vocabularies,
        {name: _read_events(folder / one["events"]) for name, one in histories.items()},
        side_tables=tables,
    )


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
