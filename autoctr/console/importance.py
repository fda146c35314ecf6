"""The permutation importance of columns, as a table and as JSON."""

from dataclasses import asdict
from typing import Any

from autoctr.bundle.importance import Importance
from autoctr.config.train import METRIC_NAMES
from autoctr.console.text import json_numbers, say, say_table


def say_importance(found: Importance) -> None:
    header = ["column", f"cost in {METRIC_NAMES[found.metric]}", "95% interval"]
    rows = [
        [name, f"{loss.loss:+.4f}", f"{loss.low:+.4f} to {loss.high:+.4f}"]
        for name, loss in found.losses.items()
    ]
    say(f"\nEach column was shuffled in turn among {found.rows:,} rows.")
    say_table(header, rows, numeric=header[1:])
    say(found.advice)


def importance_json(found: Importance) -> dict[str, Any]:
    losses = {name: json_numbers(loss._asdict()) for name, loss in found.losses.items()}
    return asdict(found) | {"losses": losses}
