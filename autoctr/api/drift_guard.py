"""The check of a new log against what a bundle saw, before a warm start trains on it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from autoctr.api.warm_start import WarmStart
from autoctr.bundle.bundle import Bundle, encoder_of, model_of
from autoctr.bundle.drift import column_shifts, rate_shifts, replaced_values
from autoctr.bundle.manifest import stored_checksum
from autoctr.bundle.profile import Profiler, sample_of
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError, first_few, warn
from autoctr.files import surviving
from autoctr.metrics.scores import label_views, row_losses, weights_of

_LOGLOSS_FACTOR, _STANDARD_ERRORS = 1.25, 3


def guard_against_drift(
    start: WarmStart, dataset: Dataset, output: Path | None, *, accept: bool, refit: bool
) -> None:
    """Stop if the log has shifted and the run would replace the bundle. Otherwise only warn of a shift."""
    if not (shifts := log_shifts(start, dataset, refit=refit)):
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


def log_shifts(start: WarmStart, dataset: Dataset, *, refit: bool = False) -> list[str]:
    """The shifts in the first part that has any, of those that the run trains or calibrates on.

    A fault that began late in the day is only in the validation rows, or only in the test rows.
    """
    parts = {
        "": at_true_rate(dataset.train, dataset.encoder.negative_rate),
        "in its validation rows, ": dataset.valid,
        "in its test rows, ": dataset.test if refit else None,
    }
    for where, rows in parts.items():
        if rows and (shifts := [where + shift for shift in _shifts_in(rows, start, dataset)]):
            return shifts
    return []


def _shifts_in(rows: Rows, start: WarmStart, dataset: Dataset) -> Iterator[str]:
    sample = sample_of(rows)
    with_old_ids = start.renumbering(dataset).with_old_ids(sample, dataset.schema)
    if (trained := start.bundle.provenance) is None:
        yield from _shifts_from_predictions(start.bundle, with_old_ids)
        return
    profiler = Profiler(dataset.encoder)
    yield from rate_shifts(trained.click_rates, click_rates(rows, dataset.encoder.plan.label_columns))
    yield from column_shifts(trained.columns, profiler, sample, len(rows))
    yield from replaced_values(encoder_of(start.bundle).schema, profiler, sample, with_old_ids)


def _shifts_from_predictions(bundle: Bundle, rows: Rows) -> Iterator[str]:
    """A bundle without provenance stored no click rate, so its predictions stand in for one.

    It may never have been calibrated. Its logloss must therefore have moved too, from the one that it stored.
    """
    stored: Mapping[str, Any] = bundle.metrics.get("valid") or bundle.metrics.get("valid_before_refit") or {}
    all_logits = model_of(bundle).logits(rows)
    labels = [(one.name, f"logloss_{one.name}", one.own(all_logits), one.rows) for one in label_views(rows)]
    for label, key, logits, own in labels or [(bundle.labels[0], "logloss", all_logits, rows)]:
        if not (stored.get(key) and (found := click_rates(own, (label,)))):
            continue
        shares, losses = weights_of(own) / weights_of(own).sum(), row_losses(logits, own.clicks)
        logloss = shares @ losses
        chance = _STANDARD_ERRORS * np.linalg.norm(shares * (losses - logloss)) / logloss
        has_moved = abs(np.log(logloss / stored[key])) > max(np.log(_LOGLOSS_FACTOR), chance)
        predicted = ClickRate(rate=float(shares @ expit(logits)), clicks=len(own), rows=len(own))
        if has_moved and any(rate_shifts({label: predicted}, found)):
            yield f"the rate of '{label}' is {found[label].rate:.2%}, and it predicts {predicted.rate:.2%}"
