"""The base of the executors that run trials in other processes, and replace workers that die."""

from abc import abstractmethod

from autoctr.errors import AutoCTRError
from autoctr.study.budget import Budget
from autoctr.study.execution.executor import Executor


class WorkerPool(Executor):
    """Its workers take trials by themselves, until the coordinator closes the `LiveFolder`."""

    _deaths = _ended = 0

    @abstractmethod
    def refill(self) -> list[str]:
        """Start missing workers, and return the causes of new deaths. Raises a worker's own error."""

    def supervise(self, ended: int) -> None:
        """Refill, but give up on workers that keep dying while no trial ends."""
        if ended != self._ended:
            self._ended, self._deaths = ended, 0
        for cause in self.refill():
            self._deaths += 1
            if self._deaths > 3 * self.size + 2:
                raise AutoCTRError(
                    f"Workers died {self._deaths} times without ending a trial. The last: {cause}"
                )

    def advance(self, ended: int, budget: Budget, first_validation: Budget) -> bool:
        self.supervise(ended)
        return False

    def will_start_trial(self, *, is_idle: bool) -> bool:
        return self.size > 0 and is_idle
