"""Training one candidate, and recording whatever became of it."""

import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import optuna

from autoctr.bundle.finish import make_bundle
from autoctr.bundle.provenance import Provenance, provenance_of
from autoctr.config.config import Config
from autoctr.config.train import LARGE_LOG
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError, DivergedError, UnsuitableModelError
from autoctr.kernels.compiling import without_compiling
from autoctr.learners.base import Evaluation, Fit, Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.learners.registry import learner_for
from autoctr.metrics.scores import score_of
from autoctr.signals import raising_when_overdue
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits, marked_if_over, share_that_fits
from autoctr.study.costs import LATENCY_ROWS, CostMeter
from autoctr.study.evaluator import Evaluator
from autoctr.study.listener import Listener
from autoctr.study.sampling.sampler import Suggestion
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Costs, Entry, Outcome, ranked
from autoctr.study.storage.server import LAST_STEP
from autoctr.study.trial_timer import TrialTimer

_KEPT_PER_FAMILY = 2  # an ensemble gains most from models that are unlike the best
_LONGEST_REASON = 300
_MOST_SHORTENINGS, _HEADROOM = 3, 0.9
_BYTES_PER_PARAMETER = 4
_SHARES_FOR_A_LONG_START = 2.5  # of a trial's time. On a large log, one pass of a good model may need them
_TOO_SLOW = "too slow for its share of this --time"


def worth_keeping(trials: list[Entry], settings: SearchConfig) -> list[Entry]:
    """The trials whose models may yet be needed, as finalists or in an ensemble."""
    kept, in_family = [], Counter[str]()
    for place, entry in enumerate(ranked(trials, settings.metric)):
        in_family[entry.family] += 1
        is_for_blend = settings.ensemble and in_family[entry.family] <= _KEPT_PER_FAMILY
        if place < max(settings.keep, settings.finalists) or is_for_blend:
            kept.append(entry)
    return kept


