"""The checks that keep a broken log, or an update that did harm, from becoming the live model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctr.bundle.bundle import Bundle, encoder_of, model_of
from autoctr.bundle.drift import missing_clicks, rate_shifts, replaced_values
from autoctr.bundle.harm import clear_losses, lost_ranking
from autoctr.bundle.manifest import stored_checksum
from autoctr.bundle.profile import Profiler, sample_of
from autoctr.bundle.provenance import Provenance, click_rates
from autoctr.bundle.surprises import column_shifts
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset
from autoctr.data.schema import Rows
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError, RefusedUpdateError, first_few, warn
from autoctr.files import surviving
from autoctr.metrics.scores import Floats, metrics_by_label
from autoctr.migrations.provenance import shifts_from_predictions

if TYPE_CHECKING:
    from autoctr.api.warm_start import WarmStart

_ACCEPT = "add --accept-drift (accept_drift=True in Python)"


def guard_against_late_clicks(
    dataset: Dataset,
    data: DataConfig,
    earlier: Provenance | None = None,
    *,
    accept: bool,
    refit: bool = False,
) -> None:
    """A model is calibrated on its newest rows, so it would take a gap in their clicks for the new rate."""
    if not (
        gaps := list(missing_clicks(dataset, earlier.rhythms if earlier else None, with_test_rows=refit))
    ):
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
        earlier = self._start.bundle.provenance if self._start else None
        guard_against_late_clicks(self._dataset, data, earlier, accept=self._accept, refit=refit)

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
    bundle, ids, profiler = start.bundle, start.renumbering(dataset), Profiler(dataset.encoder)

    def shifts_in(rows: Rows) -> Iterator[str]:
        sample = sample_of(rows)
        with_old_ids = ids.with_old_ids(sample, dataset.schema)
        if (trained := bundle.provenance) is None:
            yield from shifts_from_predictions(
                model_of(bundle), bundle.metrics, bundle.labels[0], with_old_ids
            )
            return
        usual = {label: rhythm.factor(rows) for label, rhythm in trained.rhythms.items()}
        yield from rate_shifts(
            trained.click_rates, click_rates(rows, dataset.encoder.plan.label_columns), usual
        )
        yield from column_shifts(trained.columns, profiler, sample, len(rows))
        yield from replaced_values(encoder_of(bundle).schema, profiler, sample, with_old_ids)

    for where, rows in parts.items():
        if rows and (shifts := [where + shift for shift in shifts_in(rows)]):
            return shifts
    return []
