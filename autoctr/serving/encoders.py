"""The encoder as JSON, in the form that docs/serving.md specifies."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoctr.data.encoder import Encoder
from autoctr.data.history import Events
from autoctr.data.schema import SequenceField
from autoctr.data.vocabulary import Hashed, Table


def write_encoders(encoder: Encoder, folder: Path) -> dict[str, Any]:
    """Writes the vocabularies and events, and returns the encoder's part of `serving.json`."""
    plan, schema = encoder.plan, encoder.schema
    return {
        "ids": [
            {"vocabulary": field.vocabulary, "parts": [one.model_dump() for one in plan.inputs[field.name]]}
            for field in schema.categorical
        ],
        "values": [{"column": field.name} for field in schema.numeric],
        "sequences": [
            _sequence(encoder, field, folder / f"events-{number}.json")
            for number, field in enumerate(schema.sequences)
        ],
        "vocabularies": {
            name: _vocabulary(vocabulary, folder / f"vocabulary-{number}.json")
            for number, (name, vocabulary) in enumerate(encoder.vocabularies.items())
        },
        "times": {column: known.model_dump() for column, known in plan.times.items()},
        "decimal": plan.decimal or ".",
    }


def _vocabulary(vocabulary: Table | Hashed, path: Path) -> dict[str, Any]:
    if isinstance(vocabulary, Hashed):
        return {"buckets": vocabulary.buckets}
    path.write_text(json.dumps(vocabulary.values.to_pylist(), ensure_ascii=False), encoding="utf-8")
    return {"file": path.name}


def _sequence(encoder: Encoder, field: SequenceField, events_path: Path) -> dict[str, Any]:
    if history := encoder.plan.histories.get(field.name):
        _write_events(encoder.events[field.name], events_path)
        return {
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
    }


def _write_events(events: Events, path: Path) -> None:
    events.save(path)  # by user, then by time
    table = pq.ParquetFile(path).read().combine_chunks()
    users = pc.run_end_encode(table["user"].combine_chunks())
    times, items = (np.split(table[name].to_numpy(), users.run_ends.to_numpy()) for name in ("time", "item"))
    by_user = {user: {"times": times[n], "ids": items[n]} for n, user in enumerate(users.values.to_pylist())}
    with path.open("w", encoding="utf-8") as file:
        json.dump(by_user, file, ensure_ascii=False, default=np.ndarray.tolist)
