"""The steps of `train` once its config and data are loaded: train, refit and save."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.bundle.bundle import Bundle, write_bundle
from autoctr.bundle.checkpoints import checkpoints_for
from autoctr.bundle.finish import add_test_metrics, make_bundle, quality_warnings
from autoctr.config.config import Config
from autoctr.console.progress import Progress
from autoctr.console.text import metrics_line, say, say_fact
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.errors import AutoCTRError, warn
from autoctr.learners.base import Monitor, Schedule
from autoctr.learners.checkpoints import CheckpointFolder
from autoctr.learners.fit import fit, fit_without_validation
from autoctr.learners.options import FitOptions
from autoctr.metrics.scores import score_of

if TYPE_CHECKING:
    from autoctr.api.warm_start import WarmStart


class TrainingRun:
    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        tables: dict[str, Any],
        start: WarmStart | None,
        *,
        verbose: bool,
    ) -> None:
        self.config, self.dataset, self.tables, self.start = config, dataset, tables, start
        self.verbose = verbose

    def run(self, output: Path | None, *, refit: bool) -> Bundle:
        if self.start and self.dataset.has_fingerprint(self.start.bundle.config.data.fingerprint):
            warn("The bundle has already been trained on these rows, so they will count twice.")
        with checkpoints_for(output, self.config, self.dataset.fingerprint) as checkpoints:
            is_resumed = checkpoints is not None and checkpoints.exist
            self._say("\nResuming from the checkpoint." if is_resumed else "")
            bundle, schedule = self._train(checkpoints)
            if refit:
                bundle = self._refit(bundle, schedule, checkpoints)
            if output is not None and checkpoints is not None:
                _save(bundle, output, checkpoints)
        return bundle

    def _say(self, text: str) -> None:
        if self.verbose:
            say(text)

    def _train(self, checkpoints: CheckpointFolder | None) -> tuple[Bundle, Schedule]:
        config, dataset, start = self.config, self.dataset, self.start
        with Progress(verbose=self.verbose, keep_evaluations=True) as listener:
            listener.started("training")
            options = FitOptions(start.model_for(config, dataset) if start else None, checkpoints=checkpoints)
            result = fit(config, dataset.training, Monitor(listener.validated), options)
        bundle = make_bundle(result, dataset)
        add_test_metrics(bundle, dataset)
        before = start.metrics_on(dataset) if start else {}
        if self.verbose:
            say(f"\nTrained {bundle.parameter_count:,} parameters in {result.seconds:.1f} s.")
            for split, metrics in bundle.metrics.items():
                earlier = f"  (at the start: {metrics_line(before[f'{split}_at_start'])})" if before else ""
                say_fact(split.title(), metrics_line(metrics) + earlier)
        warn(*quality_warnings(bundle, dataset))
        metric = config.train.stop_on
        if before and score_of(result.valid, metric) <= score_of(before["valid_at_start"], metric) + 1e-6:
            warn("Training on the new rows did not improve the model's validation score.")
        bundle.metrics |= before
        return bundle, result.schedule

    def _refit(self, validated: Bundle, schedule: Schedule, checkpoints: CheckpointFolder | None) -> Bundle:
        config, start, started = validated.config, self.start, time.monotonic()
        base_encoder = replace(
            start.base_encoder if start else BaseEncoder(self.dataset.encoder), trains_all_rows=True
        )
        whole = load_dataset(self.config.data, base_encoder, **self.tables)
        self._say(f"\nRefitting on all {len(whole.train):,} rows, {_budget(config, schedule)}.")
        with Progress(verbose=self.verbose) as listener:
            listener.started("refitting")
            options = FitOptions(
                start.model_for(config, whole) if start else None, schedule, checkpoints, "refit"
            )
            model = fit_without_validation(config, whole.training, options)
        self._say(
            f"Trained {model.parameter_count:,} parameters in {time.monotonic() - started:.1f} s. No rows "
            "were held out, so this model has no score of its own: those above are of the first one."
        )
        metrics = {
            f"{name}_before_refit" if name in ("valid", "test") else name: scores
            for name, scores in validated.metrics.items()
        }
        return Bundle(config, whole.encoder, model, metrics)


def _budget(config: Config, schedule: Schedule) -> str:
    if config.model.kind == "ensemble":
        return "each member for as long as its validation found best"
    length = schedule.length / schedule.per_epoch
    return f"for {length:.4g} {config.model.length_unit}{'' if length == 1 else 's'}"


def _save(bundle: Bundle, output: Path, checkpoints: CheckpointFolder) -> None:
    try:
        write_bundle(bundle, output)
    except OSError as error:
        then = "resumes from the last checkpoint" if checkpoints.exist else "trains again"
        raise AutoCTRError(
            f"Cannot write {output}: {error.strerror or error}. Whatever was there is untouched. Once there "
            f"is room, the same command {then}."
        ) from None
