"""`autoctr.train`: checking the arguments and loading the data. `training_run` does the training."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.callbacks import Callbacks, raising_callback_errors
from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import (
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
    `start_from` is a bundle to warm-start from on new rows, and needs no config. It is not replaced after a
    large shift in the log, unless `accept_drift` is set. `callbacks` get each validation's result, and stop
    training by returning True. The other arguments are as in `search`.
    """
    listed = Callbacks(callbacks)
    if accept_drift and start_from is None:
        raise AutoCTRError("--accept-drift has no effect without --from. Remove it.")
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train"), device, joins)
    loaded = None if config is None else config_from(config, inputs.overrides)
    start = None
    if start_from is not None:
        from autoctr.api.warm_start import open_warm_start

        start, loaded = open_warm_start(start_from, loaded, inputs)
    if loaded is None:
        raise AutoCTRError("Give a config or a preset to train, or --from BUNDLE to warm-start from a model.")
    require_data(loaded.data, inputs)
    loaded = on_device(loaded, device)
    if refit:
        _refuse_samples(loaded)
    if output is not None:
        output = Path(output).expanduser()
        _check_output(output, loaded, config, start.folder if start else None)

    from autoctr.console.text import say_data
    from autoctr.data.dataset import load_dataset

    dataset = load_dataset(loaded.data, start.base_encoder if start else None, **inputs.tables)
    if verbose:
        say_data(dataset.summary)
    warn(*dataset.summary.warnings)
    if start:
        from autoctr.api.drift_guard import guard_against_drift

        guard_against_drift(start, dataset, output, accept=accept_drift, refit=refit)

    from autoctr.api.training_run import TrainingRun

    run = TrainingRun(loaded, dataset, inputs.tables, start, listed, verbose=verbose)
    with raising_callback_errors():
        return run.run(output, refit=refit)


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
