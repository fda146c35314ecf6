"""The Stage interface, what the stages of one search share, and how a list of them divides the time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from autoctr.bundle.bundle import Bundle
from autoctr.signals import Interruption
from autoctr.space.space import Space
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.execution.supervisor import Supervisor
from autoctr.study.runner import TrialRunner
from autoctr.study.stopping import Stop
from autoctr.study.storage.records import Entry, Finalist, Selection, ranked

Allowance = Callable[[], Budget]  # a function, because the later stages' needs change with the leaders


@dataclass
class Search:
    space: Space  # fitted to the data
    runner: TrialRunner
    supervisor: Supervisor

    # What the stages have found so far.
    stopped: Stop | Interruption | None = None
    finalists: list[Finalist] = field(default_factory=list)  # best first
    selection: Selection | None = None
    single: Bundle | None = None  # the first finalist's model
    best: Bundle | None = None

    def contenders(self) -> list[Entry]:
        """The trials and baselines that gave a model within the limits, best first."""
        folder, settings = self.runner.folder, self.runner.settings
        baselines = (one for one in folder.record.baselines.values() if is_within_limits([one], settings))
        return ranked([*folder.trials(), *baselines], settings.metric)


class Stage(ABC):
    def __init__(self, search: Search) -> None:
        self.search, self.runner = search, search.runner
        self.settings, self.listener = search.runner.settings, search.runner.listener
        self.seconds = search.runner.budget.seconds or 0  # of the whole search

    def reserve(self, available: Budget) -> float:
        """The seconds of `available` that earlier stages must leave. Asked only under a time limit."""
        return 0

    @abstractmethod
    def run(self, allowance: Allowance) -> None: ...


def before(stages: Sequence[Stage], allowance: Allowance) -> Budget:
    """What is left for the work that precedes these stages. The last one has the first claim."""
    budget = allowance()
    for stage in reversed(stages if budget.seconds is not None else ()):
        budget = budget.less(stage.reserve(budget))
    return budget


def run_stages(stages: Sequence[Stage], allowance: Allowance) -> None:
    for place, stage in enumerate(stages):
        stage.run(partial(before, stages[place + 1 :], allowance))
        stage.search.supervisor.interrupts.raise_again()
