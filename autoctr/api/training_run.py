"""The steps of `train` once its config and data are loaded: train, finish or refit, and save."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.api.training_callbacks import TrainingCallbacks
from autoctr.bundle.bundle import Bundle, write_bundle
from autoctr.bundle.checkpoints import checkpoints_for
from autoctr.bundle.finish import add_test_metrics, make_bundle, quality_warnings
from autoctr.bundle.provenance import provenance_of
from autoctr.callbacks import Callbacks
from autoctr.config.config import Config
from autoctr.config.finish import UNFINISHED
from autoctr.console.progress import Progress
from autoctr.console.text import metrics_line, say, say_fact, say_labels, say_offset
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError, warn
from autoctr.learners.bagging import fit_bagged
from autoctr.learners.base import Monitor, Schedule
from autoctr.learners.checkpoints import CheckpointFolder
from autoctr.learners.fit import fit
from autoctr.learners.options import FitOptions
from autoctr.learners.refit import refit_model, widened
from autoctr.metrics.paired import paired_interval
from autoctr.metrics.scores import Floats, measure_rows, score_of

if TYPE_CHECKING:
    from autoctr.api.drift_guard import DriftGuard
    from autoctr.api.warm_start import WarmStart


class TrainingRun:
    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        tables: dict[str, Any],
        start: WarmStart | None,
        callbacks: Callbacks,
        *,
        verbose: bool,
    ) -> None:
        self.config, self.dataset, self.tables, self.start = config, dataset, tables, start
        self.callbacks, self.verbose = TrainingCallbacks(callbacks, config), verbose
        self._held_out: dict[str, tuple[Floats, Floats]] = {}  # the logits after and before a warm start

    def run(self, output: Path | None, guard: DriftGuard, *, refit: bool) -> Bundle:
        config, dataset = self.config, self.dataset
        if config.folds and (cause := dataset.why_no_folds(config.folds)):
            raise AutoCTRError(f"This model cannot be bagged: {cause}. Add --set finish=refit.")
        with checkpoints_for(output, config, dataset.fingerprint) as checkpoints:
            is_resumed = checkpoints is not None and checkpoints.exist
            self._say("\nResuming from the checkpoint." if is_resumed else "")
            bundle, schedule = self._train(checkpoints)
            if config.finish != UNFINISHED and not refit:
                bundle, dataset = self._train_again(bundle, schedule, checkpoints, on_all_rows=False)
                self._say("The validation score above was measured before this step.")
            self._test(bundle, dataset)
            guard.check_update(self._held_out)
            if refit:
                bundle, dataset = self._refit(bundle, schedule, checkpoints)
            parent = (self.start.checksum, self.start.bundle.provenance) if self.start else ()
            bundle.provenance = provenance_of(dataset, *parent)
            if output is not None and checkpoints is not None:
                guard.check_output()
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
            result = fit(
                config, dataset.training, self.callbacks.added_to(Monitor(listener.validated)), options
            )
        self.callbacks.finish(result.valid)
        bundle, metric = make_bundle(result, dataset), config.train.stop_on
        self._say(f"\nTrained {bundle.parameter_count:,} parameters in {result.seconds:.1f} s.")
        self._show_scores(bundle, "valid", result.logits, dataset.valid)
        if start:
            gain = score_of(result.valid, metric) - score_of(bundle.metrics["valid_at_start"], metric)
            if result.schedule.is_empty or gain <= 1e-6:  # calibrating alone lowers the logloss a little
                warn("Training on the new rows did not improve the model's validation score.")
        return bundle, result.schedule

    def _test(self, bundle: Bundle, dataset: Dataset) -> None:
        """`dataset` is the one that the bundle was trained on."""
        if (logits := add_test_metrics(bundle, dataset)) is not None and dataset.test is not None:
            self._show_scores(bundle, "test", logits, dataset.test)
        if not self.start:  # an update has few test rows, and its guard judges them by what went before
            warn(*quality_warnings(bundle, self.dataset))

    def _show_scores(self, bundle: Bundle, split: str, logits: Floats, rows: Rows) -> None:
        """After a warm start, the scores at the start are also added to the bundle."""
        line = metrics_line(bundle.metrics[split])
        if self.start:
            earlier = self.start.logits_on(getattr(self.dataset, split), self.dataset)
            self._held_out[split] = logits, earlier
            bundle.metrics[f"{split}_at_start"] = before = measure_rows(earlier, rows)
            line += f"  (at the start: {metrics_line(before)}"
            if self.verbose and len(logits) == len(rows):
                line += f"; gain in AUC {paired_interval(logits, earlier, rows, 'auc')} at 95%"
            line += ")"
        if self.verbose:
            say_fact(split.title(), line)
            say_labels(bundle.metrics[split])
            say_offset(self.config.data.offset, bundle.metrics.get(f"{split}_offset"))

    def _train_again(
        self,
        validated: Bundle,
        schedule: Schedule,
        checkpoints: CheckpointFolder | None,
        *,
        on_all_rows: bool,
    ) -> tuple[Bundle, Dataset]:
        """Refit or bag, on the validation rows too or on all rows. Also returns those rows."""
        config, start = validated.config.with_finish(self.config.finish), self.start
        started, metrics = time.monotonic(), dict(validated.metrics)
        base = start.base_encoder if start else None
        wider = widened(self.dataset, self.config.data, self.tables, base, to_all_rows=on_all_rows)
        count = f"{len(wider.train):,}"
        rows = f"all {count} rows" if on_all_rows else f"the {count} training and validation rows"
        action = f"Bagging over {config.folds} folds of" if config.folds else "Refitting on"
        self._say(f"\n{action} {rows}, {_budget(config, schedule)}.")
        with Progress(verbose=self.verbose) as listener:
            listener.started("bagging" if config.folds else "refitting")
            stage = "refit" if on_all_rows else "finish"
            options = FitOptions(
                start.model_for(config, wider) if start else None, schedule, checkpoints, stage
            )
            if config.folds:
                bagged = fit_bagged(config, wider.training, options)
                model, metrics["out_of_fold"] = bagged.model, bagged.valid
            else:
                model = refit_model(config, wider.training, options)
        self._say(f"Trained {model.parameter_count:,} parameters in {time.monotonic() - started:.1f} s.")
        if config.folds:
            self._say(f"Out of fold: {metrics_line(metrics['out_of_fold'])}.")
        return Bundle(config, wider.encoder, model, metrics), wider

    def _refit(
        self, validated: Bundle, schedule: Schedule, checkpoints: CheckpointFolder | None
    ) -> tuple[Bundle, Dataset]:
        bundle, dataset = self._train_again(validated, schedule, checkpoints, on_all_rows=True)
        self._say(
            "No rows were held out, so this model has no score of its own: the validation and test scores "
            "above are of the first one."
        )
        bundle.metrics = {
            f"{name}_before_refit" if name.removesuffix("_offset") in ("valid", "test") else name: scores
            for name, scores in bundle.metrics.items()
        }
        return bundle, dataset


def _budget(config: Config, schedule: Schedule) -> str:
    if config.model.kind == "ensemble":
        return "each member for as long as its validation found best"
    if config.has_model_per_label:
        return "each label's model for as long as its validation found best"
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
