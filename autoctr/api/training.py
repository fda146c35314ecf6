"""Training one config, and opening the result."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.config.config import build_config, load_config
from autoctr.inputs import Overrides, gather_inputs
from autoctr.report.text import metrics_line, say, say_data, say_fact, warn

if TYPE_CHECKING:
    from autoctr.bundle.bundle import Bundle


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
