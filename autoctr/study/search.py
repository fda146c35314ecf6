"""The search: baselines, then presets, then TPE, until the budget ends."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import optuna

from autoctr.bundle.bundle import Bundle, load_bundle
from autoctr.bundle.finish import add_test_metrics, quality_warnings
from autoctr.config.config import load_config
from autoctr.config.train import KEYS_FOR_ALL_MODELS
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.space.locate import locate
from autoctr.space.space import Candidate, Space
from autoctr.study.budget import Budget
from autoctr.study.events import Listener
from autoctr.study.folder import StudyFolder
from autoctr.study.records import Entry, describe, ranked
from autoctr.study.sampling import Tried, attach_sampler_and_pruner, discard, suggest
from autoctr.study.trial import TrialRunner, attempt

INTERRUPTED = "interrupted"
_BASELINES_SHARE = 0.3  # of a time budget, at most
_HOPELESS_AFTER = 20  # trials in one run, while the study has no model


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    study: optuna.Study
    trials: list[Entry]  # in the order they ran
    baselines: list[Entry]
    winner: Entry  # the trial with the best validation AUC
    best: Bundle  # its model, as saved in `folder / "best"`
    stopped: str  # why
    warnings: list[str]


class Search:
    def __init__(
        self, space: Space, dataset: Dataset, path: Path, budget: Budget, listener: Listener
    ) -> None:
        space = space.for_data(dataset.schema)
        self.space, self.dataset, self.budget, self.listener = space, dataset, budget, listener
        self.folder = StudyFolder.open_or_create(path, space, dataset)
        self.study = self.folder.study
        attach_sampler_and_pruner(self.study, space.search)
        self.tried = Tried(self.study, space)
        self.runner = TrialRunner(self.folder, dataset, space.search, listener, budget.out_of_time)
        self.earlier_trials = len(self.folder.trials())

    def run(self) -> SearchResult:
        if self.earlier_trials:
            self.listener.note(f"Resuming after {self.earlier_trials} trials.")
        try:
            self._train_baselines()
            stopped = self._run_trials()
        except KeyboardInterrupt:
            if not ranked(self.folder.trials()):
                raise
            stopped = INTERRUPTED
        return self._finish(stopped)

    def _train_baselines(self) -> None:
        shared = self.space.at({}).config.train.model_dump(include=set(KEYS_FOR_ALL_MODELS))
        names = self.space.search.baselines
        seconds = self.budget.seconds and self.budget.seconds * _BASELINES_SHARE / max(len(names), 1)
        for name in names:
            earlier = self.folder.record.baselines.get(name)
            has_more_time = earlier and (seconds is None or seconds > 2 * earlier.seconds)
            if earlier and not (earlier.outcome == "cut short" and has_more_time):
                continue
            share = Budget(None, seconds)
            monitor = Monitor(self.listener.validated, share.out_of_time)
            self.listener.started(f"baseline {name}")
            try:
                entry, _ = attempt(load_config(name).with_training(**shared), self.dataset, monitor, name)
            except OutOfTimeError:
                self.listener.note(
                    f"Baseline {name} needs more than its share of the time, so it is left out."
                )
                continue
            self.folder.add_baseline(entry)
            self.listener.ended(entry)

    def _run_trials(self) -> str:
        """Returns why it stopped."""
        queue = self._presets_to_try()
        while not (stopped := self._reason_to_stop()):
            queue = [(name, candidate) for name, candidate in queue if candidate not in self.tried]
            preset = ""
            if queue:
                preset, candidate = queue.pop(0)
                self.study.enqueue_trial(candidate.params)
            if not self._run_trial(preset):
                if (untried := self.tried.find_new()) is None:
                    return "no untried config could be found"
                queue.append(("", untried))
        return stopped

    def _presets_to_try(self) -> list[tuple[str, Candidate]]:
        located = {name: locate(self.space, load_config(name)) for name in self.space.search.start_from}
        if outside := [name for name, candidate in located.items() if candidate is None]:
            self.listener.note(f"Not starting from {', '.join(outside)}: outside the narrowed space.")
        return [(name, candidate) for name, candidate in located.items() if candidate]

    def _reason_to_stop(self) -> str:
        trials = self.folder.trials()
        has_model = bool(ranked(trials))
        if self.tried.is_everything():
            return f"the space has only {len(self.tried.everything or ())} configs, and each has been tried"
        if self.budget.trials is not None and len(trials) >= self.budget.trials:
            return f"the study has {len(trials)} trials; a larger --trials goes on"
        if has_model and self.budget.out_of_time():
            return "time is up; the same command goes on"
        if not has_model and len(trials) - self.earlier_trials >= _HOPELESS_AFTER:
            return "no trial gives a model"
        return ""

    def _run_trial(self, preset: str) -> bool:
        """False if the sampler repeated an earlier config."""
        trial = self.study.ask()
        reason = INTERRUPTED
        try:
            try:
                candidate = self.space.draw(partial(suggest, trial))
            except AutoCTRError as error:  # values that are valid alone may clash
                self.runner.settle(
                    trial, Entry(name="invalid", outcome="ruled out", seconds=0, reason=str(error))
                )
                return True
            if candidate in self.tried:
                reason = "the same config as an earlier trial"
                return False
            self.runner.run(
                trial, candidate.config, preset or describe(candidate.config), may_prune=not preset
            )
            self.tried.add(candidate)
        except OutOfTimeError:
            reason = "time ran out before its first validation"
        finally:
            discard(self.study, trial, reason)
        return True

    def _finish(self, stopped: str) -> SearchResult:
        trials = self.folder.trials()
        if not ranked(trials):
            last = trials[-1]
            raise AutoCTRError(
                f"None of {len(trials)} trials gave a model. The last was {last.outcome}: {last.reason}"
            )
        winner = ranked(trials)[0]
        best = load_bundle(self.folder.bundle_path(winner.trial or 0))
        add_test_metrics(best, self.dataset)
        best.save(self.folder.best)
        stored = self.folder.record.baselines
        baselines = [stored[name] for name in self.space.search.baselines if name in stored]
        warnings = quality_warnings(best, self.dataset)
        return SearchResult(self.folder.path, self.study, trials, baselines, winner, best, stopped, warnings)
