"""The stages of a search, in order."""

from collections.abc import Callable
from typing import NamedTuple

from autoctr.data.dataset import Dataset
from autoctr.study.budget import Budget
from autoctr.study.finishing.finisher import Finisher
from autoctr.study.stages.bagging import BaggingStage
from autoctr.study.stages.base import Allowance, Search, Stage, before, run_stages
from autoctr.study.stages.finals import Finals
from autoctr.study.stages.freshness import WorthOfEvents
from autoctr.study.stages.refit import Refit, Widening
from autoctr.study.stages.saving import Saving
from autoctr.study.stages.trials import Baselines, FirstModel, LateTrials, Starts, Trials


class Plan(NamedTuple):
    searching: list[Stage]  # Ctrl-C ends these
    closing: list[Stage]  # these always run, once the workers have stopped


def plan_of(search: Search, load_wider: Callable[[], Dataset]) -> Plan:
    finisher = Finisher(search.runner, search.supervisor, load_wider)
    refit = Refit(search, finisher)
    bagging = BaggingStage(search, finisher, fallback=refit)
    return Plan(
        searching=[
            FirstModel(search),
            Widening(search, finisher, needed_by=[bagging, refit]),
            Starts(search),
            Baselines(search),
            Trials(search),
            IfBaggingFits(
                bagging,
                then=[Finals(search, seeds=1), bagging],  # the folds do the work of further seeds
                otherwise=[Finals(search, search.runner.settings.seeds), LateTrials(search), refit],
            ),
        ],
        closing=[Saving(search, finishes=[bagging.result, refit.result]), WorthOfEvents(search, finisher)],
    )


class IfBaggingFits(Stage):
    def __init__(self, bagging: BaggingStage, then: list[Stage], otherwise: list[Stage]) -> None:
        super().__init__(bagging.search)
        self.bagging, self.then, self.otherwise = bagging, then, otherwise

    def reserve(self, available: Budget) -> float:
        left = before(self.then if self.bagging.reserve(available) else self.otherwise, lambda: available)
        return (available.seconds or 0) - (left.seconds or 0)

    def run(self, allowance: Allowance) -> None:
        run_stages(self.then if self.bagging.fits(allowance()) else self.otherwise, allowance)
