"""`autoctr.train`: checking the arguments and loading the data. `training_run` does the training."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.callbacks import Callbacks, raising_callback_errors
from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, NothingNewError, warn
from autoctr.files import taking_turns
from autoctr.inputs import (
    Inputs,
    Overrides,
    SideTables,
    config_from,
    file_of,
    gather_inputs,
    logs_of,
    on_device,
    require_data,
)
from autoctr.outputs import BUNDLE, check_inputs, check_output, check_replaceable

if TYPE_CHECKING:
    from autoctr.api.training_callbacks import ValidationEvent
    from autoctr.api.warm_start import WarmStart
    from autoctr.bundle.bundle import Bundle


def train(
    config: str | Path | Mapping[str, Any] | None = None,
    data: object = None,
    *,
    label: str | Sequence[str] | None = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    output: str | Path | None = None,
    refit: bool = False,
    start_from: str | Path | Bundle | None = None,
    seed: int | None = None,
    device: Device | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
    accept_drift: bool = False,
    callbacks: Iterable[Callable[[ValidationEvent], object]] | None = None,
) -> Bundle:
    """Train a config file, a preset or a config given as a mapping, and save it in `output` if given.

    With an `output`, a run that was stopped resumes from its checkpoint. `refit` trains a second time, on
    all rows, for as long as validation found best; a config's `finish` does so without the test rows.
    `start_from` is a bundle to warm-start from, on the rows that it has not learnt, and needs no config.
    Unless `accept_drift` is set, a log whose newest rows lack clicks stops the run, and neither a shifted
    log nor a worse model replaces that bundle. `callbacks` get each validation's result, and stop training
    by returning True. The other arguments are as in `search`.
    """
    listed = Callbacks(callbacks)
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train"), device, joins)
    output = None if output is None else Path(output).expanduser()
    with _alone_at(output, start_from):
        start, loaded = _open(config, start_from, inputs, output, refit=refit)

        from autoctr.api.drift_guard import DriftGuard
        from autoctr.console.passes import showing_passes
        from autoctr.console.text import say_data
        from autoctr.data.dataset import load_dataset
        from autoctr.migrations.bundles import check_is_new

        try:
            with showing_passes(verbose=verbose):
                dataset = load_dataset(loaded.data, start.base_encoder if start else None, **inputs.tables)
            if start:
                log = inputs.tables.get("table", loaded.data.path)
                check_is_new(
                    start.bundle.config.data, start.base_encoder.encoder, log, dataset.log_fingerprint
                )
        except NothingNewError as error:
            assert start is not None
            warn(f"{error} The model stays as it is.")
            return start.unchanged(output)
        if verbose:
            say_data(dataset.summary)
        warn(*dataset.summary.warnings)
        guard = DriftGuard(start, dataset, output, accept=accept_drift)
        guard.check_log(loaded.data, refit=refit)

        from autoctr.api.training_run import TrainingRun

        run = TrainingRun(loaded, dataset, inputs.tables, start, listed, verbose=verbose)
        with raising_callback_errors():
            return run.run(output, guard, refit=refit)


@contextmanager
def _alone_at(output: Path | None, start_from: object) -> Iterator[None]:
    """Updates of one folder take turns, so that each starts from the result of the one before."""
    if output is None or start_from is None:
        yield
        return

    def wait() -> None:
        if not isinstance(start_from, str | Path):
            raise AutoCTRError(
                f"Another run is updating {output}. Give start_from that folder, to wait for it."
            )
        warn(f"Another run is updating {output}, so this one waits for it.")

    check_replaceable(output, BUNDLE)
    with taking_turns(output, wait):
        yield


def _open(
    config: str | Path | Mapping[str, Any] | None,
    start_from: str | Path | Bundle | None,
    inputs: Inputs,
    output: Path | None,
    *,
    refit: bool,
) -> tuple[WarmStart | None, Config]:
    start, loaded = None, None if config is None else config_from(config, inputs.overrides)
    if start_from is not None:
        from autoctr.api.warm_start import open_warm_start

        start, loaded = open_warm_start(start_from, loaded, inputs, refit=refit)
    if loaded is None:
        raise AutoCTRError("Give a config or a preset to train, or --from BUNDLE to warm-start from a model.")
    require_data(loaded.data, inputs)
    loaded = on_device(loaded, inputs.device)
    if refit:
        _refuse_samples(loaded)
    if output is not None:
        _check_output(output, loaded, config, start.folder if start else None)
    return start, loaded


def _check_output(output: Path, config: Config, source: object, start_folder: Path | None) -> None:
    """A run may replace the bundle that it warm-starts from, wherever that is, but no other input."""
    check_replaceable(output, BUNDLE)
    if output.resolve() != start_folder:
        check_output(
            output, logs=logs_of(config.data), sources=[file_of(source), start_folder], is_folder=True
        )
    else:
        check_inputs(output, logs=logs_of(config.data), is_folder=True)


def _refuse_samples(config: Config) -> None:
    models = {"": config}
    if config.model.kind == "ensemble":
        models = {f"model.members.{number}.": one for number, (one, _) in enumerate(config.members())}
    for prefix, one in models.items():
        if one.train.sample_rows:
            raise AutoCTRError(
                f"--refit trains on all rows, but this config takes a sample of {one.train.sample_rows:,}. "
                f"Add --set {prefix}train.sample_rows=null."
            )
