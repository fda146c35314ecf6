"""Workers that a search starts and looks after. One that dies is replaced, and the others never notice."""

from abc import ABC, abstractmethod

from autoctr.errors import AutoCTRError


class Crew(ABC):
    size: int
    is_exhausted = False  # a worker has found no untried config
    _deaths = _trials = 0

    @abstractmethod
    def tend(self) -> list[str]:
        """Start the workers that are due, and give the causes of new deaths. Raises a worker's own error."""

    @abstractmethod
    def close(self) -> None: ...

    def check(self, trials: int) -> None:
        """Tend, but give up on workers that only die. `trials` is how many have been settled."""
        if trials != self._trials:
            self._trials, self._deaths = trials, 0
        for cause in self.tend():
            self._deaths += 1
            if self._deaths > 3 * self.size + 2:
                raise AutoCTRError(
                    f"Workers died {self._deaths} times without ending a trial. The last: {cause}"
                )
