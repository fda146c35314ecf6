"""The search: first trials and baselines, then the sampler's, then the finals and the ensemble."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import optuna

from autoctr.bundle.bundle import Bundle
from autoctr.bundle.finish import add_test_metrics, quality_warnings
from autoctr.config.config import load_config
from autoctr.config.train import KEYS_FOR_ALL_MODELS, Metric
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.metrics import check_measurable
from autoctr.space.locate import locate
from autoctr.space.space import Params, Space
from autoctr.study.budget import Budget
from autoctr.study.ensemble import ensemble_bundle, find_ensemble
from autoctr.study.events import Listener
from autoctr.study.finals import Finals, seconds_to_reserve
from autoctr.study.folder import StudyFolder
from autoctr.study.interrupts import Interrupts
from autoctr.study.judge import Judge
from autoctr.study.limits import LATENCY_ROWS
from autoctr.study.planning import next_family, sized, trial_rows
from autoctr.study.pruning import make_pruner
from autoctr.study.records import Ending, Ensemble, Entry, Finalist, Summary, describe, ranked
from autoctr.study.sampling import Tried, discard, make_sampler, suggest
from autoctr.study.trial import TrialRunner, attempt, worth_keeping

INTERRUPTED = "interrupted"
_BASELINES_SHARE = 0.15  # of a time budget, at most
_LEAST_FOR_CLOSING, _MOST_FOR_CLOSING = 0.01, 0.12
_MOST_UNUSED = 0.04
_HOPELESS_AFTER = 20  # trials in one run, while the study has no model


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    study: optuna.Study
    metric: Metric
    trials: list[Entry]  # in the order they ran
    baselines: list[Entry]
    finalists: list[Finalist]  # by their mean over seeds, best first
    winner: Entry  # the best single model's run
    single: Bundle  # its model
    ensemble: Ensemble | None
    best: Bundle  # as saved in `folder / "best"`: the ensemble if it was taken, or else `single`
    stopped: str  # why
    warnings: list[str]


class Search:
    def __init__(
        self, space: Space, dataset: Dataset, path: Path, budget: Budget, listener: Listener
    ) -> None:
        self.settings = settings = space.search
        self.dataset, self.budget, self.listener = dataset, budget, listener
        judge = Judge(dataset.valid, settings.metric)
        check_measurable(settings.metric, judge.rows)
        rows = trial_rows(settings, len(dataset.train), budget.seconds)
        self.folder = StudyFolder.open_or_create(path, space, dataset, rows)
        self.sample_rows = self.folder.record.trial_rows  # the first run's, so that all trials compare
        self.rows = self.sample_rows or len(dataset.train)
        self.space = space.for_data(dataset.schema, self.sample_rows)
        self.study = self.folder.study
        self.study.sampler = make_sampler(self.study, settings)
        stretches = math.ceil(self.rows / self.space.at({}).config.train.validate_every)
        self.study.pruner = make_pruner(settings, self.rows // stretches)
        self.tried = Tried(self.study, self.space)
        self.runner = TrialRunner(self.folder, dataset, settings, judge, listener)
        self.earlier_trials = len(self.folder.trials())

    def run(self) -> SearchResult:
        if self.earlier_trials:
            self.listener.note(f"Resuming after {self.earlier_trials} trials.")
        if self.sample_rows:
            self.listener.note(f"Trials train on {self.rows:,} of the rows, and the best ones then get more.")
        self.folder.set_winner(None)
        self.folder.set_ending(None, None)
        finalists: list[Finalist] = []
        try:
            with Interrupts() as interrupts:
                stopped = self._run_trials(interrupts, self._starts(), has_baselines=False)
            if not self._leaders():
                trials = self.folder.trials()
                raise AutoCTRError(
                    f"None of {len(trials)} trials gave a model. "
                    f"The last was {trials[-1].outcome}: {trials[-1].reason}"
                )
            finalists = Finals(self.runner, self.budget.less(self._closing_seconds())).run()
            self._use_spare_time(finalists[0].run)
        except KeyboardInterrupt:
            if not self._leaders():
                raise
            no_more_training = replace(self.budget, seconds=1e-9)
            stopped, finalists = INTERRUPTED, finalists or Finals(self.runner, no_more_training).run()
        return self._finish(stopped, finalists)

    def _use_spare_time(self, winner: Entry) -> None:
        """Finals come in whole rounds, so they may leave much of the time that was kept for them."""
        self.folder.set_winner(winner)
        seconds = self.budget.seconds
        if seconds and self._trial_budget().remaining > _MOST_UNUSED * seconds and not self._reason_to_stop():
            self.listener.note("The time left goes to trials that can join the blend, but not the finals.")
            with Interrupts() as interrupts:
                self._run_trials(interrupts, [], has_baselines=True)

    def _leaders(self) -> list[Entry]:
        return ranked(self.folder.trials(), self.settings.metric)

    def _closing_seconds(self) -> float:
        """For choosing the ensemble, scoring the test rows and saving."""
        seconds, rows = self.budget.seconds or 0, len(self.dataset.test or ())
        scoring = sum(leader.latency_ms or 0 for leader in self._leaders()[:3]) / 1000 * rows / LATENCY_ROWS
        return min(_LEAST_FOR_CLOSING * seconds + scoring, _MOST_FOR_CLOSING * seconds)

    def _trial_budget(self) -> Budget:
        if self.budget.seconds is None:
            return self.budget
        finals = seconds_to_reserve(self.runner, self.budget.seconds, is_sampled=bool(self.sample_rows))
        return self.budget.less((0 if self.folder.record.winner else finals) + self._closing_seconds())

    def _train_baselines(self) -> None:
        shared = self.space.at({}).config.train.model_dump(include=set(KEYS_FOR_ALL_MODELS))
        names = self.settings.baselines
        for_all = Budget(None, self.budget.seconds and self.budget.seconds * _BASELINES_SHARE)
        for place, name in enumerate(names):
            seconds = for_all.seconds and min(for_all.remaining, self.budget.remaining) / (len(names) - place)
            earlier = self.folder.record.baselines.get(name)
            has_more_time = earlier and (seconds is None or seconds > 2 * earlier.seconds)
            if earlier and not (earlier.outcome == "cut short" and has_more_time):
                continue
            monitor = Monitor(self.listener.validated, Budget(None, seconds).out_of_time)
            self.listener.started(f"baseline {name}")
            try:
                entry, result = attempt(
                    load_config(name).with_training(**shared), self.dataset, monitor, name=name
                )
            except OutOfTimeError:
                self.listener.note(
                    f"Baseline {name} needs more than its share of the time, so it is left out."
                )
                continue
            if result:
                self.runner.store(entry, result)
            self.folder.add_baseline(entry)
            self.listener.ended(entry)

    def _run_trials(
        self, interrupts: Interrupts, starts: list[tuple[str, Params]], *, has_baselines: bool
    ) -> str:
        """Returns why it stopped. The baselines wait for the first trial, so there is a model at once."""
        while True:
            interrupts.raise_again()
            if not has_baselines and self._leaders():
                self._train_baselines()
                has_baselines = True
            if stopped := self._reason_to_stop():
                return stopped
            starts = [(name, params) for name, params in starts if self.space.at(params) not in self.tried]
            name, params = starts.pop(0) if starts else ("", self._next_params())
            if not self._run_trial(name, params):
                if (untried := self.tried.find_new()) is None:
                    return "no untried config could be found"
                starts.append(("", untried.params))

    def _starts(self) -> list[tuple[str, Params]]:
        located = [
            (one.name, locate(self.space, sized(one.config, self.rows))) for one in self.settings.start_from
        ]
        if outside := [name for name, candidate in located if candidate is None]:
            self.listener.note(f"Not starting from {', '.join(outside)}: outside the narrowed space.")
        return [(name, candidate.params) for name, candidate in located if candidate]

    def _next_params(self) -> Params:
        """What is decided before the sampler is asked."""
        if self.settings.sampler == "grid":
            return self.tried.next_in_order().params
        families = self.space.families
        if self.settings.sampler == "random" or families is None:
            return {}
        by_time = self.budget.seconds is not None
        return {
            families.name: next_family(families, self.folder.trials(), self.settings.metric, by_time=by_time)
        }

    def _reason_to_stop(self) -> str:
        trials, has_model = self.folder.trials(), bool(self._leaders())
        if self.tried.is_everything():
            return f"the space has only {len(self.tried.everything or ())} configs, and each has been tried"
        if self.budget.trials is not None and len(trials) >= self.budget.trials:
            return f"the study has {len(trials)} trials; a larger --trials goes on"
        if has_model and self._trial_budget().out_of_time():
            return "time is up; the same command goes on"
        if not has_model and len(trials) - self.earlier_trials >= _HOPELESS_AFTER:
            return "no trial gives a model"
        return ""

    def _run_trial(self, start: str, params: Params) -> bool:
        """False if the sampler repeated an earlier config."""
        if params:
            self.study.enqueue_trial(params)
        trial = self.study.ask()
        reason = INTERRUPTED
        try:
            try:
                candidate = self.space.draw(partial(suggest, trial))
            except AutoCTRError as error:  # values that are valid alone may clash
                family = self.space.family(trial.params)
                entry = Entry(
                    name="invalid", family=family, outcome="ruled out", seconds=0, reason=str(error)
                )
                self.runner.settle(trial, entry)
                return True
            if candidate in self.tried:
                reason = "the same config as an earlier trial"
                return False
            self.runner.run(
                trial,
                candidate.config,
                self._trial_budget().out_of_time,
                may_prune=not start,
                name=start or describe(candidate.config),
                family=self.space.family(candidate.params),
            )
            self.tried.add(candidate)
        except OutOfTimeError:
            reason = "time ran out before its first validation"
        finally:
            discard(self.study, trial, reason)
        return True

    def _finish(self, stopped: str, finalists: list[Finalist]) -> SearchResult:
        """Everything is chosen before a test row is scored."""
        folder, settings, winner = self.folder, self.settings, finalists[0].run
        folder.set_winner(winner)
        folder.keep_only(worth_keeping(folder.trials(), settings))
        ensemble = find_ensemble(winner, folder, self.runner.judge, settings) if settings.ensemble else None
        best = single = folder.bundle(winner)
        if ensemble and ensemble.is_taken:
            best = ensemble_bundle(ensemble, folder, self.dataset)
            add_test_metrics(best, self.dataset)
        add_test_metrics(single, self.dataset)
        best.save(folder.best)
        warnings = quality_warnings(best, self.dataset)
        folder.set_ending(
            Ending(stopped=stopped, budget=str(self.budget), seconds=round(self.budget.elapsed, 1)),
            Summary(
                finalists=finalists,
                ensemble=ensemble,
                single=single.metrics,
                best=best.metrics,
                warnings=warnings,
            ),
        )
        stored = folder.record.baselines
        return SearchResult(
            folder=folder.path,
            study=self.study,
            metric=settings.metric,
            trials=folder.trials(),
            baselines=[stored[name] for name in settings.baselines if name in stored],
            finalists=finalists,
            winner=winner,
            single=single,
            ensemble=ensemble,
            best=best,
            stopped=stopped,
            warnings=warnings,
        )
