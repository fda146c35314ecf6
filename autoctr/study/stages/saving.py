"""The last stage: the test scores and `best/`."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from autoctr.bundle.bundle import Bundle, blend, model_of, write_bundle
from autoctr.bundle.finish import add_test_metrics, make_bundle, quality_warnings
from autoctr.bundle.provenance import provenance_of
from autoctr.config.data import DataConfig
from autoctr.learners.base import Fit
from autoctr.learners.calibration import NO_CHANGE
from autoctr.learners.fit import calibrated
from autoctr.metrics.paired import Interval, PairedScorer, interval
from autoctr.metrics.scores import measure_rows
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.costs import seconds_to_score
from autoctr.study.ensemble import Composition, choose_on_validation
from autoctr.study.finishing.finisher import Finished
from autoctr.study.finishing.tasks import FinishingTasks
from autoctr.study.runner import TrialRunner
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.stages.finals import Finals
from autoctr.study.storage.records import BestModel, Entry, Finalist, Selection, total_costs

_LEAST_OF_TIME, _MOST_OF_TIME = 0.01, 0.12


class Saving(Stage):
    """Makes the best of whatever is stored. `finishes` give a leader's finished model, the best way first."""

    def __init__(self, search: Search, finishes: Sequence[Callable[[Entry], Finished | None]]) -> None:
        super().__init__(search)
        self.finishes = finishes

    def reserve(self, available: Budget) -> float:
        """To choose the blend, score the test rows, save, and write the report."""
        leaders = self.search.contenders()[: 1 + self.settings.ensemble_size]
        seconds = _LEAST_OF_TIME * self.seconds + _seconds_to_blend(leaders, self.runner)
        return min(seconds, _MOST_OF_TIME * self.seconds) + self.runner.budget.for_report

    def run(self, allowance: Allowance) -> None:
        search, runner = self.search, self.runner
        runner.folder.sweep()
        if not search.finalists:  # after Ctrl-C, the runs that are stored decide
            Finals(search, self.settings.seeds).run(lambda: runner.budget.timer(0))
        leader = search.finalists[0].run
        runner.folder.set_winner(leader)
        runner.delete_beaten_models()
        FinishingTasks(runner.folder, self.settings).discard_all_but(runner.candidates())
        finished = next(filter(None, (finish(leader) for finish in self.finishes)), None)
        search.selection, search.single, search.best = save_best(
            runner, search.space.data, search.finalists, finished
        )


def _has_many_valid_rows(runner: TrialRunner) -> bool:
    """Runs then keep their logits on only some, so a blend's members must score them all again."""
    return len(runner.dataset.valid) > len(runner.evaluator.rows)


def _seconds_to_blend(runs: list[Entry], runner: TrialRunner) -> float:
    valid = len(runner.dataset.valid) * _has_many_valid_rows(runner)
    return seconds_to_score(runs, valid + len(runner.dataset.test or ()))


def _chosen_in_time(leader: Entry, runner: TrialRunner) -> Composition:
    """On a large log, a blend has only as many members as there is time to score."""
    seconds = runner.budget.remaining + runner.budget.leeway if _has_many_valid_rows(runner) else math.inf

    def is_possible(runs: list[Entry]) -> bool:
        return is_within_limits(runs, runner.settings) and _seconds_to_blend(runs, runner) <= seconds

    return choose_on_validation(leader, runner.candidates(), runner, is_possible)


def save_best(
    runner: TrialRunner, data: DataConfig, finalists: list[Finalist], finished: Finished | None
) -> tuple[Selection, Bundle, Bundle]:
    """Also returns the best single run's model and `best/`. All is chosen before a test row is scored."""
    folder, dataset, leader = runner.folder, runner.dataset, finalists[0].run
    chosen = finished.chosen if finished else _chosen_in_time(leader, runner)
    single = _bundle(leader, runner, data)
    best = validated = single if chosen.members == [leader] else _validated(chosen, runner, data)
    blend_calibrator = model_of(validated).calibrator if chosen.members[1:] else NO_CHANGE
    if finished:
        config = validated.config.with_finish(finished.finish)
        best = Bundle(config, finished.dataset.encoder, finished.model, validated.metrics)
        if finished.out_of_fold:
            best.metrics["out_of_fold"] = finished.out_of_fold
        elif chosen.members[1:]:
            finished.model.calibrator = blend_calibrator
    logits = add_test_metrics(best, finished.dataset if finished else dataset)
    single_logits = None if best is single else add_test_metrics(single, dataset)
    best.provenance = provenance_of(finished.dataset if finished else dataset)
    write_bundle(best, folder.best)
    costs = total_costs(finished.costs if finished else chosen.members)
    model = BestModel(
        config=best.config.to_document(),
        members=chosen.members,
        weights=chosen.weights,
        finish=best.config.finish.kind,
        folds=best.config.folds,
        parameters=costs.parameters or 0,
        latency_ms=costs.latency_ms or 0,
        request_ms=costs.request_ms,
        megabytes=costs.megabytes,
        metrics=best.metrics,
        blend_calibrator=blend_calibrator,
    )
    summary = Selection(
        finalists=finalists,
        ensemble=chosen.ensemble,
        single=single.metrics,
        best=best.metrics,
        warnings=[
            *(f"These scores may be too good: {leak}" for leak in dataset.summary.leaks),
            *quality_warnings(best, dataset),
        ],
        model=model,
        gaps=_gaps(leader, runner),
    )
    if logits is not None and dataset.test is not None:
        folder.store_best_test_logits(logits)
        scorer = PairedScorer(dataset.test, "auc")
        own = scorer.estimate(logits)
        summary.test_margin = interval(own, own._replace(influence=0 * own.influence)).margin
        summary.test_gain = None if single_logits is None else interval(own, scorer.estimate(single_logits))
    return summary, single, best


def _bundle(run: Entry, runner: TrialRunner, data: DataConfig) -> Bundle:
    """With the study's own `data`, which is what `train` needs to repeat it."""
    bundle = runner.folder.bundle(run)
    data = runner.dataset.pinned(data)
    bundle.config = bundle.config.model_copy(update={"data": data})
    return bundle


def _validated(chosen: Composition, runner: TrialRunner, data: DataConfig) -> Bundle:
    """The chosen model before finishing, as `train` would give it."""
    members, valid = [_bundle(run, runner, data) for run in chosen.members], runner.dataset.valid
    if len(members) == 1:
        return members[0]
    bundle = blend(members, chosen.weights)
    logits = np.average(list(map(runner.folder.logits, chosen.members)), axis=0, weights=chosen.weights)
    logits = logits if len(logits) == len(valid) else model_of(bundle).logits(valid)
    result = Fit(model_of(bundle), bundle.config, measure_rows(logits, valid), logits)
    bundle.metrics = make_bundle(calibrated(result, runner.dataset.training), runner.dataset).metrics
    return bundle


def _gaps(leader: Entry, runner: TrialRunner) -> dict[str, Interval]:
    estimates = {
        run.key: runner.evaluator.estimate(runner.folder.logits(run)) for run in runner.folder.stored_runs()
    }
    return {key: interval(one, estimates[leader.key]) for key, one in estimates.items() if key != leader.key}
