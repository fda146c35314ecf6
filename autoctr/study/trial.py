"""Training one candidate, and recording whatever became of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import TrialState

from autoctr.bundle.finish import make_bundle
from autoctr.config.config import Config
from autoctr.data.dataset import Dataset
from autoctr.errors import DivergedError, UnsuitableModelError
from autoctr.learners.base import Checkpoint, Fit, Monitor
from autoctr.learners.fit import fit
from autoctr.learners.hardware import resolve_hardware
from autoctr.learners.metrics import merit
from autoctr.space.settings import SearchConfig
from autoctr.study.events import Listener
from autoctr.study.folder import StudyFolder
from autoctr.study.judge import Judge
from autoctr.study.limits import excess, latency_ms, marked_if_over, untrained_costs
from autoctr.study.records import Entry, Outcome, ranked

_KEPT_PER_FAMILY = 2  # an ensemble gains most from models that are unlike the best
_USELESS = {"auc": 0.5, "group_auc": 0.5, "logloss": 1.0}


def attempt(config: Config, dataset: Dataset, monitor: Monitor, /, **labels: Any) -> tuple[Entry, Fit | None]:
    """Train, turning the failures that belong to this config into an outcome. `labels` are Entry fields."""
    started = time.monotonic()
    outcome: Outcome
    result, details = None, dict[str, Any]()
    labels.setdefault("config", config.to_document())
    try:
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
    return Entry(outcome=outcome, seconds=round(time.monotonic() - started, 2), **labels | details), result


def worth_keeping(trials: list[Entry], settings: SearchConfig) -> list[Entry]:
    """The trials whose models may yet be needed, as finalists or in an ensemble."""
    best = ranked(trials, settings.metric)
    return [
        entry
        for place, entry in enumerate(best)
        if place < max(settings.keep, settings.finalists)
        or (
            settings.ensemble
            and [other.family for other in best[:place]].count(entry.family) < _KEPT_PER_FAMILY
        )
    ]


@dataclass(frozen=True)
class TrialRunner:
    folder: StudyFolder
    dataset: Dataset
    settings: SearchConfig
    judge: Judge
    listener: Listener

    def run(
        self,
        trial: optuna.Trial,
        config: Config,
        out_of_time: Callable[[], bool],
        *,
        may_prune: bool,
        name: str,
        family: str,
    ) -> None:
        curve: list[Checkpoint] = []
        settings, earlier = self.settings, self.folder.trials()
        has_model = any(entry.has_model for entry in earlier)

        def on_checkpoint(checkpoint: Checkpoint) -> None:
            curve.append(checkpoint)
            trial.report(checkpoint.valid[settings.metric], checkpoint.rows_seen)
            self.listener.validated(checkpoint)
            if len(curve) >= settings.prune_from and trial.should_prune() and may_prune:
                raise optuna.TrialPruned(
                    max((point.valid for point in curve), key=lambda valid: merit(valid, settings.metric))
                )

        def must_stop() -> bool:
            # However short the budget, the first trial reaches one validation, so there is a model.
            return out_of_time() and (has_model or bool(curve))

        labels: dict[str, Any] = {"trial": trial.number, "name": name, "family": family}
        labels["config"] = config.to_document()
        self.listener.started(f"trial {trial.number}: {name}")
        if refused := self._refused_untrained(config, labels):
            self.settle(trial, refused)
            return
        monitor = Monitor(on_checkpoint, must_stop, may_keep_partial=out_of_time)
        entry, result = attempt(config, self.dataset, monitor, **labels)
        entry = marked_if_over(entry, settings)
        if result is not None and entry in worth_keeping([*earlier, entry], settings):
            self.store(entry, result)  # before the trial counts as finished
        self.settle(trial, entry, has_curve=bool(curve))

    def _refused_untrained(self, config: Config, labels: dict[str, Any]) -> Entry | None:
        try:
            parameters, latency = untrained_costs(config, self.dataset.training, self.settings)
        except UnsuitableModelError:
            return None  # training will say why
        entry = Entry(outcome="finished", seconds=0, parameters=parameters, latency_ms=latency, **labels)
        entry = marked_if_over(entry, self.settings)
        return None if entry.has_model else entry

    def store(self, entry: Entry, result: Fit) -> None:
        self.folder.store(entry, make_bundle(result, self.dataset), self.judge.own_logits(result))

    def settle(self, trial: optuna.Trial, entry: Entry, *, has_curve: bool = False) -> None:
        for key, value in entry.model_dump(exclude_defaults=True, exclude={"trial"}).items():
            trial.set_user_attr(key, value)
        for key, share in excess([entry], self.settings).items():
            trial.set_constraint(key, share)
        if entry.valid and entry.outcome != "pruned":
            self.folder.study.tell(trial, entry.valid[self.settings.metric])
            self.folder.keep_only(worth_keeping(self.folder.trials(), self.settings))
        else:
            # TPE ignores failed trials. As one pruned at chance level, it teaches TPE to look elsewhere.
            if not has_curve:
                trial.report(_USELESS[self.settings.metric], 0)
            self.folder.study.tell(trial, state=TrialState.PRUNED)
        self.listener.ended(entry.model_copy(update={"trial": trial.number}))