@dataclass(frozen=True)
class TrialRunner:
    folder: StudyFolder
    dataset: Dataset
    settings: SearchConfig
    evaluator: Evaluator
    listener: Listener
    budget: Budget  # of the whole run
    seconds_to_store: list[float] = field(default_factory=list)  # each model that this process has stored

    @cached_property
    def meter(self) -> CostMeter:
        return CostMeter.of(self.settings, self.folder.record.encoding_ms)

    def attempt(
        self, config: Config, monitor: Monitor, options: FitOptions = DEFAULT_OPTIONS, /, **labels: Any
    ) -> tuple[Entry, Fit | None]:
        """Train, turning this config's own failures into an outcome. `labels` are Entry fields."""
        timer, dataset = Budget(None, None, partial(without_compiling, self.budget.clock)), self.dataset
        result, details = None, dict[str, Any]()
        labels.setdefault("config", config.to_document())
        try:
            with raising_when_overdue(OutOfTimeError, monitor.out_of_time, self.budget.leeway):
                result = fit(config, dataset.training, monitor, options)
            outcome = Outcome.CUT_SHORT if result.is_cut_short else Outcome.FINISHED
            details = {
                "valid": result.valid,
                "statistics_seconds": round(result.statistics_seconds, 3),
                **self.meter.measure(result.model, config, dataset, timer.clock).costs(),
                "config": make_bundle(result, dataset).config.to_document(),
                "schedule": result.schedule,
            }
        except optuna.TrialPruned as pruned:
            outcome, details = Outcome.PRUNED, {"valid": pruned.args[0]}
        except DivergedError as error:
            outcome, details = Outcome.DIVERGED, {"reason": str(error)}
        except UnsuitableModelError as error:
            outcome, details = Outcome.RULED_OUT, {"reason": str(error)}
        except (AutoCTRError, OutOfTimeError, OSError, optuna.exceptions.OptunaError):
            raise  # no fault of this config
        except Exception as error:
            outcome, details = Outcome.FAILED, {"reason": in_one_line(error)}
        entry = Entry(outcome=outcome, seconds=round(timer.elapsed, 2), **labels | details)
        return entry, result if entry.has_model else None

    def attempt_within_limits(
        self, config: Config, monitor: Monitor, /, **labels: Any
    ) -> tuple[Entry, Fit | None]:
        """Nothing trains that is known to be over a limit. What outgrows one trains again, for less long."""
        with raising_when_overdue(OutOfTimeError, monitor.out_of_time, self.budget.leeway):
            least = self.least_costs(config) or Costs()
        untrained: dict[str, Any] = {"config": config.to_document()} | labels | least.costs()
        entry = marked_if_over(Entry(outcome=Outcome.FINISHED, seconds=0, **untrained), self.settings)
        if not entry.has_model:
            return entry, None
        for _ in range(1 + _MOST_SHORTENINGS):
            entry, result = self.attempt(config, monitor, **labels)
            entry = marked_if_over(entry, self.settings)
            if result is None or entry.has_model:
                return entry, result
            share = _HEADROOM * share_that_fits(entry, least, self.settings)
            if not (shorter := learner_for(config).shortened(result.schedule, share)):
                break
            config = shorter
        return entry, None

    def least_costs(self, config: Config, most_rows: int | None = None) -> Costs | None:
        """Lower bounds on the limited costs, known before training. None if the config cannot be built."""
        limits = self.settings.limits
        if not limits:
            return Costs()
        try:
            rows = min(filter(None, (config.train.sample_rows, most_rows)), default=None)
            data = self.dataset.training.sampled(rows)
            if "request_ms" in limits:
                config = config.with_training(device="cpu")
            learner = learner_for(config)
            costs = self.meter.of_encoding(config, self.dataset)
            costs.parameters = learner.count_parameters(data)
            if costs.megabytes is not None:
                costs.megabytes += _BYTES_PER_PARAMETER * (costs.parameters or 0) / 1e6
            if limits.keys() == {"parameters"} or not is_within_limits([costs], self.settings):
                return costs  # without allocating a model that may be huge
            model = learner.untrained_model(data, max(LATENCY_ROWS, self.meter.candidates or 0))
            return self.meter.measure(model, config, self.dataset, self.budget.clock) if model else costs
        except OutOfTimeError:
            raise
        except Exception:
            return None  # training will hit the same error and record it

    def run(
        self,
        suggestion: Suggestion,
        out_of_time: Callable[[], bool],
        is_too_slow: Callable[[], bool],
        is_revoked: Callable[[], bool],
    ) -> Entry:
        """Train a trial, and store its model if that may be needed.

        While the study has no model, `is_too_slow` replaces `out_of_time` until the first validation.
        """
        trial, config = suggestion.trial, suggestion.config
        curve: list[Evaluation] = []
        validations: list[Evaluation] = []  # of which each leaves a model, unlike a glimpse
        settings, record = self.settings, self.folder.record
        is_long = (config.train.sample_rows or len(self.dataset.train)) >= LARGE_LOG
        shares = _SHARES_FOR_A_LONG_START if suggestion.is_start and is_long else 1
        has_model, timer = (
            self.folder.has_model(),
            TrialTimer(self.budget, self.folder.trials, settings, shares),
        )

        def on_evaluation(evaluation: Evaluation) -> None:
            validations.append(evaluation)
            on_glimpse(evaluation)

        def on_glimpse(evaluation: Evaluation) -> None:
            curve.append(evaluation)
            timer.note_score(score_of(evaluation.valid, settings.metric))
            self.listener.validated(evaluation)
            step = evaluation.rows_seen // record.rows_per_step
            if record.server and step > LAST_STEP:
                return  # it trains on, unpruned
            trial.report(evaluation.valid[settings.metric], step)
            if len(curve) >= settings.prune_from and trial.should_prune() and not suggestion.is_start:
                raise optuna.TrialPruned(
                    max((point.valid for point in curve), key=lambda valid: score_of(valid, settings.metric))
                )

        def must_stop() -> bool:
            return (
                is_revoked()
                or timer.is_overdue()
                or (out_of_time() if has_model or validations else is_too_slow())
            )

        labels = {key: trial.user_attrs[key] for key in ("name", "family", "config")} | {
            "trial": trial.number
        }
        self.listener.started(f"trial {trial.number}: {labels['name']}")
        is_comparable = config.train.stop_on == settings.metric

        def note_round(score: float) -> None:
            if is_comparable:
                timer.note_round(score)
            timer.note_progress(0)

        try:
            entry, result = self.attempt_within_limits(
                config,
                Monitor(on_evaluation, must_stop, out_of_time, timer.note_progress, note_round, on_glimpse),
                **labels,
            )
        except OutOfTimeError:
            if is_revoked() or out_of_time() or not timer.is_overdue():
                raise
            return Entry(outcome=Outcome.PRUNED, seconds=round(timer.elapsed, 2), reason=_TOO_SLOW, **labels)
        if is_revoked():
            raise OutOfTimeError
        if result is not None:
            # Sorted by number, because the earlier trial wins a tie.
            trials = sorted([*self.folder.stored_trials(), entry], key=lambda one: one.trial or 0)
            if entry in worth_keeping(trials, settings):
                self.store(entry, result)  # before the trial counts as finished
        return entry

    def candidates(self) -> list[Entry]:
        """The stored runs that may win or join a blend, best first. Baselines are among them."""
        allowed = (run for run in self.folder.stored_runs() if is_within_limits([run], self.settings))
        return ranked(allowed, self.settings.metric)

    def delete_beaten_models(self) -> None:
        self.folder.keep_only(lambda trials: worth_keeping(trials, self.settings))

    @cached_property
    def _provenance(self) -> Provenance:
        return provenance_of(self.dataset)

    def store(self, entry: Entry, result: Fit) -> None:
        timer = self.budget.timer(None)
        bundle = make_bundle(result, self.dataset)
        bundle.provenance = self._provenance
        self.folder.store(entry, bundle, self.evaluator.own_logits(result))
        self.seconds_to_store.append(timer.elapsed)


def in_one_line(error: Exception) -> str:
    """Includes the file and line, because no traceback is shown."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = "".join(str(error).strip().splitlines()[:1])[:_LONGEST_REASON]
    return f"{type(error).__name__}: {message} ({Path(place.filename).name}, line {place.lineno})"
