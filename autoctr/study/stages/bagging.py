"""Bagging the best runs over folds of the training and validation rows, and blending them out of fold.

On a sample of Criteo, five folds gain 0.007 in AUC over one refit, and 0.002 over four that are averaged.
"""

from collections.abc import Sequence

from autoctr.config import finish
from autoctr.config.config import blend_of, build_config
from autoctr.data.training import at_true_rate
from autoctr.learners.bagging import Bag, join_bags, out_of_fold
from autoctr.signals import Interruption
from autoctr.study.budget import MARGIN, Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.ensemble import Composition, choose_on_validation, find_ensemble
from autoctr.study.evaluator import Evaluator
from autoctr.study.finishing.costs import MOST_OF_TIME, shortlist
from autoctr.study.finishing.finisher import Finished, Finisher, counted
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.storage.fits import stored_logits
from autoctr.study.storage.records import Entry

_FEWEST_BAGS = 3  # with time for fewer, refitting a whole blend gains more
_FITS_PER_TRIAL = 0.5  # where there is no time limit
# Many validation rows choose a blend about as well as folds do, so more trials are then worth more than bags.
_MANY_VALID_ROWS, _MOST_OF_TIME_THEN = 20_000, 0.1


class BaggingStage(Stage):
    def __init__(self, search: Search, finisher: Finisher, fallback: Stage) -> None:
        super().__init__(search)
        self.finisher, self.fallback, self.folds = finisher, fallback, self.settings.folds
        self._is_wanted = self.settings.finish in ("auto", "bag") and not search.space.sample_rows
        self._is_wanted = self._is_wanted and not self.runner.dataset.why_no_folds(self.folds)

    def reserve(self, available: Budget) -> float:
        """0 unless the budget can spare enough for the fewest bags that are worth it."""
        runs = shortlist(self.search.contenders(), self.settings)[: self.settings.ensemble_size]
        if not (fewest := self._fewest(runs)):
            return 0
        gains_little = len(self.runner.dataset.valid) > _MANY_VALID_ROWS and self.settings.finish == "auto"
        most = (_MOST_OF_TIME_THEN if gains_little else MOST_OF_TIME) * self.seconds
        costs, leeway = self.finisher.costs, self.runner.budget.leeway
        if costs.seconds(fewest, self.folds) > most:
            return 0
        return min(costs.seconds(runs, self.folds), most) + leeway

    def fits(self, budget: Budget) -> bool:
        candidates = self.runner.candidates() if self._is_wanted else []
        fewest = self._fewest(self._shortlist(candidates[0])) if candidates else []
        wider = self.finisher.widen() if fewest and self._can_afford(fewest, budget) else None
        return wider is not None and not wider.why_no_folds(self.folds)

    def _fewest(self, shortlisted: Sequence[Entry]) -> Sequence[Entry]:
        """The runs without which bagging is not worth it. Empty if there is to be no bagging."""
        runs = shortlisted[: 1 if self.settings.finish == "bag" else _FEWEST_BAGS]
        served = [*runs[: None if self.settings.ensemble else 1]] * self.folds
        can_be_repeated = all(run.schedule and not run.setting("train", "sample_rows") for run in runs)
        is_possible = self.finisher.is_possible and is_within_limits(served, self.settings)
        return runs if self._is_wanted and is_possible and can_be_repeated else []

    def _shortlist(self, leader: Entry) -> list[Entry]:
        """What the blend on the validation rows chose comes first within each family."""
        runs = [run for run in self.runner.candidates() if not run.setting("train", "sample_rows")]
        ensemble = choose_on_validation(leader, runs, self.runner).ensemble
        firsts = [leader, *(ensemble.members if ensemble else []), *runs]
        return shortlist([run for run in firsts if not run.rerun_seed], self.settings)

    def _can_afford(self, runs: Sequence[Entry], budget: Budget, pace: float = 1) -> bool:
        """Without a time limit, fits are counted, so that the search can be repeated exactly."""
        if budget.seconds is None:
            is_asked_for = self.settings.finish == "bag" and len(runs) <= self.settings.ensemble_size
            return is_asked_for or len(runs) * self.folds <= _FITS_PER_TRIAL * len(
                self.runner.folder.trials()
            )
        costs, unfinished = self.finisher.costs, self.finisher.tasks.unfinished(runs, self.folds)
        seconds = pace * costs.seconds_to_fit(unfinished, self.folds) + costs.seconds_to_save(
            runs, self.folds
        )
        return seconds <= budget.remaining

    def run(self, allowance: Allowance) -> None:
        leader = self.search.finalists[0].run
        self._bag_in_rounds(leader, allowance())
        if not self.finisher.is_bagged(leader):
            self.fallback.run(allowance)

    def _bag_in_rounds(self, leader: Entry, budget: Budget) -> None:
        """Each round takes the runs that now seem to fit, at the pace that the last round showed."""
        finisher, costs, folds, pace = self.finisher, self.finisher.costs, self.folds, 1.0
        waiting = [run for run in self._shortlist(leader) if is_within_limits([run] * folds, self.settings)]
        bagged: list[Entry] = []
        while True:
            added: list[Entry] = []
            for run in waiting:
                if self._can_afford([*bagged, *added, run], budget, pace):
                    added.append(run)
            if not added:
                return
            self.listener.note(
                f"Bagging {counted(added)} over {folds} folds of the training and validation rows."
            )
            expected = costs.seconds_to_fit(finisher.tasks.unfinished(added, folds), folds)
            saving, timer = costs.seconds_to_save([*bagged, *added], folds), budget.timer(None)
            finisher.fit(added, folds, budget.less(saving))
            if not finisher.is_bagged(leader):
                return
            pace = MARGIN * timer.elapsed / expected if expected else pace
            bagged += [run for run in added if finisher.tasks.finished(run, folds)]
            waiting = [run for run in waiting if run not in added]

    def result(self, leader: Entry) -> Finished | None:
        """The stored bags, chosen anew on the out-of-fold scores of many more rows than validation has."""
        finisher, folds = self.finisher, self.folds
        if not (finisher.is_bagged(leader) and (wider := finisher.widen())):
            if self.settings.finish == "bag" and not isinstance(self.search.stopped, Interruption):
                self.listener.note(
                    "There is no bagging: the best run's folds do not fit the time, or the limits."
                )
            return None
        data, ready = wider.training, finisher.ready(folds)
        evaluator = Evaluator(at_true_rate(data.train, data.negative_rate), self.settings.metric)
        logits = {
            run.key: out_of_fold([stored_logits(task.place) for task in finisher.tasks.of(run, folds)], data)
            for run in ready.runs
        }
        pool = sorted(ready.runs, key=lambda run: -evaluator.score(evaluator.select(logits[run.key])))
        selected = [evaluator.select(logits[run.key]) for run in pool]
        ensemble = find_ensemble(pool, selected, evaluator, self.settings, ready.are_within_limits)
        chosen = Composition(pool[0], ensemble and ensemble.model_copy(update={"is_out_of_fold": True}))
        members, bagging = chosen.members, finish.Bagging(folds=folds)
        config = blend_of([build_config(run.config or {}) for run in members], chosen.weights)
        bags = [Bag(finisher.models(run, folds), logits[run.key]) for run in members]
        bagged = join_bags(config.with_finish(bagging), bags, data)
        return Finished(chosen, bagging, wider, bagged.model, ready.costs_of(members), bagged.valid)
