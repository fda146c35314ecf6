"""The Executor interface, and the executor that runs trials in the coordinator's own process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from autoctr.study.budget import Budget
from autoctr.study.execution.worker import Worker

Result = TypeVar("Result")


def run_here(tasks: Sequence[Callable[[], Result]], budget: Budget) -> Iterator[Result]:
    return (task() for task in tasks if not budget.out_of_time())


class Executor(ABC):
    size = 1  # how many trials it can run at a time
    local_size = 1  # how many tasks `map` runs at a time
    is_exhausted = False  # one of its workers has found no untried config

    @abstractmethod
    def advance(self, ended: int, budget: Budget, first_validation: Budget) -> bool:
        """Keep trials running. Returns False if the caller should wait before it calls again.

        `ended` is the number of trials that the study has recorded so far.
        """

    def will_start_trial(self, *, is_idle: bool) -> bool:
        """Whether stopping now would prevent a first model. `is_idle` says that no trial is running."""
        return True

    def spare_threads(self) -> int | None:
        """How many threads the coordinator may use while trials run. None means all."""
        return None

    def map(self, tasks: Sequence[Callable[[], Result]], budget: Budget) -> Iterator[Result]:
        """Start the tasks in order on this machine, and yield their results as they come, within the budget.

        It takes the workers away from the trials for good.
        """
        return run_here(tasks, budget)

    def close(self) -> None:  # noqa: B027
        """Stop the workers, if there are any. Safe to repeat."""


class InProcessExecutor(Executor):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def advance(self, ended: int, budget: Budget, first_validation: Budget) -> bool:
        sampler = self._worker.sampler
        entry = self._worker.run_trial(budget.out_of_time, first_validation.out_of_time)
        if sampler.is_exhausted and sampler.too_slow and not self._worker.runner.folder.has_model():
            sampler.is_exhausted, sampler.too_slow = False, set()  # the slow config is the only one left
        self.is_exhausted = sampler.is_exhausted
        return entry is not None
