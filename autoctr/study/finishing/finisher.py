"""What refitting and bagging share: the wider dataset, running their fits, and reading those back."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from autoctr.config.finish import Finish
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model, OutOfTimeError
from autoctr.learners.hardware import thread_count
from autoctr.learners.registry import load_model
from autoctr.metrics.scores import Metrics
from autoctr.signals import raising_when_overdue
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.ensemble import Composition
from autoctr.study.execution.executor import run_here
from autoctr.study.execution.supervisor import Supervisor
from autoctr.study.finishing.costs import MOST_OF_TIME, FinishingCosts
from autoctr.study.finishing.tasks import FinishingTasks
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.records import Entry


class Finished(NamedTuple):
    chosen: Composition
    finish: Finish
    dataset: Dataset  # whose encoder the model needs
    model: Model  # a refitted blend still lacks its own calibrator
    costs: list[Entry]  # the members, with the parameters and latency that they now have
    out_of_fold: Metrics | None = None


class Ready(NamedTuple):
    """The candidates whose fits are all stored."""

    runs: list[Entry]
    costs: dict[str, Entry]  # as they now are, by key
    settings: SearchConfig

    def costs_of(self, runs: Sequence[Entry]) -> list[Entry]:
        return [self.costs[run.key] for run in runs]

    def are_within_limits(self, runs: Sequence[Entry]) -> bool:
        return is_within_limits(self.costs_of(runs), self.settings)


class Finisher:
    """Each fit is stored as it ends, so an interruption loses little. Without `folds`, a run is refitted."""

    def __init__(
        self, runner: TrialRunner, supervisor: Supervisor, load_wider: Callable[[], Dataset]
    ) -> None:
        self.runner, self.supervisor, self._load_wider = runner, supervisor, load_wider
        self.settings, self.listener = runner.settings, runner.listener
        self.tasks = FinishingTasks(runner.folder, runner.settings)
        self.is_possible = self.settings.finish != "none"
        self._wider: Dataset | None = None

    @property
    def costs(self) -> FinishingCosts:
        dataset = self.runner.dataset
        return FinishingCosts(
            self.settings,
            train_rows=len(dataset.train),
            valid_rows=len(dataset.valid),
            test_rows=len(dataset.test or ()),
            workers=self.supervisor.executor.local_size,
            cores=thread_count(),
            measured=self.runner.folder.runs(),
            seconds_to_store=min(self.runner.seconds_to_store, default=0),
        )

    def widen(self, unless_spent: Budget | None = None) -> Dataset | None:
        """The dataset in which the validation rows train too. If it cannot be had, nothing is finished."""
        if self._wider is None and self.is_possible and not (unless_spent and unless_spent.out_of_time()):
            budget = self.runner.budget
            timer = budget.timer(budget.seconds and MOST_OF_TIME * budget.seconds)
            self.listener.started("encoding the training and validation rows together")
            try:
                with raising_when_overdue(OutOfTimeError, timer.out_of_time, budget.leeway):
                    self._wider = self._load_wider()
            except (OutOfTimeError, AutoCTRError) as error:
                self.is_possible, cause = False, str(error) or "Encoding them takes too much of this --time."
                self.listener.note(f"The model will not learn from the validation rows. {cause}")
        return self._wider

    def is_bagged(self, run: Entry) -> bool:
        return self.settings.finish in ("auto", "bag") and bool(self.tasks.finished(run, self.settings.folds))

    def fit(self, runs: Sequence[Entry], folds: int | None, budget: Budget) -> None:
        tasks = [task for run in runs for task in self.tasks.of(run, folds) if not self.tasks.record(task)]
        costs = self.costs
        alone = [partial(task, budget) for task in tasks if costs.takes_all_cores(task.run)]
        shared = [partial(task, budget) for task in tasks if not costs.takes_all_cores(task.run)]
        self.listener.started(f"finishing: 0 of {len(tasks)} fits")
        on_workers, told = self.supervisor.executor.map(shared, budget) if shared else (), set()
        for count, failure in enumerate(chain(run_here(alone, budget), on_workers), 1):
            self.listener.started(f"finishing: {count} of {len(tasks)} fits")
            if failure and failure not in told:
                told.add(failure)
                self.listener.note(failure[0].upper() + failure[1:])

    def ready(self, folds: int | None) -> Ready:
        runs = self.runner.candidates()
        costs = {run.key: finished for run in runs if (finished := self.tasks.finished(run, folds))}
        return Ready([run for run in runs if run.key in costs], costs, self.settings)

    def models(self, run: Entry, folds: int | None) -> list[Model]:
        assert self._wider
        schema, negative_rate = self._wider.schema, self._wider.encoder.negative_rate
        return [
            load_model(task.place, task.config, schema, negative_rate) for task in self.tasks.of(run, folds)
        ]


def counted(runs: Sequence[Entry]) -> str:
    return runs[0].label if len(runs) == 1 else f"{len(runs)} models"
