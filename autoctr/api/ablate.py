"""`autoctr ablate`: retraining a config with one switch changed at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.ablation.choose import choose_switches
from autoctr.config.config import Config, load_config
from autoctr.config.document import Section
from autoctr.config.finish import UNFINISHED
from autoctr.console.text import metrics_line, say_data, say_fact
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import Inputs, on_device, require_data

if TYPE_CHECKING:
    from autoctr.ablation.run import Ablation, Part, Run
    from autoctr.data.dataset import Dataset


def plan_ablation(
    source: str | Path, inputs: Inputs, asked: Sequence[str]
) -> tuple[Config, dict[str, Config]]:
    """The reference config and each switch's config. No data is read."""

    def load(more: Sequence[Section]) -> Config:
        return on_device(load_config(source, [*inputs.overrides, *more]), inputs.device)

    reference = load(())
    require_data(reference.data, inputs)
    if reference.finish != UNFINISHED:
        warn(f"An ablation compares validated runs, so `finish: {reference.finish.kind}` is left out.")
    switches = choose_switches(lambda more: load(more).with_finish(UNFINISHED), asked)
    return reference.with_finish(UNFINISHED), switches


def run_ablation(
    reference: Config, switches: Mapping[str, Config], seeds: int, on: Part, *, verbose: bool
) -> Ablation:
    """Train every config with every seed. After Ctrl-C, returns the completed seeds if there are two."""
    from autoctr.data.dataset import load_dataset

    dataset = load_dataset(reference.data)
    if on == "test" and dataset.test is None:
        raise AutoCTRError("--on test needs test rows, and this split has none. Give --test, or use valid.")
    datasets = {
        name: _on_same_rows(name, config, dataset)
        for name, config in switches.items()
        if config.data != reference.data
    }
    if verbose:
        say_data(dataset.summary)
        models = 1 + sum(config != reference for config in switches.values())
        say_fact("Runs", f"{models} configs × {seeds} seeds\n")
    warn(*dataset.summary.warnings)

    from autoctr.ablation.run import Ablation, train_and_score
    from autoctr.console.ablation import say_ablation
    from autoctr.console.progress import Progress
    from autoctr.learners.base import Monitor
    from autoctr.signals import Interrupts

    def train(name: str, config: Config) -> Run:
        label = f"seed {len(ablation.rounds) + 1} of {seeds}"
        listener.started(f"{label}: {name}")
        own = dataset if config.data == reference.data else datasets[name]
        run = train_and_score(config, own, on, Monitor(listener.validated))
        interrupts.raise_again()
        scores = metrics_line({str(metric): score.value for metric, score in run.scores.items()})
        listener.note(f"{label}  {scores}{run.seconds:>7.1f} s  {name}")
        return run

    ablation = Ablation(reference, switches, train)
    try:
        with Interrupts() as interrupts, Progress(verbose=verbose) as listener:
            for _ in range(seeds):
                ablation.add_seed()
    except KeyboardInterrupt:
        if len(ablation.rounds) < 2:
            raise
        warn(f"Interrupted, so the results are of {len(ablation.rounds)} seeds, not {seeds}.")
    if verbose:
        say_ablation(ablation, on)
    return ablation


def _on_same_rows(name: str, config: Config, reference: Dataset) -> Dataset:
    import numpy as np

    from autoctr.data.dataset import load_dataset

    dataset = load_dataset(config.data)
    for ours, theirs in ((dataset.valid, reference.valid), (dataset.test, reference.test)):
        if ours is not None and theirs is not None and not np.array_equal(ours.clicks, theirs.clicks):
            raise AutoCTRError(
                f"The switch '{name}' changes which rows are held out, so its scores cannot be compared. "
                "Fix the split with --set data.time=COLUMN or --set data.split=random."
            )
    return dataset
