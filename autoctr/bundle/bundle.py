"""A Bundle: config, encoder, weights and metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.bundle.drift import FEWEST_ROWS, column_shifts
from autoctr.bundle.importance import Importance, RowSample, permutation_importance
from autoctr.bundle.manifest import read_manifest, stored_checksum, write_manifest
from autoctr.bundle.notebook import html_table, metrics_table
from autoctr.bundle.profile import Profiler, StreamSample
from autoctr.bundle.provenance import (
    PROVENANCE,
    Provenance,
    load_provenance,
    provenance_facts,
    save_provenance,
)
from autoctr.bundle.unseen import unseen_warnings
from autoctr.config.config import Config, ensemble_of, load_config
from autoctr.config.data import SOURCE_RATE_KEY, DataConfig
from autoctr.config.document import Section, validate
from autoctr.config.train import Device
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_reading import with_event_log, with_events
from autoctr.data.encoding.request import EncodedRequest
from autoctr.data.encoding.stream import EncodedChunk, EncodedStream
from autoctr.data.joins.reading import side_sources
from autoctr.data.schema import Rows
from autoctr.data.training import at_true_rate
from autoctr.data.write import chosen_labels, write_scores
from autoctr.errors import AutoCTRError, warn
from autoctr.files import surviving
from autoctr.inputs import SideTables, newer_joins, paths_in
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.registry import load_model, save_model
from autoctr.metrics.scores import Metrics, has_both_classes, measure_rows, weights_of
from autoctr.outputs import (
    BUNDLE,
    check_not_in_stored_model,
    check_output,
    check_replaceable,
    replacing_folder,
)

_CONFIG = "config.yaml"
ReadingKeys = Mapping[str, object] | None


@dataclass(frozen=True)
class Scored:
    """The result of `predict_to_file` or `evaluate`."""

    rows: int
    unseen: dict[str, float]  # each column's share of values that have no id of their own
    warnings: list[str]
    metrics: Metrics | None = None
    unmatched: dict[str, float] = field(default_factory=dict)  # per side table, the share of rows
    importance: Importance | None = None

    def _repr_html_(self) -> str:
        losses = [(name, *one) for name, one in self.importance.losses.items()] if self.importance else []
        unseen = ((name, f"{share:.1%}") for name, share in self.unseen.items() if share)
        return (
            html_table("Scored", (), [("Rows", self.rows), *(("Warning", one) for one in self.warnings)])
            + metrics_table("Metrics", {"value": self.metrics or {}})
            + html_table("Unseen or rare in training", ("column", "share"), unseen)
            + html_table(
                "Loss when shuffled, with its 95% interval", ("column", "loss", "low", "high"), losses
            )
        )


class Bundle:
    """A trained model. `data` is always a path, glob or folder, or a pandas, Polars or Arrow table, and
    `reading` holds `data:` keys that say how a file is written, such as `{"encoding": "latin-1"}`.
    `joins` maps keys to newer side tables, which that call uses instead of the bundle's. `events` are
    labelled rows since training, which that call gives to a model with `model.recency`."""

    def __init__(
        self, config: Config, encoder: Encoder, model: Model, metrics: Mapping[str, Metrics]
    ) -> None:
        self.config, self.metrics = config, dict(metrics)
        self._encoder, self._model = encoder, model
        self._scoring = encoder if config.uses_recency else with_event_log(encoder, None)
        self._folder: Path | None = None
        self._profiler = Profiler(encoder)
        self.provenance: Provenance | None = None  # a bundle of the first release has none

    @property
    def parameter_count(self) -> int:
        return self._model.parameter_count

    @property
    def labels(self) -> list[str]:
        return list(self._encoder.plan.label_columns)

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"Model": self.config.model.kind, "Parameters": self.parameter_count}
        facts |= provenance_facts(self.provenance) if self.provenance else {}
        return html_table("Bundle", (), facts.items()) + metrics_table("Metrics", self.metrics)

    def predict(
        self,
        data: object,
        *,
        reading: ReadingKeys = None,
        joins: SideTables = None,
        events: object = None,
        all_labels: bool = False,
    ) -> NDArray[np.float64]:
        """One click probability per row, in order. A line that `skip_bad_rows` skipped has NaN.

        It is the first label's. With `all_labels`, each row has one for each of `labels`.
        """
        newer = side_sources(*newer_joins(joins))
        encoder = with_events(self._scoring, events, reading, newer)
        chunks = encoder.read(data, overrides=reading, newer_tables=newer)
        seen = StreamSample()
        parts = map(self._probabilities, seen.watching(chunks))
        scores = chosen_labels(parts, len(self.labels), all_labels=all_labels)
        self._finish_pass(chunks, seen)
        return scores

    def predict_to_file(
        self,
        data: object,
        output: str | Path,
        *,
        keep: Sequence[str] = (),
        reading: ReadingKeys = None,
        joins: SideTables = None,
        events: object = None,
    ) -> Scored:
        """Stream the `keep` columns and the probabilities to a CSV, TSV or Parquet file."""
        output = Path(output).expanduser()
        newer = side_sources(*newer_joins(joins))
        logs = [
            path for rows in (data, events, *(side.join.path for side in newer)) for path in paths_in(rows)
        ]
        check_output(output, logs=logs, sources=[self._folder])
        encoder = with_events(self._scoring, events, reading, newer)
        chunks = encoder.read(data, keep=keep, overrides=reading, newer_tables=newer)
        seen = StreamSample()
        scores = ((one.kept, self._probabilities(one).astype(np.float32)) for one in seen.watching(chunks))
        write_scores(output, scores, [label.name for label in self._encoder.schema.labels])
        return self._finish_pass(chunks, seen)

    def evaluate(
        self,
        data: object,
        *,
        reading: ReadingKeys = None,
        joins: SideTables = None,
        events: object = None,
        importance: bool = False,
    ) -> Scored:
        """Metrics on labelled rows and, if asked for, the permutation importance of each column.

        `reading` may also give the rows' `source_negative_rate`.
        """
        return evaluated_rows(self, data, reading, joins, events, importance)[0]

    def _source_negative_rate(self, given: object) -> float:
        if given is not None:
            return validate(DataConfig, Section({SOURCE_RATE_KEY: given}), "data").source_negative_rate
        if (rate := self.config.data.source_negative_rate) < 1:
            warn(
                f"Like the training log, these rows are taken to hold a share of {rate:g} of the non-clicks. "
                f"If they hold all, add --set data.{SOURCE_RATE_KEY}=1."
            )
        return rate

    def _probabilities(self, chunk: EncodedChunk) -> NDArray[np.float64]:
        return chunk.blanked(expit(self._model.logits(chunk.rows)))

    def _finish_pass(
        self, chunks: EncodedStream | EncodedRequest, seen: StreamSample, metrics: Metrics | None = None
    ) -> Scored:
        """Warn of unreadable and unseen values, and of drift. Call it after all of `chunks` has been read."""
        found = [*chunks.warnings, *unseen_warnings(chunks.unseen, chunks.rows, self._encoder.plan)]
        if self.provenance and seen.count >= FEWEST_ROWS:
            shifts = column_shifts(self.provenance.columns, self._profiler, seen.rows, seen.count)
            found += [f"{shift}. The scores may be wrong, so check where it comes from." for shift in shifts]
        warn(*found)
        return Scored(chunks.rows, chunks.unseen, found, metrics, chunks.unmatched)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        if self._folder in folder.resolve().parents:
            check_output(folder, sources=[self._folder])
        check_not_in_stored_model(folder)
        check_replaceable(folder, BUNDLE)
        write_bundle(self, folder)


# Bundle's methods are public API, so the rest of the package gets at its parts through these functions.


def model_of(bundle: Bundle) -> Model:
    return bundle._model


def encoder_of(bundle: Bundle) -> Encoder:
    return bundle._encoder


def scoring_encoder(bundle: Bundle) -> Encoder:
    """The encoder, without its recent events if the model does not use them."""
    return bundle._scoring


def evaluated_rows(
    bundle: Bundle,
    data: object,
    reading: ReadingKeys,
    joins: SideTables,
    events: object,
    importance: bool,
    groups: NDArray[np.int64] | None = None,
) -> tuple[Scored, NDArray[np.float64], Rows]:
    """What `evaluate` gives, with the logits and the featureless rows. `groups` are for the importance."""
    reading = dict(reading or {})
    rate = bundle._source_negative_rate(reading.pop(SOURCE_RATE_KEY, None))
    newer = side_sources(*newer_joins(joins))
    encoder = with_events(bundle._scoring, events, reading, newer)
    chunks = encoder.read(data, labelled=True, overrides=reading, newer_tables=newer)
    sample, seen = RowSample(bundle.config.train.stop_on, groups=groups), StreamSample()
    encoded = seen.watching(chunks)
    parts = [
        (bundle._model.logits(chunk.rows), chunk.rows.without_features())
        for chunk in (sample.watching(encoded) if importance else encoded)
    ]
    if not parts:
        raise AutoCTRError("There are no labelled rows to evaluate.")
    logits, rows = np.concatenate([own for own, _ in parts]), Rows.joined([own for _, own in parts])
    if not has_both_classes(rows):
        counted = rows.clicks[weights_of(rows) > 0]
        clicks = int(counted.sum())
        raise AutoCTRError(
            f"AUC needs both classes, and {clicks:,} of these {len(counted):,} rows are clicks. Add rows."
        )
    metrics = measure_rows(logits, at_true_rate(rows, rate))
    for name in (label.name for label in rows.label_fields or ()):
        if f"auc_{name}" not in metrics:
            warn(f"These rows lack a class of the label '{name}', so it has no AUC and no part in one.")
    scored = bundle._finish_pass(chunks, seen, metrics)
    if importance:
        shuffled = at_true_rate(sample.rows, rate)
        found = permutation_importance(
            bundle._model, shuffled, bundle._encoder.plan, sample.metric, sample.source_rows
        )
        scored = replace(scored, importance=found)
    return scored, logits, at_true_rate(rows, rate)


def folder_of(bundle: Bundle) -> Path | None:
    """The folder that the bundle was loaded from, if it was."""
    return bundle._folder


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """Save without the checks of `Bundle.save`, for a run that made them before it trained."""
    with replacing_folder(folder, BUNDLE) as partial:
        (partial / _CONFIG).write_text(bundle.config.to_yaml(), encoding="utf-8")
        bundle._encoder.save(partial)
        save_model(bundle._model, partial)
        if bundle.provenance:
            save_provenance(bundle.provenance, partial)
        write_manifest(partial, bundle.metrics)


def blend(members: Sequence[Bundle], weights: Sequence[float]) -> Bundle:
    """One bundle, with no metrics yet, of models that were trained on the same dataset."""
    config = ensemble_of([member.config for member in members], weights)
    return Bundle(config, members[0]._encoder, EnsembleModel([one._model for one in members], weights), {})


def load_bundle(folder: Path, device: Device | None = None) -> Bundle:
    """Loads again if the bundle is replaced meanwhile, so that no two bundles' files are mixed."""
    while True:
        place = surviving(folder)
        checksum = stored_checksum(place)
        try:
            bundle = _load(place, device)
        except Exception:
            if (surviving(folder), stored_checksum(place)) == (place, checksum):
                raise
        else:
            if stored_checksum(place) == checksum:
                bundle._folder = folder.resolve()
                return bundle


def _load(folder: Path, device: Device | None) -> Bundle:
    manifest = read_manifest(folder)
    config, encoder = load_config(folder / _CONFIG), Encoder.load(folder)
    model = load_model(folder, config, encoder.schema, encoder.negative_rate, device)
    bundle = Bundle(config, encoder, model, manifest.metrics)  # type: ignore[arg-type]
    if PROVENANCE in manifest.checksums:
        bundle.provenance = load_provenance(folder)
    return bundle
