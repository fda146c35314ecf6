"""How a search ends: the leaderboard, the winner's test score and the next commands."""

import shlex
from collections import Counter

from autoctr.report.text import metrics_line, say, say_fact, say_table
from autoctr.study.records import ranked
from autoctr.study.search import SearchResult

_TRIALS_SHOWN = 8


def say_result(result: SearchResult, best_possible_auc: float | None) -> None:
    outcomes = Counter(entry.outcome for entry in result.trials)
    say(f"\nStopped: {result.stopped}.")
    say(f"Trials: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.most_common())}.\n")
    board = ranked([*ranked(result.trials)[:_TRIALS_SHOWN], *result.baselines])
    header = ("trial", "model", "valid AUC", "logloss", "parameters", "seconds")
    rows = [
        (
            "baseline" if entry.trial is None else entry.trial,
            entry.name + (" (cut short)" if entry.outcome == "cut short" else ""),
            f"{entry.valid['auc']:.4f}",
            f"{entry.valid['logloss']:.4f}",
            f"{entry.parameters:,}",
            f"{entry.seconds:.1f}",
        )
        for entry in board
    ]
    say_table(header, rows, numeric=header[2:])
    say()
    say_fact("Winner", f"trial {result.winner.trial}, {result.winner.name}")
    test = result.best.metrics.get("test")
    ceiling = (
        f" (the best possible AUC on these simulated rows is {best_possible_auc:.4f})"
        if best_possible_auc
        else ""
    )
    say_fact(
        "Test", metrics_line(test) + ceiling if test else "no test rows, so the winner's score is optimistic"
    )
    if board[0].trial is None:
        say_fact(
            "Note",
            f"baseline {board[0].name} beat every trial. Search longer, or `autoctr train {board[0].name}`.",
        )
    study = shlex.quote(str(result.folder))
    say("\nNext:")
    say(f"  autoctr predict {shlex.quote(str(result.folder / 'best'))} NEW_ROWS.csv -o scores.csv")
    say(f"  autoctr export {study} -o best.yaml")
    say(f"  autoctr dashboard {study}")
