"""The last step of a search: bagging or refitting the best runs on the training and validation rows."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from autoctr.config.config import blend_of, build_config
from autoctr.config.finish import REFIT, Bagging, Finish
from autoctr.data.dataset import Dataset
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError
from autoctr.learners.bagging import Bag, join_bags, out_of_fold
from autoctr.learners.base import Model, OutOfTimeError
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.registry import load_model
from autoctr.metrics.scores import Floats, Metrics
from autoctr.signals import raising_when_overdue
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.ensemble import Composition, choose_on_validation, find_ensemble
from autoctr.study.evaluator import Evaluator
from autoctr.study.execution.executor import Executor, run_here
from autoctr.study.finishing.costs import FinishingCosts, shortlist
from autoctr.study.finishing.tasks import FinishingTask, FinishingTasks
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.fits import stored_logits
from autoctr.study.storage.records import Entry

_MOST_TO_ENCODE = 0.15  # a share of the time budget
_FITS_PER_TRIAL = 0.5  # for bagging, where there is no time limit
_MARGIN = 1.2


class Finished(NamedTuple):
    chosen: Composition
    finish: Finish
    dataset: Dataset  # whose encoder the model needs
    model: Model  # a refitted blend still lacks its own calibrator
    costs: list[Entry]  # the members, with the parameters and latency that they now have
    out_of_fold: Metrics | None = None


class Finishing:
    """`train` stores fits, and may be interrupted. `result` makes the best of whatever is stored.

    Wherever `folds` is None, the runs are refitted. `leader` is the best single run.
    """

    def __init__(self, runner: TrialRunner, costs: FinishingCosts, load_wider: Callable[[], Dataset]) -> None:
        self.runner, self.costs, self._load_wider = runner, costs, load_wider
        self.folder, self.settings, self.listener = runner.folder, runner.settings, runner.listener
        self.tasks = FinishingTasks(runner.folder, runner.settings)

    @cached_property
    def wider(self) -> Dataset | None:
        """The dataset in which the validation rows train too."""
        budget = self.runner.budget
        timer = budget.timer(budget.seconds and _MOST_TO_ENCODE * budget.seconds)
        self.listener.started("encoding the training and validation rows together")
        try:
            with raising_when_overdue(OutOfTimeError, timer.out_of_time, budget.leeway):
                return self._load_wider()
        except OutOfTimeError:
            cause = "Encoding them takes too much of this --time."
        except AutoCTRError as error:
            cause = str(error)
        self.listener.note(f"The model will not learn from the validation rows. {cause}")
        return None

    def will_bag(self, budget: Budget) -> bool:
        if self.settings.finish not in ("auto", "bag") or not self.costs.can_bag:
            return False
        candidates = self.runner.candidates()
        least = self.costs.least_to_bag(self._shortlist(candidates[0])) if candidates else []
        if not (least and self._can_afford_bags(least, budget) and self.wider):
            return False
        return not self.wider.why_no_folds(self.settings.folds)

    def train(self, leader: Entry, executor: Executor, budget: Budget, *, bag: bool) -> None:
        if bag:
            self._bag(leader, executor, budget)
        if bag and self.tasks.finished(leader, self.settings.folds):
            return
        if self.settings.finish == "bag":
            self.listener.note(
                "There is no bagging: the best run's folds do not fit the time, or the limits."
            )
        if (members := self.members_to_refit(leader, budget)) and self.wider:
            self.listener.note(f"Refitting {_count(members)} on the training and validation rows.")
            self._fit(members, None, executor, budget.less(self.costs.seconds_to_save(members, None)))

    def members_to_refit(self, leader: Entry, budget: Budget) -> list[Entry]:
        """Those of the best blend that there is time to refit, starting with the leader."""

        def is_possible(runs: list[Entry]) -> bool:
            seconds = self.costs.seconds_to_fit(self.tasks.unfinished(runs, None), None)
            seconds += self.costs.seconds_to_save(runs, None)
            return is_within_limits(runs, self.settings) and seconds <= budget.remaining

        # A leader that time has kept to a sample would only get another sample of the same size.
        if (
            self.settings.finish == "none"
            or leader.setting("train", "sample_rows")
            or not is_possible([leader])
        ):
            return []
        members = choose_on_validation(leader, self.runner.candidates(), self.runner, is_possible).members
        return sorted(members, key=lambda run: run.key != leader.key)

    def result(self, leader: Entry, *, bag: bool) -> Finished | None:
        """Also deletes the fits of runs that are no longer candidates."""
        runs, folds = self.runner.candidates(), self.settings.folds
        self.tasks.discard_all_but(runs)
        methods: list[int | None] = [folds, None] if bag else [None, folds]
        for method in {"none": [], "refit": [None]}.get(self.settings.finish, methods):
            if self.tasks.finished(leader, method) and self.wider:
                done = {run.key: costs for run in runs if (costs := self.tasks.finished(run, method))}
                ready = [run for run in runs if run.key in done]
                return self._bagged(ready, done) if method else self._refitted(leader, ready, done)
        return None

    def _shortlist(self, leader: Entry) -> list[Entry]:
        """What the blend on the validation rows chose comes first within each family."""
        runs = [run for run in self.runner.candidates() if not run.setting("train", "sample_rows")]
        ensemble = choose_on_validation(leader, runs, self.runner).ensemble
        firsts = [leader, *(ensemble.members if ensemble else []), *runs]
        return shortlist([run for run in firsts if not run.rerun_seed], self.settings)

    def _can_afford_bags(self, runs: Sequence[Entry], budget: Budget, pace: float = 1) -> bool:
        """Without a time limit, fits are counted, so that the search can be repeated exactly."""
        folds = self.settings.folds
        if budget.seconds is None:
            most = _FITS_PER_TRIAL * len(self.folder.trials())
            return len(runs) * folds <= most or (
                self.settings.finish == "bag" and len(runs) <= self.settings.ensemble_size
            )
        seconds = pace * self.costs.seconds_to_fit(self.tasks.unfinished(runs, folds), folds)
        return seconds + self.costs.seconds_to_save(runs, folds) <= budget.remaining

    def _bag(self, leader: Entry, executor: Executor, budget: Budget) -> None:
        """In rounds: each takes the runs that now seem to fit, at the pace that the last round showed."""
        folds, pace = self.settings.folds, 1.0
        waiting = [run for run in self._shortlist(leader) if is_within_limits([run] * folds, self.settings)]
        bagged: list[Entry] = []
        while True:
            added: list[Entry] = []
            for run in waiting:
                if self._can_afford_bags([*bagged, *added, run], budget, pace):
                    added.append(run)
            if not added:
                return
            self.listener.note(
                f"Bagging {_count(added)} over {folds} folds of the training and validation rows."
            )
            expected = self.costs.seconds_to_fit(self.tasks.unfinished(added, folds), folds)
            saving, timer = self.costs.seconds_to_save([*bagged, *added], folds), budget.timer(None)
            self._fit(added, folds, executor, budget.less(saving))
            if not self.tasks.finished(leader, folds):
                return
            pace = _MARGIN * timer.elapsed / expected if expected else pace
            bagged += [run for run in added if self.tasks.finished(run, folds)]
            waiting = [run for run in waiting if run not in added]

    def _fit(self, runs: Sequence[Entry], folds: int | None, executor: Executor, budget: Budget) -> None:
        self._run([self.tasks.validation(run) for run in runs if not run.schedule], executor, budget)
        self._run([task for run in runs for task in self.tasks.of(run, folds)], executor, budget)

    def _run(self, tasks: Sequence[FinishingTask], executor: Executor, budget: Budget) -> None:
        tasks = [task for task in tasks if not self.tasks.record(task)]
        alone = [partial(task, budget) for task in tasks if self.costs.takes_all_cores(task.run)]
        shared = [partial(task, budget) for task in tasks if not self.costs.takes_all_cores(task.run)]
        self.listener.started(f"finishing: 0 of {len(tasks)} fits")
        results, told = chain(run_here(alone, budget), executor.map(shared, budget) if shared else ()), set()
        for count, failure in enumerate(results, 1):
            self.listener.started(f"finishing: {count} of {len(tasks)} fits")
            if failure and failure not in told:
                told.add(failure)
                self.listener.note(failure[0].upper() + failure[1:])

    def _are_within_limits(self, done: dict[str, Entry], runs: list[Entry]) -> bool:
        return is_within_limits([done[run.key] for run in runs], self.settings)

    def _models(self, run: Entry, folds: int | None) -> list[Model]:
        assert self.wider
        schema, negative_rate = self.wider.schema, self.wider.encoder.negative_rate
        return [
            load_model(task.place, task.config, schema, negative_rate) for task in self.tasks.of(run, folds)
        ]

    def _refitted(self, leader: Entry, ready: list[Entry], done: dict[str, Entry]) -> Finished:
        assert self.wider
        chosen = choose_on_validation(leader, ready, self.runner, partial(self._are_within_limits, done))
        models = [self._models(run, None)[0] for run in chosen.members]
        model = EnsembleModel(models, chosen.weights) if models[1:] else models[0]
        return Finished(chosen, REFIT, self.wider, model, [done[run.key] for run in chosen.members])

    def _bagged(self, ready: list[Entry], done: dict[str, Entry]) -> Finished:
        """Chosen anew, on the out-of-fold scores of many more rows than the validation rows."""
        assert self.wider
        data, folds = self.wider.training, self.settings.folds
        evaluator = Evaluator(at_true_rate(data.train, data.negative_rate), self.settings.metric)
        logits: dict[str, Floats] = {
            run.key: out_of_fold([stored_logits(task.place) for task in self.tasks.of(run, folds)], data)
            for run in ready
        }
        pool = sorted(ready, key=lambda run: -evaluator.score(evaluator.select(logits[run.key])))
        selected = [evaluator.select(logits[run.key]) for run in pool]
        ensemble = find_ensemble(
            pool, selected, evaluator, self.settings, partial(self._are_within_limits, done)
        )
        chosen = Composition(pool[0], ensemble and ensemble.model_copy(update={"is_out_of_fold": True}))
        members, finish = chosen.members, Bagging(folds=folds)
        config = blend_of([build_config(run.config or {}) for run in members], chosen.weights)
        bags = [Bag(self._models(run, folds), logits[run.key]) for run in members]
        bagged, costs = join_bags(config.with_finish(finish), bags, data), [done[run.key] for run in members]
        return Finished(chosen, finish, self.wider, bagged.model, costs, bagged.valid)


def _count(runs: Sequence[Entry]) -> str:
    return runs[0].label if len(runs) == 1 else f"{len(runs)} models"
