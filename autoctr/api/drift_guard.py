"""The check of a new log against what a bundle saw, before a warm start trains on it."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from autoctr.api.warm_start import WarmStart
from autoctr.bundle.bundle import encoder_of, model_of
from autoctr.bundle.drift import column_shifts, rate_shifts, replaced_values
from autoctr.bundle.manifest import stored_checksum
from autoctr.bundle.profile import Profiler, sample_of
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.data.dataset import Dataset
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError, first_few, warn
from autoctr.files import surviving
from autoctr.metrics.scores import row_losses

_LOGLOSS_FACTOR = 1.25


def guard_against_drift(start: WarmStart, dataset: Dataset, output: Path | None, *, accept: bool) -> None:
    """Stop if the log has shifted and the run would replace the bundle. Otherwise only warn of a shift."""
    if not (shifts := log_shifts(start, dataset)):
        return
    found = f"The new log has shifted far from what the bundle saw: {first_few(shifts, 6, '; ')}."
    if accept or output is None or not _holds(output, start):
        warn(found)
        return
    raise AutoCTRError(
        f"{found} Nothing was trained, and {output} is untouched. Check the log. If the change is real, add "
        "--accept-drift (accept_drift=True in Python), or write the new model to another folder."
    )


def _holds(output: Path, start: WarmStart) -> bool:
    """The checksum also finds a bundle that `train` has saved there and returned."""
    return output.resolve() == start.folder or stored_checksum(surviving(output)) == start.checksum


def log_shifts(start: WarmStart, dataset: Dataset) -> list[str]:
    if (trained := start.bundle.provenance) is None:
        return _shift_from_predictions(start, dataset)
    encoder, labels = dataset.encoder, dataset.encoder.plan.label_columns
    profiler, sample = Profiler(encoder), sample_of(dataset.train)
    rates = click_rates(at_true_rate(dataset.train, encoder.negative_rate), labels)
    with_old_ids = start.renumbering(dataset).with_old_ids(sample, dataset.schema)
    shifts = [
        *rate_shifts(trained.click_rates, rates),
        *column_shifts(trained.columns, profiler, sample, len(dataset.train)),
        *replaced_values(encoder_of(start.bundle).schema, profiler, sample, with_old_ids),
    ]
    if shifts:
        return shifts
    # A fault that began late in the day is only in the validation rows, and calibration follows those.
    in_valid = [
        *rate_shifts(trained.click_rates, click_rates(dataset.valid, labels)),
        *column_shifts(trained.columns, profiler, sample_of(dataset.valid), len(dataset.valid)),
    ]
    return [f"in its validation rows, {shift}" for shift in in_valid]


def _shift_from_predictions(start: WarmStart, dataset: Dataset) -> list[str]:
    """A bundle of the first release stored no click rate, so its predictions stand in for one.

    It may never have been calibrated. Its logloss must therefore have moved too, from the one that it stored.
    """
    labels, stored = dataset.encoder.plan.label_columns, start.bundle.metrics.get("valid")
    if len(labels) > 1 or not stored:
        return []
    rows = at_true_rate(sample_of(dataset.train), dataset.encoder.negative_rate)
    logits = model_of(start.bundle).logits(start.renumbering(dataset).with_old_ids(rows, dataset.schema))
    mean = float(np.average(expit(logits), weights=rows.weights))
    predicted = ClickRate(rate=mean, clicks=len(rows), rows=len(rows))
    found, logloss = (
        click_rates(rows, labels),
        np.average(row_losses(logits, rows.clicks), weights=rows.weights),
    )
    has_moved = abs(np.log(logloss / stored["logloss"])) > np.log(_LOGLOSS_FACTOR)
    if not (has_moved and any(rate_shifts({labels[0]: predicted}, found))):
        return []
    return [f"the rate of '{labels[0]}' is {found[labels[0]].rate:.2%}, and it predicts {predicted.rate:.2%}"]
