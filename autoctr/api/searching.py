"""Running a search."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.errors import AutoCTRError
from autoctr.inputs import Overrides, gather_inputs
from autoctr.report.text import METRIC_NAMES, say_data, say_fact, warn
from autoctr.space.load import DEFAULT_SPACE, load_space
from autoctr.study.budget import Budget, parse_duration

if TYPE_CHECKING:
    from autoctr.study.search import SearchResult

_DEFAULT_TIME, _DEFAULT_SIMULATED_TIME = "10m", "2m"


def search(
    space: str | Path | Mapping[str, Any] = DEFAULT_SPACE,
    data: object = None,
    *,
    label: str | None = None,
    valid: object = None,
    test: object = None,
    study: str | Path | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
) -> SearchResult:
    """Search a space, or resume the search in the `study` folder.

    `data`, `valid` and `test` are paths, or pandas, Polars or Arrow tables. With no data here or in the
    space, the built-in simulated log is used. `trials` counts the whole study and `time` this call.
    `overrides` maps dotted keys to values, or lists "key=value" texts. Warnings go to standard error.
    """
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train", "search"))
    loaded = load_space(space, inputs.overrides)
    if trials is not None and trials < 1:
        raise AutoCTRError(f"--trials must be at least 1, got {trials}.")
    is_simulated = loaded.data.path is None and not inputs.tables
    if time is None and trials is None:
        time = _DEFAULT_SIMULATED_TIME if is_simulated else _DEFAULT_TIME
    budget = Budget(trials, None if time is None else parse_duration(time))
    source = "simulated" if is_simulated else Path(loaded.data.path or "table").name.split(".")[0].strip("*?")
    folder = Path(study) if study else Path("studies", f"{loaded.name}-{source or 'parts'}")

    from autoctr.data.dataset import load_dataset

    dataset = load_dataset(loaded.data, **inputs.tables)
    if verbose:
        say_data(dataset.summary)
        say_fact("Space", f"{loaded.name}, {len(loaded.parameters())} parameters")
        say_fact(
            "Metric",
            f"validation {METRIC_NAMES[loaded.search.metric]}; test rows are scored after the choice",
        )
        say_fact("Budget", budget)
        say_fact("Study", f"{folder}\n")
    warn(dataset.summary.warnings)

    from autoctr.report.leaderboard import say_result
    from autoctr.report.progress import progress
    from autoctr.study.search import Search

    with progress(verbose=verbose, metric=loaded.search.metric) as listener:
        result = Search(loaded, dataset, folder, budget, listener).run()
    if verbose:
        say_result(result, dataset.best_possible_auc)
    warn(result.warnings)
    return result
