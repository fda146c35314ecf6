"""A search on the terminal: its trials as they end, then the leaderboard, scores and next commands."""

import shlex
from collections import Counter

from autoctr.config.train import METRIC_NAMES
from autoctr.console.progress import Progress
from autoctr.console.text import (
    metrics_line,
    predict_command,
    say,
    say_fact,
    say_labels,
    say_offset,
    say_table,
)
from autoctr.metrics.scores import metrics_by_label
from autoctr.study.listener import Listener
from autoctr.study.result import SearchResult
from autoctr.study.storage.records import BestModel, Ensemble, Entry, Selection, ranked

_TRIALS_SHOWN = 8


class SearchProgress(Progress, Listener):
    def __init__(self, *, verbose: bool, metric: str = "auc") -> None:
        super().__init__(verbose=verbose)
        self.metric = metric

    def ended(self, entry: Entry) -> None:
        who = "baseline" if entry.trial is None else f"trial {entry.trial}"
        score = f"{METRIC_NAMES[self.metric]} {entry.valid[self.metric]:.4f}" if entry.valid else ""
        reason = f": {entry.reason}" if entry.reason else f", {entry.rerun}" if entry.rerun else ""
        self.note(f"{who:<10}{entry.outcome:<11}{score:<10}{entry.seconds:>7.1f} s  {entry.name}{reason}")


def say_result(result: SearchResult, best_possible_auc: float | None) -> None:
    selection, best = _selection(result)
    outcomes = Counter(entry.outcome for entry in result.trials)
    say(f"\nStopped: {result.stopped}.")
    say(f"Trials: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.most_common())}.\n")
    _say_leaderboard(result, selection)
    say("Each ± is a 95% interval. Gaps are to the best single run, for the runs whose models were kept.\n")
    if (seeds := len(result.finalists[0].scores)) > 1:
        first, *others = result.finalists
        means = [f"{first.run.label} {first.mean:.4f}", *(f"{one.run.label} {one.gap}" for one in others)]
        say_fact("Finals", f"mean of {seeds} seeds: {', '.join(means)}")
    say_fact("Single", f"the best single run is {result.winner.title}")
    if result.ensemble:
        _say_ensemble(result.ensemble, METRIC_NAMES[result.metric])
    say_fact("Winner", best.description)
    if len(best.members) > 1:
        for member, weight in zip(best.members, best.weights, strict=True):
            say_fact("", f"{weight:>4.0%} {member.title}")
    if best.request_ms or best.megabytes:
        say_fact("Serving", best.serving_costs)
    before = {"none": "", "refit": ", before refitting", "bag": ", before bagging"}[best.finish]
    say_fact("Valid", metrics_line(best.metrics["valid"]) + before)
    say_labels(best.metrics["valid"])
    if "out_of_fold" in best.metrics:
        say_fact("Folds", f"{metrics_line(best.metrics['out_of_fold'])}, out of fold")
    _say_test(selection)
    say_offset(
        result.best.config.data.offset, best.metrics.get("test_offset", best.metrics.get("valid_offset"))
    )
    if selection.freshness:
        say_fact("Fresh", str(selection.freshness))
    if best_possible_auc:
        say_fact("Ceiling", f"the best possible AUC on these simulated test rows is {best_possible_auc:.4f}")
    if result.winner.trial is None:
        say_fact("Note", f"baseline {result.winner.name} beat every trial, so a longer search may gain more.")
    elif names := [
        one.name for one in result.baselines if one.has_model and one.had_less_than(result.winner)
    ]:
        say_fact("Note", f"no fair comparison with {', '.join(names)}: too little time, or too few rows.")


def say_next_steps(result: SearchResult) -> None:
    if result.report:
        say_fact("Report", result.report)
    study, (_, best) = shlex.quote(str(result.folder)), _selection(result)
    say("\nNext:")
    say(f"  {predict_command(result.folder / 'best', result.best.config)}")
    say(f"  autoctr export {study} -o best.yaml")
    say(f"  autoctr dashboard {study}")
    say(f"  autoctr ablate {study} --time 10m")
    say(f"\n{result.folder / 'best'} holds the winner: {best.description}.")


def _selection(result: SearchResult) -> tuple[Selection, BestModel]:
    assert result.selection and result.selection.model
    return result.selection, result.selection.model


def _say_leaderboard(result: SearchResult, selection: Selection) -> None:
    board = ranked([*ranked(result.trials, result.metric)[:_TRIALS_SHOWN], *result.baselines], result.metric)
    within = [key for key in ("group_auc", "request_auc") if any(key in entry.valid for entry in board)]
    first, *others = dict.fromkeys([result.metric, "auc", *within, "logloss"])
    header = ("trial", "model", f"valid {METRIC_NAMES[first]}", "gap", *(METRIC_NAMES[one] for one in others))
    labels = list(dict.fromkeys(name for entry in board for name in metrics_by_label(entry.valid)))
    header += tuple(f"{METRIC_NAMES[first]} {name}" for name in labels)
    keys = [*others, *(f"{first}_{name}" for name in labels)]
    header += ("pred/obs", "parameters", "seconds")
    rows = [
        (
            "baseline" if entry.trial is None else entry.trial,
            entry.name + (" (cut short)" if entry.outcome == "cut short" else ""),
            f"{entry.valid[first]:.4f}",
            str(selection.gaps.get(entry.key, "")).replace(" ", ""),
            *(f"{entry.valid[metric]:.4f}" if metric in entry.valid else "" for metric in keys),
            f"{ratio:.3f}" if (ratio := entry.valid.get("predicted_over_observed")) else "",
            f"{entry.parameters:,}",
            f"{entry.seconds:.1f}",
        )
        for entry in board
    ]
    say_table(header, rows, numeric=header[2:])


def _say_test(selection: Selection) -> None:
    if not (test := selection.best.get("test")):
        say_fact("Test", "no test rows, so the validation score is optimistic")
        return
    say_fact("Test", metrics_line(test, selection.test_margin))
    say_labels(test)
    if selection.test_gain:
        single = metrics_line(selection.single["test"])
        say_fact("", f"AUC {selection.test_gain} over the best single run, which has {single}")


def _say_ensemble(ensemble: Ensemble, metric: str) -> None:
    """The bar for taking a blend is lower than a 95% interval's, so none is shown."""
    verdict = "taken" if ensemble.is_taken else "too little to take it"
    if ensemble.worsens_logloss:
        verdict = "not taken, since its logloss is clearly worse"
    rows = "out-of-fold" if ensemble.is_out_of_fold else "validation"
    gains = f"{ensemble.gain:+.4f} in {rows} {metric}"
    if ensemble.gain_within_requests is not None:
        gains += f" and {ensemble.gain_within_requests:+.4f} within requests"
    say_fact("Blend", f"{len(ensemble.members)} models gain {gains}: {verdict}")
