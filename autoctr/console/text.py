"""Terminal output. Names and values from users' files are never read as markup or control codes."""

import math
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autoctr.config.config import Config
from autoctr.config.train import METRIC_NAMES
from autoctr.data.summary import DatasetSummary
from autoctr.errors import plain

_PIPE_WIDTH = 160


def console(*, stderr: bool = False) -> Console:
    screen = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not screen.is_terminal:
        screen.width = _PIPE_WIDTH
    return screen


def say(text: str = "", style: str = "") -> None:
    console().print(Text(plain(text), style), soft_wrap=True)


def say_fact(name: str, fact: object) -> None:
    say(f"{name:<8}{fact}")


def say_warning(warning: str) -> None:
    console(stderr=True).print(Text(f"Warning: {plain(warning)}", "yellow"), soft_wrap=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in header:
        table.add_column(Text(plain(name)), justify="right" if name in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console().print(table)


def json_numbers(values: Mapping[str, Any]) -> dict[str, Any]:
    """With too few clicks an interval is infinite, which JSON cannot hold."""
    return {
        key: None if isinstance(one, float) and not math.isfinite(one) else one for key, one in values.items()
    }


def metrics_line(metrics: Mapping[str, Any], auc_margin: float | None = None) -> str:
    parts = [f"{name} {metrics[key]:.4f}" for key, name in METRIC_NAMES.items() if key in metrics]
    if auc_margin is not None:
        parts[0] += f" ± {auc_margin:.4f}"
    if "predicted_over_observed" in metrics:
        parts.append(f"predicted/observed {metrics['predicted_over_observed']:.3f}")
    return ", ".join(parts)


def say_labels(metrics: Mapping[str, Any]) -> None:
    """A line for each of several labels."""
    from autoctr.metrics.scores import metrics_by_label  # SciPy is slow to import

    for name, own in metrics_by_label(metrics).items():
        say_fact("", f"{name}: {metrics_line(own)}")


def say_offset(column: str | None, found: Mapping[str, Any] | None) -> None:
    """How a model compares with the column of `data.offset`, if it has one."""
    if found:
        from autoctr.bundle.offset import offset_sentence  # SciPy is slow to import

        say_fact("Offset", offset_sentence(column, found))


def short_path(path: str) -> str:
    is_here = Path(path).is_absolute() and Path(path).anchor == Path.cwd().anchor
    return min(path, os.path.relpath(path) if is_here else path, key=lambda text: text.count(os.sep))


def say_data(summary: DatasetSummary) -> None:
    kinds = [column.kind for column in summary.columns if column.kind != "label"]
    columns = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    say_fact("Data", f"{short_path(summary.source)}: label '{summary.label}'; columns: {columns}")
    say_fact("Split", summary.split)
    counts = (
        f"{rows:,} {name} ({summary.shown_click_rate(name)} clicks)" for name, rows in summary.rows.items()
    )
    say_fact("Rows", ", ".join(counts))
    for note in summary.notes:
        say_fact("Note", note)


def say_search_settings(space: str, parameters: int, metric: str, budget: object, study: Path) -> None:
    say_fact("Space", f"{space}, {parameters} parameters")
    say_fact("Metric", f"validation {METRIC_NAMES[metric]}; test rows are scored after the choice")
    say_fact("Budget", budget)
    say_fact("Study", f"{study}\n")


def say_unseen(shares: Mapping[str, float]) -> None:
    ordered = sorted(shares.items(), key=lambda item: -item[1])
    found = ", ".join(
        f"{name} {share:.1%}" if share >= 0.001 else f"{name} <0.1%" for name, share in ordered if share
    )
    say(f"Values that were unseen or rare in training: {found or 'none'}.")


def predict_command(bundle: Path, config: Config) -> str:
    events = " --events RECENT_EVENTS.csv" if config.uses_recency else ""
    return f"autoctr predict {shlex.quote(str(bundle))} NEW_ROWS.csv{events} -o scores.csv"
