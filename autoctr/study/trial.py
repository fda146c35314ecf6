"""Training one candidate, and recording whatever became of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import TrialState

from autoctr.bundle.finish import make_bundle, training_data
from autoctr.config.config import Config
from autoctr.data.dataset import Dataset
from autoctr.errors import DivergedError, UnsuitableModelError
from autoctr.learners.base import Checkpoint, Fit, Monitor
from autoctr.learners.fit import fit
from autoctr.learners.hardware import resolve_hardware
from autoctr.space.settings import SearchConfig
from autoctr.study.events import Listener
from autoctr.study.folder import StudyFolder
from autoctr.study.records import Entry, Outcome, ranked

_CHANCE_AUC = 0.5


def attempt(config: Config, dataset: Dataset, monitor: Monitor, name: str) -> tuple[Entry, Fit | None]:
    """Train, turning the failures that belong to this config into an outcome."""
    started = time.monotonic()
    outcome: Outcome
    result, details = None, dict[str, Any]()
    try:
        result = fit(config, training_data(dataset), monitor)
        outcome = "finished" if result.config == resolve_hardware(config) else "cut short"
        details = {"valid": result.valid, "parameters": result.model.parameter_count}
    except optuna.TrialPruned as pruned:
        outcome, details = "pruned", {"valid": pruned.args[0]}
    except DivergedError as error:
        outcome, details = "diverged", {"reason": str(error)}
    except UnsuitableModelError as error:
        outcome, details = "ruled out", {"reason": str(error)}
    return Entry(name=name, outcome=outcome, seconds=round(time.monotonic() - started, 2), **details), result


@dataclass(frozen=True)
class TrialRunner:
    folder: StudyFolder
    dataset: Dataset
    settings: SearchConfig
    listener: Listener
    out_of_time: Callable[[], bool]

    def run(self, trial: optuna.Trial, config: Config, name: str, *, may_prune: bool) -> None:
        curve: list[Checkpoint] = []
        finished = ranked(self.folder.trials())

        def on_checkpoint(checkpoint: Checkpoint) -> None:
            curve.append(checkpoint)
            trial.report(checkpoint.valid["auc"], checkpoint.rows_seen)
            self.listener.validated(checkpoint)
            if may_prune and len(curve) >= self.settings.prune_from and trial.should_prune():
                raise optuna.TrialPruned(
                    max((point.valid for point in curve), key=lambda valid: valid["auc"])
                )

        def out_of_time() -> bool:
            # However short the budget, the first trial reaches one validation, so there is a model.
            return self.out_of_time() and bool(finished or curve or config.model.kind != "network")

        self.listener.started(f"trial {trial.number}: {name}")
        entry, result = attempt(config, self.dataset, Monitor(on_checkpoint, out_of_time), name)
        if result is not None:
            bundle = make_bundle(result, self.dataset)
            trial.set_user_attr("config", bundle.config.to_document())
            if sum(other.valid["auc"] >= result.valid["auc"] for other in finished) < self.settings.keep:
                bundle.save(self.folder.bundle_path(trial.number))  # before the trial counts as finished
        self.settle(trial, entry, has_curve=bool(curve))

    def settle(self, trial: optuna.Trial, entry: Entry, *, has_curve: bool = False) -> None:
        for key, value in entry.model_dump(exclude_defaults=True).items():
            trial.set_user_attr(key, value)
        if entry.has_model:
            self.folder.study.tell(trial, entry.valid["auc"])
            self.folder.keep_only(self.settings.keep)
        else:
            # TPE ignores failed trials. As one pruned at chance level, it teaches TPE to look elsewhere.
            if not has_curve:
                trial.report(_CHANCE_AUC, 0)
            self.folder.study.tell(trial, state=TrialState.PRUNED)
        self.listener.ended(entry.model_copy(update={"trial": trial.number}))
