"""Refitting the members of the best blend on the training and validation rows."""

from collections.abc import Callable, Sequence

from optuna.trial import TrialState

from autoctr.config.finish import REFIT
from autoctr.config.train import LARGE_LOG
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.hardware import thread_count
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.ensemble import choose_on_validation
from autoctr.study.finishing.costs import MOST_OF_TIME, shortlist
from autoctr.study.finishing.finisher import Finished, Finisher, counted
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.storage.records import Entry

# Of a refit, as a share of the score. In time it also brings the newest rows, which are worth most.
_USUAL_GAIN, _USUAL_GAIN_IN_TIME = 0.004, 0.01


class Widening(Stage):
    """Reads the log again for finishing. This comes early, so that the trials are planned around its time."""

    def __init__(self, search: Search, finisher: Finisher, needed_by: Sequence[Stage]) -> None:
        super().__init__(search)
        self.finisher, self.needed_by = finisher, needed_by

    def run(self, allowance: Allowance) -> None:
        if self.seconds and any(stage.reserve(self.runner.budget) for stage in self.needed_by):
            self.finisher.widen()


class Refit(Stage):
    def __init__(self, search: Search, finisher: Finisher) -> None:
        super().__init__(search)
        self.finisher = finisher
        self._planned: dict[str, list[Entry]] = {}  # the members, by their leader's key

    def reserve(self, available: Budget) -> float:
        """Before the finals it is a guess from the leaders. Leeway is for the last trial to stop."""
        if not self.finisher.is_possible or not (leaders := self.search.contenders()):
            return 0
        costs, leeway, most = self.finisher.costs, self.runner.budget.leeway, MOST_OF_TIME * self.seconds
        if self.search.finalists:
            leader = self.search.finalists[0].run
            if leader.key not in self._planned:
                self._planned[leader.key] = self._members(leader, available)
            members = self._planned[leader.key]
            return costs.seconds(members, None) + 2 * leeway if members else 0
        if self._is_overtaken(leaders[0]):
            return 0
        members = shortlist(leaders, self.settings)[: costs.most_members]
        if self.search.space.sample_rows:
            members = [self._on_all_rows(leaders[0])]
        # The leader's refit is worth more than the last trials, however long it takes.
        alone = (costs.seconds([run], None) for run in (*members[:1], *leaders))
        left = self._time_for(members[:1], available).remaining
        least = next((own + leeway for own in alone if own <= left), 0)
        return least and max(least, min(costs.seconds(members, None) + leeway, most))

    def _is_overtaken(self, leader: Entry) -> bool:
        """By a running trial, further than a refit could make up. On a large log it needs a whole pass."""
        if len(self.runner.dataset.train) < LARGE_LOG:
            return False
        best, sign = leader.valid[self.settings.metric], -1 if self.settings.metric == "logloss" else 1
        study = self.runner.folder.study
        listed = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])  # whose curves may lag
        running = (study._storage.get_trial(one._trial_id) for one in listed)
        scores = (score for trial in running for score in trial.intermediate_values.values())
        return any(sign * (score - best) > _USUAL_GAIN_IN_TIME * best for score in scores)

    def _on_all_rows(self, run: Entry) -> Entry:
        """As the finals are expected to leave it."""
        rows = len(self.runner.dataset.train)
        seconds = run.seconds * rows / (run.setting("train", "sample_rows") or rows)
        config = (run.config or {}) | {"train": {"threads": thread_count()}}
        return run.model_copy(update={"seconds": seconds, "config": config})

    def run(self, allowance: Allowance) -> None:
        budget, finisher = allowance(), self.finisher
        if (members := self._members(self.search.finalists[0].run, budget)) and finisher.widen():
            self.listener.note(f"Refitting {counted(members)} on the training and validation rows.")
            budget = self._time_for(members, budget).less(finisher.costs.seconds_to_save(members, None))
            finisher.fit(members, None, budget)

    def _time_for(self, runs: list[Entry], budget: Budget) -> Budget:
        """One refit gains so much over none that it may use the leeway, unless time is up already."""
        return budget if runs[1:] or budget.out_of_time() else budget.extended(self.runner.budget.leeway)

    def _members(self, leader: Entry, budget: Budget) -> list[Entry]:
        """The leader, and then the others of the best blend that there is time to refit."""
        finisher, costs = self.finisher, self.finisher.costs

        def is_possible(served: list[Entry], runs: list[Entry]) -> bool:
            seconds = costs.seconds_to_fit(finisher.tasks.unfinished(runs, None), None)
            seconds += costs.seconds_to_save(runs, None)
            can_be_repeated, left = all(run.schedule for run in runs), self._time_for(runs, budget).remaining
            return can_be_repeated and is_within_limits(served, self.settings) and seconds <= left

        # A leader that time has kept to a sample would only get another sample of the same size.
        is_pointless = leader.setting("train", "sample_rows") or finisher.is_bagged(leader)
        if not finisher.is_possible or is_pointless or not leader.schedule:
            return []
        if not (first := self._leader_among(leader, lambda run: is_possible([run], [run]))):
            return []

        def after_first(runs: list[Entry]) -> list[Entry]:
            return [first, *(run for run in runs if run.key != first.key)]

        runs = self.runner.candidates()
        chosen = choose_on_validation(
            first, runs, self.runner, lambda own: is_possible(own, after_first(own))
        )
        return after_first(chosen.members)

    def _leader_among(self, leader: Entry, is_allowed: Callable[[Entry], object]) -> Entry | None:
        """The leader or else the best allowed run, unless that is too far behind for a refit to make up."""
        runner = self.runner
        run = next(filter(is_allowed, [leader, *runner.candidates()]), None)
        if run is None or run is leader:
            return run
        best, own = (runner.evaluator.score(runner.folder.logits(one)) for one in (leader, run))
        gain = _USUAL_GAIN_IN_TIME if runner.dataset.training.split_by == "time" else _USUAL_GAIN
        return run if best - own <= gain * abs(best) else None

    def result(self, leader: Entry) -> Finished | None:
        """The best blend of the refits that are stored."""
        finisher = self.finisher
        first = self._leader_among(leader, lambda run: finisher.tasks.finished(run, None))
        if not (first and (wider := finisher.widen())):
            return None
        ready = finisher.ready(None)
        chosen = choose_on_validation(first, ready.runs, self.runner, ready.are_within_limits)
        models = [finisher.models(run, None)[0] for run in chosen.members]
        model = EnsembleModel(models, chosen.weights) if models[1:] else models[0]
        return Finished(chosen, REFIT, wider, model, ready.costs_of(chosen.members))
