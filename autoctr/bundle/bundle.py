"""A Bundle: config, encoder, weights and metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.bundle.evaluation import ScoredRows, SegmentScore
from autoctr.bundle.importance import Importance, RowSample, permutation_importance
from autoctr.bundle.manifest import read_manifest, stored_checksum, write_manifest
from autoctr.bundle.narrow import narrowest, with_dropped
from autoctr.bundle.notebook import html_table, metrics_table
from autoctr.bundle.profile import Profiler, StreamSample
from autoctr.bundle.provenance import (
    PROVENANCE,
    Provenance,
    load_provenance,
    provenance_facts,
    save_provenance,
)
from autoctr.bundle.surprises import surprises
from autoctr.config.config import Config, ensemble_of, load_config
from autoctr.config.data import LABEL_DELAY_KEY, SOURCE_RATE_KEY, DataConfig
from autoctr.config.document import Section, validate
from autoctr.config.recency import seconds_of
from autoctr.config.train import Device
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_reading import with_event_log, with_events
from autoctr.data.encoding.other_columns import BY, GROUP, OtherColumns
from autoctr.data.encoding.request import EncodedRequest
from autoctr.data.encoding.stream import EncodedChunk, EncodedStream
from autoctr.data.joins.reading import side_sources
from autoctr.data.parsing.cells import Cells, Mask
from autoctr.data.training import at_true_rate
from autoctr.data.write import chosen_labels, write_scores
from autoctr.errors import AutoCTRError, warn
from autoctr.files import surviving
from autoctr.inputs import SideTables, newer_joins, paths_in, readable_twice
from autoctr.learners.base import Model
from autoctr.learners.custom import check_learners_are_known
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.registry import load_model, save_model
from autoctr.metrics.scores import Metrics
from autoctr.migrations.bundles import was_made_from, with_known_period
from autoctr.outputs import (
    BUNDLE,
    check_not_in_stored_model,
    check_output,
    check_replaceable,
    replacing_folder,
)

_CONFIG = "config.yaml"
_LABEL_KEYS = (SOURCE_RATE_KEY, LABEL_DELAY_KEY)  # which `reading` may hold for labelled rows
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
    learnt_rows: int = 0  # left out, and not among `rows`
    segments: list[SegmentScore] = field(default_factory=list)  # the values of `by`, commonest first
    offset: Metrics | None = None  # those of the column of `data.offset`, and the model's gains over it

    def _repr_html_(self) -> str:
        losses = [(name, *one) for name, one in self.importance.losses.items()] if self.importance else []
        unseen = ((name, f"{share:.1%}") for name, share in self.unseen.items() if share)
        return (
            html_table("Scored", (), [("Rows", self.rows), *(("Warning", one) for one in self.warnings)])
            + metrics_table(
                "Metrics", {"value": self.metrics or {}} | ({"offset": self.offset} if self.offset else {})
            )
            + metrics_table("Segments", {one.value: one.metrics for one in self.segments if one.metrics})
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
        self._narrow_encoder, self._narrow_model = narrowest(self._scoring, model)
        if self._narrow_model is not model:
            narrow = self._narrow_encoder.plan
            self._encoder, self._scoring = (with_dropped(one, narrow) for one in (encoder, self._scoring))
        self._profiler = Profiler(self._narrow_encoder)
        self.provenance: Provenance | None = None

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
        encoder = with_events(self._narrow_encoder, events, reading, newer)
        chunks = encoder.read(data, overrides=reading, newer_tables=newer)
        seen = StreamSample()
        parts = map(self._probabilities, seen.watching(chunks))
        scores = chosen_labels(parts, len(self.labels), all_labels=all_labels)
        self._finish_pass(chunks, seen, self._profiler)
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
        encoder = with_events(self._narrow_encoder, events, reading, newer)
        chunks = encoder.read(data, keep=keep, overrides=reading, newer_tables=newer)
        seen = StreamSample()
        scores = ((one.kept, self._probabilities(one).astype(np.float32)) for one in seen.watching(chunks))
        write_scores(output, scores, [label.name for label in self._encoder.schema.labels])
        return self._finish_pass(chunks, seen, self._profiler)

    def evaluate(
        self,
        data: object,
        *,
        reading: ReadingKeys = None,
        joins: SideTables = None,
        events: object = None,
        importance: bool = False,
        group: str | None = None,
        by: str | None = None,
        include_learnt: bool = False,
    ) -> Scored:
        """Metrics on the labelled rows that are fresh to the model, or with `include_learnt` on all.

        `group` is a column to rank within, and `by` one whose values each get metrics of their own.
        `importance` adds what shuffling each column costs. `reading` may give a `source_negative_rate` and
        a `label_delay`.
        """
        if group or by:
            columns = other_columns(self, data := readable_twice(data), reading, joins)
            columns.add_group_and_segments(group, by)
            table = columns.read()
        groups = table[GROUP].to_numpy() if group else None
        found = EvaluatedLog(self, data, reading, joins, events, importance=importance, groups=groups)
        counted = ~found.rows.is_young if include_learnt else found.rows.is_fresh
        if not counted.any():
            known = found.rows[~found.rows.is_young]
            raise AutoCTRError(
                f"The model was trained or chosen on all {known.count:,} of these rows, so they "
                "cannot judge it. Give newer rows, or add --include-learnt (include_learnt=True in Python)."
            )
        scored = found.on(counted, "the model")
        if by:
            segments = found.rows[counted].segments(Cells.of(table[BY].combine_chunks())[counted])
            scored = replace(scored, segments=segments)
        return scored

    def _probabilities(self, chunk: EncodedChunk) -> NDArray[np.float64]:
        return chunk.blanked(expit(self._narrow_model.logits(chunk.rows)))

    def _finish_pass(
        self, chunks: EncodedStream | EncodedRequest, seen: StreamSample, profiler: Profiler
    ) -> Scored:
        """Warn of unreadable and unseen values, and of drift. Call it after all of `chunks` has been read."""
        trained = self.provenance.columns if self.provenance else None
        found = [*chunks.warnings, *surprises(profiler, trained, chunks.unseen, chunks.rows, seen)]
        warn(*found)
        return Scored(chunks.rows, chunks.unseen, found, unmatched=chunks.unmatched)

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


def for_scoring(bundle: Bundle) -> tuple[Encoder, Model]:
    """The encoder without the events and columns that the model does not use, and the model for its rows."""
    return bundle._narrow_encoder, bundle._narrow_model


def other_columns(bundle: Bundle, data: object, reading: ReadingKeys, joins: SideTables) -> OtherColumns:
    reading = {key: value for key, value in (reading or {}).items() if key not in _LABEL_KEYS}
    return OtherColumns(bundle._encoder, data, reading, side_sources(*newer_joins(joins)))


class EvaluatedLog:
    """One pass over labelled rows. `groups` has one for each row, and replaces the model's own."""

    def __init__(
        self,
        bundle: Bundle,
        data: object,
        reading: ReadingKeys,
        joins: SideTables,
        events: object,
        *,
        importance: bool = False,
        groups: NDArray[np.int64] | None = None,
    ) -> None:
        self._bundle, reading = bundle, dict(reading or {})
        data = data if bundle._encoder.learnt.sketches else readable_twice(data)
        given = {key: value for key in _LABEL_KEYS if (value := reading.pop(key, None)) is not None}
        stored = {key: getattr(bundle.config.data, key) for key in _LABEL_KEYS}
        labels = validate(DataConfig, Section(stored | given), "data")
        self._rate = labels.source_negative_rate
        newer = side_sources(*newer_joins(joins))
        encoder = with_events(bundle._scoring, events, reading, newer)
        chunks = encoder.read(data, labelled=True, overrides=reading, newer_tables=newer)
        assert isinstance(chunks, EncodedStream)
        encoder = replace(encoder, learnt=chunks.learnt)
        self._sample = RowSample(bundle.config.train.stop_on, groups=groups) if importance else None
        encoded = (seen := StreamSample()).watching(chunks)
        encoded = self._sample.watching(encoded) if self._sample else encoded
        found = ScoredRows.of(bundle._model, encoded, encoder, seconds_of(labels.label_delay or 0))
        if groups is not None:
            found = replace(found, rows=replace(found.rows, groups=groups))
        if not encoder.learnt.sketches and was_made_from(bundle.config.data, encoder, data):
            found = replace(found, is_fresh=np.zeros_like(found.is_fresh))
        self.rows = found.at_rate(self._rate, is_assumed=SOURCE_RATE_KEY not in given)
        self.unmeasured = bundle._finish_pass(chunks, seen, Profiler(encoder))

    def on(self, counted: Mask, model: str) -> Scored:
        """The result for the `counted` rows. The others are young, or `model` was made from them."""
        rows, young = self.rows[counted], self.rows[self.rows.is_young].count
        scored = replace(self.unmeasured, rows=rows.count, learnt_rows=self.rows.count - rows.count - young)
        if scored.learnt_rows and self._rate > self._bundle.config.data.source_negative_rate:
            raise AutoCTRError(
                "The model was trained on a sample of these rows that favoured clicks, so the others have "
                "too few. Give only newer rows."
            )
        for count, cause in (
            (scored.learnt_rows, f"{model} was trained or chosen on them"),
            (young, "their labels may still change (data.label_delay)"),
        ):
            if count:
                warn(note := f"{count:,} of the {self.rows.count:,} rows are left out: {cause}.")
                scored = replace(scored, warnings=[*scored.warnings, note])
        scored = replace(scored, metrics=rows.metrics(), offset=rows.against_offset())
        if sample := self._sample:
            kept = np.isin(sample.source_rows, rows.lines)
            shuffled, bundle = at_true_rate(sample.rows[kept], self._rate), self._bundle
            found = permutation_importance(
                bundle._model, shuffled, bundle._encoder.plan, sample.metric, sample.source_rows[kept]
            )
            scored = replace(scored, importance=found)
        return scored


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
    check_learners_are_known(folder, manifest.checksums)
    config, encoder = load_config(folder / _CONFIG), with_known_period(Encoder.load(folder))
    model = load_model(folder, config, encoder.schema, encoder.negative_rate, device)
    bundle = Bundle(config, encoder, model, manifest.metrics)  # type: ignore[arg-type]
    if PROVENANCE in manifest.checksums:
        bundle.provenance = load_provenance(folder)
    return bundle
