"""A backtest as a table."""

from autoctr.backtesting.result import TABLE_NOTE, Backtest, Period
from autoctr.console.text import metrics_line, say, say_table


def period_line(period: Period) -> str:
    known = {key: score for key, score in period.scores["retrained"].items() if score is not None}
    return f"{period.name}  {metrics_line(known)}"


def say_backtest(found: Backtest) -> None:
    """In two tables, which fit a narrow terminal."""
    header, rows = found.table()
    for columns in (slice(1, 6), slice(6, None)):
        if any(any(row[columns][-2:]) for row in rows):
            say()
            say_table([header[0], *header[columns]], [[row[0], *row[columns]] for row in rows], header[1:])
    say(f"\n{TABLE_NOTE}\n")
    for finding in found.findings.values():
        say(finding)
