"""The Python API, which the commands call too. Heavy imports wait until the config has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.config.config import build_config, load_config
from autoctr.errors import AutoCTRError
from autoctr.inputs import Overrides, gather_inputs
from autoctr.report.text import METRIC_NAMES, metrics_line, say, say_data, say_fact, warn
from autoctr.space.load import DEFAULT_SPACE, load_space
from autoctr.study.budget import Budget, parse_duration

if TYPE_CHECKING:
    from autoctr.bundle.bundle import Bundle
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


def train(
    config: str | Path | Mapping[str, Any],
    data: object = None,
    *,
    label: str | None = None,
    valid: object = None,
    test: object = None,
    output: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
) -> Bundle:
    """Train a config file, a preset or a config given as a mapping, and save it in `output` if given.

    The other arguments are as in `search`.
    """
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train"))
    if isinstance(config, Mapping):
        loaded = build_config(config, inputs.overrides)
    else:
        loaded = load_config(config, inputs.overrides)

    from autoctr.bundle.manifest import check_replaceable
    from autoctr.data.dataset import load_dataset

    if output is not None:
        check_replaceable(Path(output))
    dataset = load_dataset(loaded.data, **inputs.tables)
    if verbose:
        say_data(dataset.summary)
        say()
    warn(dataset.summary.warnings)

    from autoctr.bundle.finish import add_test_metrics, make_bundle, quality_warnings
    from autoctr.learners.base import Monitor
    from autoctr.learners.fit import fit
    from autoctr.report.progress import progress

    with progress(verbose=verbose, keep_checkpoints=True) as listener:
        listener.started("training")
        result = fit(loaded, dataset.training, Monitor(listener.validated))
    bundle = make_bundle(result, dataset)
    add_test_metrics(bundle, dataset)
    if output is not None:
        bundle.save(output)
    if verbose:
        say(f"\nTrained {bundle.parameter_count:,} parameters in {result.seconds:.1f} s.")
        for split, metrics in bundle.metrics.items():
            say_fact(split.title(), metrics_line(metrics))
    warn(quality_warnings(bundle, dataset))
    return bundle


def load(bundle: str | Path) -> Bundle:
    """Open a bundle that `train` or `search` saved."""
    from autoctr.bundle.bundle import load_bundle

    return load_bundle(Path(bundle))
