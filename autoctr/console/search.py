"""A search on the terminal: its trials as they end, then the leaderboard, scores and next commands."""

import shlex
from collections import Counter

from autoctr.bundle.bundle import Bundle
from autoctr.config.train import METRIC_NAMES
from autoctr.console.progress import Progress
from autoctr.console.text import metrics_line, say, say_fact, say_table
from autoctr.study.listener import Listener
from autoctr.study.selection.finalize import SearchResult
from autoctr.study.storage.records import Ensemble, Entry, ranked, run_name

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
    outcomes = Counter(entry.outcome for entry in result.trials)
    say(f"\nStopped: {result.stopped}.")
    say(f"Trials: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.most_common())}.\n")
    _say_leaderboard(result)
    say()
    if len(result.finalists[0].scores) > 1:
        means = ", ".join(f"trial {one.run.trial} {one.mean:.4f}" for one in result.finalists)
        say_fact("Finals", f"mean of {len(result.finalists[0].scores)} seeds: {means}")
    say_fact("Winner", f"{run_name(result.winner)}, {result.winner.name}")
    _say_test(result.single)
    if result.ensemble:
        _say_ensemble(result.ensemble, METRIC_NAMES[result.metric])
    if result.best is not result.single:
        _say_test(result.best)
    if best_possible_auc:
        say_fact("Ceiling", f"the best possible AUC on these simulated test rows is {best_possible_auc:.4f}")
    top = ranked([*result.trials, *result.baselines], result.metric)[0]
    if top.trial is None:
        say_fact(
            "Note", f"baseline {top.name} beat every trial. Search longer, or `autoctr train {top.name}`."
        )


def say_next_steps(result: SearchResult) -> None:
    if result.report:
        say_fact("Report", result.report)
    study = shlex.quote(str(result.folder))
    say("\nNext:")
    say(f"  autoctr predict {shlex.quote(str(result.folder / 'best'))} NEW_ROWS.csv -o scores.csv")
    say(f"  autoctr export {study} -o best.yaml")
    say(f"  autoctr dashboard {study}")


def _say_leaderboard(result: SearchResult) -> None:
    board = ranked([*ranked(result.trials, result.metric)[:_TRIALS_SHOWN], *result.baselines], result.metric)
    metrics = list(dict.fromkeys([result.metric, "auc", "logloss"]))
    first, *others = (METRIC_NAMES[metric] for metric in metrics)
    header = ("trial", "model", f"valid {first}", *others, "parameters", "seconds")
    rows = [
        (
            "baseline" if entry.trial is None else entry.trial,
            entry.name + (" (cut short)" if entry.outcome == "cut short" else ""),
            *(f"{entry.valid[metric]:.4f}" for metric in metrics),
            f"{entry.parameters:,}",
            f"{entry.seconds:.1f}",
        )
        for entry in board
    ]
    say_table(header, rows, numeric=header[2:])


def _say_test(bundle: Bundle) -> None:
    test = bundle.metrics.get("test")
    say_fact("Test", metrics_line(test) if test else "no test rows, so the validation score is optimistic")


def _say_ensemble(ensemble: Ensemble, metric: str) -> None:
    trials = ", ".join(dict.fromkeys(str(member.trial) for member in ensemble.members))
    verdict = "so it is saved as best/" if ensemble.is_taken else "which is not clear, so best/ is the winner"
    say_fact(
        "Blend",
        f"{len(ensemble.members)} models of trials {trials} gain {ensemble.gain:.4f} ± "
        f"{ensemble.standard_error:.4f} in validation {metric}, {verdict}",
    )
