"""Scoring raw rows with an export, without torch."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.event_reading import with_events
from autoctr.data.joins.plans import with_newer
from autoctr.data.joins.reading import side_sources
from autoctr.errors import AutoCTRError, check_version, warn
from autoctr.inputs import SideTables, newer_joins
from autoctr.outputs import EXPORT
from autoctr.serving.encoders import read_encoder, with_recency
from autoctr.serving.runtime import ExportedModel

FORMAT_VERSION = 2


class Scorer:
    """Opens the folder that `autoctr onnx` wrote. `joins` maps keys to newer side tables."""

    def __init__(self, folder: str | Path, *, joins: SideTables = None) -> None:
        folder = Path(folder)
        file = folder / EXPORT.manifest
        if not file.is_file():
            raise AutoCTRError(
                f"{folder} is not an export: it has no {file.name}. `autoctr onnx` writes one."
            )
        spec = json.loads(file.read_bytes())
        check_version(folder, spec["version"], FORMAT_VERSION)
        self._encoder, self._model = read_encoder(folder, spec), ExportedModel(folder, spec["members"])
        if newer := side_sources(*newer_joins(joins)):
            self._encoder = self._encoder.with_side_tables(with_newer(self._encoder.side_tables, newer, None))
            warn(*(warning for side in newer for warning in side.warnings))
        self._encoder, self._adding = with_recency(self._encoder, folder, spec), threading.Lock()

    def add_events(self, events: object, *, reading: Mapping[str, object] | None = None) -> None:
        """Keep these labelled rows for `model.recency`. Give each event once, in any order."""
        with self._adding:
            self._encoder = with_events(self._encoder, events, reading)

    def score(self, rows: object, *, reading: Mapping[str, object] | None = None) -> NDArray[np.float64]:
        """One click probability for each row of a list of dicts, a table or a file."""
        chunks = self._encoder.read(rows, overrides=reading)
        logits = np.concatenate([chunk.blanked(self._model.logits(chunk.rows)) for chunk in chunks])
        warn(*chunks.warnings)
        return np.exp(-np.logaddexp(0, -logits))
