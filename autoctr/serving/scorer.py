"""Scoring raw rows with an export, without torch."""

import json
import threading
from collections.abc import Iterable, Mapping, Sized
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.bundle.profile import StreamSample
from autoctr.data.encoding.event_reading import with_event_log, with_events
from autoctr.data.encoding.request import EncodedRequest, has_positions
from autoctr.data.encoding.stream import EncodedStream
from autoctr.data.joins.plans import with_newer
from autoctr.data.joins.reading import side_sources
from autoctr.data.write import chosen_labels
from autoctr.errors import AutoCTRError, check_version, warn
from autoctr.inputs import SideTables, newer_joins, readable_twice
from autoctr.outputs import EXPORT
from autoctr.serving.damage import reading_export
from autoctr.serving.encoders import read_encoder, read_profile
from autoctr.serving.request import encode_candidates, encode_rows
from autoctr.serving.runtime import ExportedModel
from autoctr.serving.watch import Watch

FORMAT_VERSION = 3


class Scorer:
    """Opens the folder that `autoctr onnx` wrote. Any number of threads may share one scorer.

    `joins` maps keys to newer side tables. `threads` is how many the model uses within one call.
    """

    def __init__(self, folder: str | Path, *, joins: SideTables = None, threads: int = 1) -> None:
        if type(threads) is not int or threads < 1:
            raise AutoCTRError(f"threads must be a whole number from 1 up, got {threads!r}.")
        folder = Path(folder).expanduser()
        file = folder / EXPORT.manifest
        if not file.is_file():
            raise AutoCTRError(
                f"{folder} is not an export: it has no {file.name}. `autoctr onnx` writes one."
            )
        with reading_export(file):
            spec = json.loads(file.read_bytes())
            check_version(folder, spec["version"], FORMAT_VERSION)
            encoder = read_encoder(folder, spec)
            trained = read_profile(folder, spec)
            self._labels = list(spec.get("labels") or [encoder.plan.label.column])
            self._model = ExportedModel(
                folder, spec["members"], threads, len(self._labels), spec.get("position_changes", ())
            )
        if newer := side_sources(*newer_joins(joins)):
            encoder = encoder.with_side_tables(with_newer(encoder.side_tables, newer, None))
            warn(*(warning for side in newer for warning in side.warnings))
        self._encoder, self._adding = encoder, threading.Lock()
        self._watch = Watch(encoder, trained)
        with reading_export(file):
            encoder.build_indexes()
            # An empty row shows that the files fit together, and loads what the first request would wait for.
            offset = {field.name: 0 for field in encoder.schema.numeric if field.offset}
            for request in encode_rows(encoder, [dict.fromkeys(self.fields) | offset]):
                self._model.logits(request.encoded)

    @property
    def fields(self) -> list[str]:
        """The names that a request must give."""
        return list(self._encoder.cache.picker.wanted)

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    def add_events(self, events: object, *, reading: Mapping[str, object] | None = None) -> None:
        """Keep these labelled rows for `model.recency`. Any order will do, and an id counts once."""
        with self._adding:
            encoder = with_events(self._encoder, events, reading)
            self._encoder = with_event_log(encoder, encoder.event_log and encoder.event_log.bounded())

    def update_tables(self, joins: SideTables) -> None:
        """Add whole rows to side tables, in the place of any with their keys. A call sees all or none."""
        entries, in_memory = newer_joins(joins)
        filled = [(key, rows) for key, rows in in_memory if not isinstance(rows, Sized) or len(rows)]
        newer = side_sources(entries, filled, may_be_stored=True)
        with self._adding:
            tables = with_newer(self._encoder.side_tables, newer, None, adding=True)
            self._encoder = self._encoder.with_changed_rows(tables)
        warn(*(warning for side in newer for warning in side.warnings))

    def score(
        self, rows: object, *, reading: Mapping[str, object] | None = None, all_labels: bool = False
    ) -> NDArray[np.float64]:
        """One click probability for each row of a list of dicts, a table or a file.

        A file is read as `predict` reads it, and so is anything that comes with `reading` keys.
        The probability is the first label's. With `all_labels`, each row has one for each of `labels`.
        """
        rows = readable_twice(rows)
        first = rows[0] if isinstance(rows, list | tuple) and rows else rows
        if reading or isinstance(first, str | PathLike) or has_positions(self._encoder, rows):
            return self._probabilities([self._encoder.read(rows, overrides=reading)], all_labels)
        return self._probabilities(encode_rows(self._encoder, rows), all_labels)

    def rank(
        self, context: Mapping[str, object], candidates: object, *, all_labels: bool = False
    ) -> NDArray[np.float64]:
        """Each candidate's click probability, in the order given.

        `context` holds the fields that all candidates share. They are a list of dicts, a table, or a list of
        the values of the one field that is left. `all_labels` is as in `score`. With `data.position`, all
        candidates are scored at the same, assumed position.
        """
        return self._probabilities(
            encode_candidates(self._encoder, context, readable_twice(candidates)), all_labels
        )

    def _probabilities(
        self, parts: Iterable[EncodedRequest | EncodedStream], all_labels: bool
    ) -> NDArray[np.float64]:
        logits, warnings = [], []
        for chunks in parts:
            if isinstance(chunks, EncodedRequest):
                logits.append(self._model.logits(chunks.encoded))
                warnings += chunks.warnings + self._watch.request_warnings(chunks)
            else:
                seen = StreamSample()
                logits += [chunk.blanked(self._model.logits(chunk.rows)) for chunk in seen.watching(chunks)]
                warnings += chunks.warnings + self._watch.warnings(chunks.unseen, seen)
        if warnings:
            warn(*dict.fromkeys(warnings))
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-chosen_labels(logits, len(self._labels), all_labels=all_labels)))
