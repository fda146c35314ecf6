"""What a search returns, also as a DataFrame and as tables for a notebook."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import optuna

from autoctr.bundle.bundle import Bundle, load_bundle
from autoctr.bundle.notebook import html_table, metrics_table
from autoctr.config.train import Metric
from autoctr.metrics.scores import Metrics
from autoctr.space.settings import SearchConfig
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Ensemble, Entry, Finalist, Selection, ranked

if TYPE_CHECKING:
    import pandas as pd

_RUNS_SHOWN = 10


@dataclass(frozen=True)
class SearchResult:
    folder: Path
    study: optuna.Study
    metric: Metric
    trials: list[Entry]  # in the order they started
    baselines: list[Entry]
    finalists: list[Finalist]  # by their mean over seeds, best first
    winner: Entry  # the best single run, which may be a baseline. `best` is what won the search
    single: Bundle  # that run's model, as it was validated
    ensemble: Ensemble | None
    best: Bundle  # the winner, as saved in `folder / "best"`
    stopped: str  # why
    warnings: list[str]
    report: Path | None = None
    selection: Selection | None = None  # its `model` says what `best` is made of, and how it was finished

    def trials_dataframe(self) -> pd.DataFrame:
        """A row for each of `trials`, with its validation metrics, costs and parameters. It needs pandas."""
        return _trials_frame(self)

    def _repr_html_(self) -> str:
        return _html(self)


def result_of(folder: StudyFolder, settings: SearchConfig, single: Bundle, best: Bundle) -> SearchResult:
    record = folder.record
    assert record.summary and record.ending and record.winner
    return SearchResult(
        folder=folder.path,
        study=folder.study,
        metric=settings.metric,
        trials=folder.trials(),
        baselines=[record.baselines[name] for name in settings.baselines if name in record.baselines],
        finalists=record.summary.finalists,
        winner=record.winner,
        single=single,
        ensemble=record.summary.ensemble,
        best=best,
        stopped=record.ending.stopped,
        warnings=record.summary.warnings,
        selection=record.summary,
    )


def stored_result(folder: StudyFolder, settings: SearchConfig) -> SearchResult:
    summary, winner = folder.record.summary, folder.record.winner
    assert summary and winner
    single = folder.bundle(winner)
    single.metrics = cast(dict[str, Metrics], summary.single)
    best = folder.best_model()
    is_single = best and best.members == [winner] and best.finish == "none"
    return result_of(folder, settings, single, single if is_single else load_bundle(folder.best))


def _trials_frame(result: SearchResult) -> pd.DataFrame:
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


def _html(result: SearchResult) -> str:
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
