"""`autoctr.search`: running a search and writing its report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.callbacks import Callbacks, raising_callback_errors
from autoctr.config.data import DataConfig
from autoctr.config.document import Section, nest
from autoctr.config.train import Device
from autoctr.console.text import say_data, say_search_settings
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import (
    Inputs,
    Overrides,
    SideTables,
    file_of,
    gather_inputs,
    logs_of,
    paths_in,
    require_data,
)
from autoctr.outputs import check_study_folder
from autoctr.space.large import space_for_large_log
from autoctr.space.load import DEFAULT_SPACE, Source, edited_spaces, load_space, name_and_data
from autoctr.study.budget import Budget, parse_duration

if TYPE_CHECKING:
    import optuna

    from autoctr.study.request import SearchRequest
    from autoctr.study.result import SearchResult
    from autoctr.study.storage.folder import StudyFolder
    from autoctr.study.storage.server import Server

_DEFAULT_TIME, _DEFAULT_SIMULATED_TIME = "10m", "2m"
_MOST_WORKERS = 1024


def search(
    space: str | Path | Mapping[str, Any] = DEFAULT_SPACE,
    data: object = None,
    *,
    label: str | Sequence[str] | None = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    study: str | Path | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    workers: int | None = None,
    storage: str | None = None,
    cluster: str | None = None,
    start_from: str | Path | None = None,
    seed: int | None = None,
    device: Device | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
    accept_drift: bool = False,
    callbacks: Iterable[Callable[[optuna.Study, optuna.trial.FrozenTrial], object]] | None = None,
) -> SearchResult:
    """Search a space, or resume the search in the `study` folder.

    `data`, `valid` and `test` are paths, or pandas, Polars or Arrow tables. With no data here or in the
    space, the built-in simulated log is used. `trials` counts the whole study and `time` this call.
    `joins` maps key columns to side tables or their paths.
    `overrides` maps dotted keys to values, or lists "key=value" texts.
    `workers` trials run at a time, here or on the Dask scheduler at `cluster`. `storage` is a PostgreSQL URL,
    and `start_from` another study, whose best trials come first. The result's `study` is the `optuna.Study`.
    `accept_drift` starts a search even if the newest rows seem to lack clicks.
    `callbacks` are as in Optuna: each gets the study and a trial that has ended, and may call `study.stop()`.
    """
    listed = Callbacks(callbacks)
    inputs = gather_inputs(
        data, label, valid, test, overrides, seed, ("data", "train", "search"), device, joins
    )
    on_device = [nest("train.device", device, "--device")] if device else []
    layers = [*inputs.overrides, *on_device]
    stored = _stored_study(study, space, layers, inputs)
    loaded = stored.record.space_as_begun(space, layers) if stored else load_space(space, layers)
    require_data(loaded.data, inputs)
    if trials is not None and trials < 1:
        raise AutoCTRError(f"--trials must be at least 1, got {trials}.")
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise AutoCTRError(f"--workers must be from 1 to {_MOST_WORKERS}, got {workers}.")
    server = _server(storage)
    if time is None and trials is None:
        time = _DEFAULT_SIMULATED_TIME if _is_simulated(loaded.data, inputs) else _DEFAULT_TIME
    budget = Budget(trials, None if time is None else parse_duration(time))
    folder = _folder(study, loaded.name, loaded.data, inputs)
    check_study_folder(folder, logs=logs_of(loaded.data), sources=[file_of(space)])

    from autoctr.api.drift_guard import guard_against_late_clicks
    from autoctr.console.passes import showing_passes
    from autoctr.data.dataset import load_dataset

    with showing_passes(verbose=verbose):
        dataset = load_dataset(stored.record.pinned(loaded.data) if stored else loaded.data, **inputs.tables)
    if stored:
        stored.refuse_changes(loaded, dataset)
        for name in edited_spaces(loaded.shipped):
            warn(f"The shipped space '{name}' has changed, and {folder} keeps the one that it began with.")
    large = None if stored else space_for_large_log(loaded, space, layers, dataset.training, budget.seconds)
    loaded, name = large or loaded, f"{loaded.name} (as `large`, for so many rows)" if large else loaded.name
    if verbose:
        say_data(dataset.summary)
        say_search_settings(name, len(loaded.parameters()), loaded.search.metric, budget, folder)
    warn(*dataset.summary.warnings)
    guard_against_late_clicks(dataset, loaded.data, accept=accept_drift or stored is not None)

    from autoctr.console.search import SearchProgress, say_next_steps, say_result
    from autoctr.study.launch import run_search
    from autoctr.study.request import SearchRequest
    from autoctr.study.stages.trials import NoModelError
    from autoctr.study.trial_callbacks import TrialCallbacks

    with SearchProgress(verbose=verbose, metric=loaded.search.metric) as listener:
        old = None if start_from is None else Path(start_from).expanduser()
        request = SearchRequest(
            loaded,
            dataset,
            folder,
            budget,
            listener,
            workers,
            server,
            cluster,
            old,
            inputs.tables,
            TrialCallbacks(listed),
        )
        try:
            with raising_callback_errors():
                result = run_search(request)
        except NoModelError:
            _write_report(request, "")
            raise
        result = replace(result, report=_write_report(request, result.stopped))
    if verbose:
        say_result(result, dataset.best_possible_auc)
    warn(*result.warnings)
    if verbose:
        say_next_steps(result)
    return result


def _is_simulated(data: DataConfig, inputs: Inputs) -> bool:
    return data.path is None and "table" not in inputs.tables


def _folder(study: str | Path | None, space_name: str, data: DataConfig, inputs: Inputs) -> Path:
    first_part, *_ = paths_in(data.path) or ["table"]
    source = "simulated" if _is_simulated(data, inputs) else Path(first_part).name.split(".")[0].strip("*?")
    return Path(study).expanduser() if study else Path("studies", f"{space_name}-{source or 'parts'}")


def _stored_study(
    study: str | Path | None, space: Source, layers: Sequence[Section], inputs: Inputs
) -> StudyFolder | None:
    try:
        folder = Path(study).expanduser() if study else _folder(None, *name_and_data(space, layers), inputs)
    except AutoCTRError:
        return None  # loading the space reports this, among its other mistakes
    if not (folder / "study.json").is_file():
        return None
    from autoctr.study.storage.folder import StudyFolder

    return StudyFolder.open(folder)


def _write_report(request: SearchRequest, stopped: str) -> Path | None:
    from autoctr.api.report import report_in_time

    request.listener.started("writing the report")
    return report_in_time(request.path, request.server, request.dataset, request.budget, stopped)


def _server(storage: str | None) -> Server | None:
    if storage is None:
        return None
    from autoctr.study.storage.server import parse_storage

    return parse_storage(storage)
