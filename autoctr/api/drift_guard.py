"""The checks that keep a broken log, or an update that did harm, from becoming the live model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from autoctr.bundle.bundle import Bundle, encoder_of, model_of
from autoctr.bundle.drift import missing_clicks, rate_shifts, replaced_values
from autoctr.bundle.harm import clear_losses, lost_ranking
from autoctr.bundle.manifest import stored_checksum
from autoctr.bundle.profile import Profiler, sample_of
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.bundle.surprises import column_shifts
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError, RefusedUpdateError, first_few, warn
from autoctr.files import surviving
from autoctr.metrics.scores import Floats, label_views, metrics_by_label, row_losses, weights_of

if TYPE_CHECKING:
    from autoctr.api.warm_start import WarmStart

_LOGLOSS_FACTOR, _STANDARD_ERRORS = 1.25, 3
_ACCEPT = "add --accept-drift (accept_drift=True in Python)"


def guard_against_late_clicks(
    dataset: Dataset, data: DataConfig, *, accept: bool, refit: bool = False
) -> None:
    """A model is calibrated on its newest rows, so it would take a gap in their clicks for the new rate."""
    if not (gaps := list(missing_clicks(dataset, with_test_rows=refit))):
        return
    found = f"The newest rows seem to lack clicks: {first_few(gaps, 6, '; ')}."
    if accept or data.fingerprint == dataset.log_fingerprint:  # a stored run has been let through before
        warn(f"{found} The model will predict too few if they are only late.")
        return
    raise AutoCTRError(
        f"{found} A model would learn to predict too few, so nothing was trained. If clicks are still "
        "arriving, say how late they may come, as with --set data.label_delay=6h. If the fall is real, "
        f"{_ACCEPT}."
    )


class DriftGuard:
    """What it finds stops a run that would replace the bundle it started from. Other runs get a warning."""

    def __init__(
        self, start: WarmStart | None, dataset: Dataset, output: Path | None, *, accept: bool
    ) -> None:
        self._start, self._dataset, self._output, self._accept = start, dataset, output, accept
        self._replaces_start = start is not None and start.is_in(output)
        self._found_there = output and stored_checksum(surviving(output))

    def check_log(self, data: DataConfig, *, refit: bool) -> None:
        if self._start and (shifts := log_shifts(self._start, self._dataset, refit=refit)):
            self._report(
                f"The new log has shifted far from what the bundle saw: {first_few(shifts, 6, '; ')}."
            )
        guard_against_late_clicks(self._dataset, data, accept=self._accept, refit=refit)

    def check_update(self, held_out: Mapping[str, tuple[Floats, Floats]]) -> None:
        """`held_out` has the logits of the updated and the starting model, for each part."""
        if (start := self._start) is None:
            return
        dataset, sample = self._dataset, sample_of(self._dataset.train)
        parts = [(getattr(dataset, name), *logits) for name, logits in held_out.items()]
        rows, after, before = parts[-1]
        faults = list(clear_losses(rows, after, before)) if len(after) == len(rows) else []
        trained_on = sample, start.logits_on(sample, dataset)
        faults += lost_ranking(_held_out_auc(start.bundle), trained_on, parts)
        if faults:
            self._report(f"The held-out rows speak against this update: {'; '.join(faults)}.")

    def check_output(self) -> None:
        """For a writer that does not take turns, or a file system without locks."""
        if (
            self._replaces_start
            and self._output
            and stored_checksum(surviving(self._output)) != self._found_there
        ):
            raise AutoCTRError(
                f"Another run has replaced {self._output} meanwhile. Repeat this one, to add to it."
            )

    def _report(self, found: str) -> None:
        if self._accept or not self._replaces_start:
            warn(found)
            return
        raise RefusedUpdateError(
            f"{found} {self._output} is untouched. Check the log. If the change is real, {_ACCEPT}, or write "
            "the new model to another folder."
        )


def _held_out_auc(bundle: Bundle) -> float:
    """Of the first label, as it was last measured."""
    names = ("test", "test_before_refit", "valid", "valid_before_refit")
    metrics: Mapping[str, Any] = next((bundle.metrics[name] for name in names if name in bundle.metrics), {})
    return float(metrics_by_label(metrics).get(bundle.labels[0], metrics).get("auc", 1))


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
