"""Training one candidate, and recording whatever became of it."""

import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from autoctr.bundle.finish import make_bundle
from autoctr.config.config import Config
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError, DivergedError, UnsuitableModelError
from autoctr.learners.base import Evaluation, Fit, Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.hardware import resolve_hardware
from autoctr.metrics.scores import score_of
from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import latency_ms, marked_if_over, untrained_costs
from autoctr.signals import enforcing
from autoctr.study.listener import Listener
from autoctr.study.selection.evaluator import Judge
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry, Outcome, ranked
from autoctr.study.storage.server import LAST_STEP

_KEPT_PER_FAMILY = 2  # an ensemble gains most from models that are unlike the best
_LONGEST_REASON = 300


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
    judge: Judge
    listener: Listener
    leeway: float  # seconds, after which training that is out of time is broken off

    def attempt(self, config: Config, monitor: Monitor, /, **labels: Any) -> tuple[Entry, Fit | None]:
        """Train, turning this config's own failures into an outcome. `labels` are Entry fields."""
        started, dataset = time.monotonic(), self.dataset
        outcome: Outcome
        result, details = None, dict[str, Any]()
        labels.setdefault("config", config.to_document())
        try:
            with enforcing(monitor.out_of_time, self.leeway):
                result = fit(config, dataset.training, monitor)
            outcome = "finished" if result.config == resolve_hardware(config) else "cut short"
            details = {
                "valid": result.valid,
                "parameters": result.model.parameter_count,
                "latency_ms": latency_ms(result.model, dataset.valid),
                "config": make_bundle(result, dataset).config.to_document(),
            }
        except optuna.TrialPruned as pruned:
            outcome, details = "pruned", {"valid": pruned.args[0]}
        except DivergedError as error:
            outcome, details = "diverged", {"reason": str(error)}
        except UnsuitableModelError as error:
            outcome, details = "ruled out", {"reason": str(error)}
        except (AutoCTRError, OutOfTimeError, OSError, optuna.exceptions.OptunaError):
            raise  # no fault of this config
        except Exception as error:
            outcome, details = "failed", {"reason": _in_one_line(error)}
        entry = Entry(outcome=outcome, seconds=round(time.monotonic() - started, 2), **labels | details)
        return entry, result if entry.has_model else None

    def run(
        self,
        trial: optuna.Trial,
        config: Config,
        out_of_time: Callable[[], bool],
        gives_up_first: Callable[[], bool],
        is_revoked: Callable[[], bool],
        *,
        may_prune: bool,
    ) -> Entry:
        """Train, and store the model if it may be needed.

        While the study has no model, `gives_up_first` stands for `out_of_time` until the first validation.
        """
        curve: list[Evaluation] = []
        settings, record = self.settings, self.folder.record
        has_model = any(entry.has_model for entry in self.folder.trials())

        def on_evaluation(evaluation: Evaluation) -> None:
            curve.append(evaluation)
            self.listener.validated(evaluation)
            step = evaluation.rows_seen // record.rows_per_step
            if record.server and step > LAST_STEP:
                return  # it trains on, unpruned
            trial.report(evaluation.valid[settings.metric], step)
            if len(curve) >= settings.prune_from and trial.should_prune() and may_prune:
                raise optuna.TrialPruned(
                    max((point.valid for point in curve), key=lambda valid: score_of(valid, settings.metric))
                )

        def must_stop() -> bool:
            return is_revoked() or (out_of_time() if has_model or curve else gives_up_first())

        labels = {key: trial.user_attrs[key] for key in ("name", "family", "config")} | {
            "trial": trial.number
        }
        self.listener.started(f"trial {trial.number}: {labels['name']}")
        if refused := self._refused_untrained(config, labels):
            return refused
        monitor = Monitor(on_evaluation, must_stop, may_keep_partial=out_of_time)
        entry, result = self.attempt(config, monitor, **labels)
        entry = marked_if_over(entry, settings)
        if is_revoked():
            raise OutOfTimeError
        if result is not None:
            # In the order that they will have later, since that decides a tie.
            trials = sorted([*self.folder.stored_trials(), entry], key=lambda one: one.trial or 0)
            if entry in worth_keeping(trials, settings):
                self.store(entry, result)  # before the trial counts as finished
        return entry

    def _refused_untrained(self, config: Config, labels: dict[str, Any]) -> Entry | None:
        try:
            parameters, latency = untrained_costs(config, self.dataset.training, self.settings)
        except Exception:
            return None  # training will say why
        entry = Entry(outcome="finished", seconds=0, parameters=parameters, latency_ms=latency, **labels)
        entry = marked_if_over(entry, self.settings)
        return None if entry.has_model else entry

    def store(self, entry: Entry, result: Fit) -> None:
        self.folder.store(entry, make_bundle(result, self.dataset), self.judge.own_logits(result))


def _in_one_line(error: Exception) -> str:
    """With the place in the code, since no traceback is shown."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = "".join(str(error).strip().splitlines()[:1])[:_LONGEST_REASON]
    return f"{type(error).__name__}: {message} ({Path(place.filename).name}, line {place.lineno})"
