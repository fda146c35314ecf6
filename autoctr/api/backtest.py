"""`autoctr.backtest`: replaying a log through `train`, one period at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.api.train import train
from autoctr.config.config import Config
from autoctr.config.recency import is_duration, seconds_of
from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import (
    Inputs,
    Overrides,
    SideTables,
    config_from,
    file_of,
    gather_inputs,
    logs_of,
    on_device,
    paths_in,
)
from autoctr.outputs import check_output, output_file

if TYPE_CHECKING:
    from autoctr.backtesting.log import TimedLog
    from autoctr.backtesting.replay import Trainer
    from autoctr.backtesting.result import Backtest
    from autoctr.bundle.bundle import Bundle
    from autoctr.data.readers.held import HeldRows


def backtest(
    config: str | Path | Mapping[str, Any],
    data: object = None,
    *,
    every: str | float = "1d",
    warm_up: str | float | None = None,
    label: str | Sequence[str] | None = None,
    joins: SideTables = None,
    refit: bool = True,
    output: str | Path | None = None,
    seed: int | None = None,
    device: Device | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
) -> Backtest:
    """Score each period of a log with a model that was retrained, one that was updated, and the first one.

    `every` is a period's length, and `warm_up` the part of the log that only trains: by default a quarter of
    its rows. `output` is an HTML page with the plots. After Ctrl-C the finished periods are returned. The
    other arguments are as in `train`.
    """
    every, warm_up = _duration(every, "--every"), None if warm_up is None else _duration(warm_up, "--warm-up")
    inputs = gather_inputs(data, label, None, None, overrides, seed, ("data", "train"), device, joins)
    loaded = _for_whole_log(
        on_device(config_from(config, inputs.overrides), device), inputs, data is not None
    )
    page = None if output is None else output_file(output, "backtest", ".html", ".htm")
    if page:
        check_output(page, logs=logs_of(loaded.data), sources=[file_of(config)])

    from autoctr.backtesting.log import read_timed_log
    from autoctr.data.cache import scratch_folder
    from autoctr.signals import Interruption, Interrupts

    with Interrupts() as interrupts, scratch_folder() as scratch:
        log = read_timed_log(loaded.data, inputs.tables, scratch)
        spans = log.periods(every, warm_up)

        from autoctr.backtesting.replay import Replay
        from autoctr.backtesting.result import Backtest
        from autoctr.console.backtest import period_line, say_backtest
        from autoctr.console.progress import Progress

        def on_step(step: str) -> None:
            interrupts.raise_again()
            progress.started(step)

        trainer = _trainer(loaded, log, joins if "joins" in inputs.tables else None, refit=refit)
        periods, interruption = [], None
        try:
            with Progress(verbose=verbose) as progress:
                for period in Replay(log, trainer, on_step).periods(spans):
                    periods.append(period)
                    progress.note(period_line(period))
        except KeyboardInterrupt:
            if not periods:
                raise
            interruption = interrupts.received or Interruption.INTERRUPTED
            warn(f"Interrupted, so the results are of {len(periods)} of the {len(spans)} periods.")
    found = Backtest(
        periods, [log.format.length_text(one.age) if one.age else "0" for one in periods], interruption
    )
    if verbose:
        say_backtest(found)
    if page:
        from autoctr.report.backtest_page import write_backtest

        write_backtest(
            page, f"Backtest of {Path(config).name if isinstance(config, str | Path) else 'a config'}", found
        )
    return found


def _duration(given: str | float, option: str) -> str | float:
    with suppress(TypeError, ValueError):
        given = float(given)
    if not (is_duration(given) and seconds_of(given)):
        raise AutoCTRError(f"{option} needs a duration above zero, such as 6h, 1d or 7d, and not '{given}'.")
    return given


def _for_whole_log(config: Config, inputs: Inputs, is_log_given: bool) -> Config:
    """A config's own held-out files are part of its log. What it decided about those rows does not hold."""
    data = config.data
    if data.path is None and "table" not in inputs.tables:
        raise AutoCTRError("A backtest replays a log with a time column. Give it with --data.")
    files = (data.path,) if is_log_given else (data.path, data.valid, data.test)
    paths = tuple(path for one in files for path in paths_in(one))
    plan = data.plan and data.plan.for_other_rows()
    changes = {"path": paths or None, "valid": None, "test": None, "fingerprint": None, "plan": plan}
    return config.model_copy(update={"data": data.model_copy(update=changes)})


def _trainer(config: Config, log: TimedLog, joins: SideTables, *, refit: bool) -> Trainer:
    """The whole log shows which column is the time and how its dates are written, as a first day may not."""
    changes = {"path": None, "time": log.clock, "date_format": config.data.date_format or log.format.order}
    document = config.model_copy(update={"data": config.data.model_copy(update=changes)}).to_document()
    if refit and any(one.train.sample_rows for one, _ in config.singles()):
        refit = False
        warn("This config trains on a sample (train.sample_rows), so its models are not refitted.")

    def trained(rows: HeldRows, start: Bundle | None) -> Bundle:
        own, tables = (None, None) if start else (document, joins)
        return train(own, rows, joins=tables, start_from=start, refit=refit, accept_drift=True)

    return trained
