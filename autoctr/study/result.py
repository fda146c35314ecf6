"""A search's result as a DataFrame, and as tables for a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autoctr.bundle.notebook import html_table, metrics_table
from autoctr.study.storage.records import Entry, ranked

if TYPE_CHECKING:
    import pandas as pd

    from autoctr.study.stages.saving import SearchResult

_RUNS_SHOWN = 10


def trials_frame(result: SearchResult) -> pd.DataFrame:
    import pandas as pd

    params: dict[int | None, dict[str, Any]] = {trial.number: trial.params for trial in result.study.trials}
    shown = {"parameters", "latency_ms", "seconds", "reason"}
    shown |= {key for key in ("request_ms", "megabytes") if any(one.costs()[key] for one in result.trials)}
    parts: list[list[dict[str, Any]]] = [
        [{"trial": one.trial, "name": one.name, "outcome": str(one.outcome)} for one in result.trials],
        [{f"valid_{name}": value for name, value in one.valid.items()} for one in result.trials],
        [one.model_dump(include=shown) for one in result.trials],
        [{f"params_{name}": value for name, value in params[one.trial].items()} for one in result.trials],
    ]
    return pd.concat(map(pd.DataFrame, parts), axis="columns")


def result_html(result: SearchResult) -> str:
    model = result.selection and result.selection.model
    facts = [
        ("Winner", model.description if model else result.winner.title),
        ("Study", result.folder),
        ("Trials", len(result.trials)),
        ("Stopped", result.stopped),
        *(("Warning", warning) for warning in result.warnings),
    ]
    runs = ranked([*ranked(result.trials, result.metric)[:_RUNS_SHOWN], *result.baselines], result.metric)
    metrics = list(dict.fromkeys([result.metric, "auc", "logloss"]))

    def line(run: Entry) -> list[object]:
        return [run.label, run.name, *map(run.valid.get, metrics), run.parameters, f"{run.seconds:.1f}"]

    header = ["run", "model", *(f"valid {name}" for name in metrics), "parameters", "seconds"]
    return (
        html_table("Search", (), facts)
        + metrics_table("The winner's metrics", result.best.metrics)
        + html_table("The best runs", header, map(line, runs))
    )
