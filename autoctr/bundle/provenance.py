"""`provenance.json`: when and from what a bundle was made."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel

from autoctr.bundle.profile import ColumnProfile, Profiler, sample_of
from autoctr.bundle.rhythm import Rhythm, rhythms_with
from autoctr.data.schema import Rows
from autoctr.data.training import at_true_rate
from autoctr.metrics.scores import weights_of
from autoctr.version import __version__

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset
    from autoctr.data.encoding.encoder import Encoder

PROVENANCE = "provenance.json"


class ClickRate(BaseModel, frozen=True):
    rate: float  # weighted, and corrected for downsampling
    clicks: int  # the rows that it rests on
    rows: int  # with a known label


class Provenance(BaseModel, frozen=True):
    """`rows`, `click_rates` and `columns` are of the rows that this bundle's own run trained on."""

    created: datetime
    autoctr_version: str
    fingerprint: str  # of the log and its settings
    parent: str | None  # the `checksum` in the `bundle.json` of the bundle that it was warm-started from
    rows: int
    click_rates: dict[str, ClickRate]  # by label
    columns: dict[str, ColumnProfile]
    rhythms: dict[str, Rhythm] = {}  # by label, over all the runs that made the bundle


# Provenance's members are public API, so these are functions.


def save_provenance(made: Provenance, folder: Path) -> None:
    (folder / PROVENANCE).write_text(made.model_dump_json(indent=2), encoding="utf-8")


def load_provenance(folder: Path) -> Provenance:
    return Provenance.model_validate_json((folder / PROVENANCE).read_bytes())


def provenance_facts(made: Provenance) -> dict[str, str]:
    """For people to read."""
    rates = ", ".join(f"{label} {one.rate:.2%}" for label, one in made.click_rates.items())
    return {
        "Made": f"{made.created:%Y-%m-%d %H:%M} UTC, by autoctr {made.autoctr_version}",
        "Data": f"{made.rows:,} training rows, fingerprint {made.fingerprint}",
        "Rates": rates,
    } | ({"Parent": made.parent} if made.parent else {})


class LearntSummary(NamedTuple):
    """Over all the runs that made a bundle. Times are in UTC, or are plain numbers as the log had them."""

    rows: int
    first: str | None
    last: str | None

    def __str__(self) -> str:
        if not self.rows:
            return "This bundle has no record of its rows. Its next update will start one."
        return f"{self.rows:,} rows" + (
            f", from {self.first} to {self.last}" if self.first else ", without times"
        )


def learnt_summary(encoder: Encoder) -> LearntSummary:
    if not ((period := encoder.learnt.period) and (clock := encoder.plan.clock)):
        return LearntSummary(encoder.learnt.count, None, None)
    is_counter = clock[1].is_counter
    first, last = (
        str(int(one) if is_counter else np.datetime64(int(one), "s")).replace("T", " ") for one in period
    )
    return LearntSummary(encoder.learnt.count, first, last)


def provenance_of(
    dataset: Dataset, parent: str | None = None, earlier: Provenance | None = None
) -> Provenance:
    """For a model that has just been trained on `dataset`. `earlier` is the parent's."""
    encoder, labels = dataset.encoder, dataset.encoder.plan.label_columns
    train = at_true_rate(dataset.train, encoder.negative_rate)
    return Provenance(
        created=datetime.now(UTC).replace(microsecond=0),
        autoctr_version=__version__,
        fingerprint=dataset.log_fingerprint,
        parent=parent,
        rows=len(dataset.train),
        click_rates=click_rates(train, labels),
        columns=Profiler(encoder)(sample_of(dataset.train)),
        rhythms=rhythms_with(earlier.rhythms if earlier else {}, labels, [train, dataset.valid]),
    )


def click_rates(rows: Rows, labels: tuple[str, ...]) -> dict[str, ClickRate]:
    """A label that no row of any weight has is left out."""
    rows, rates = rows.without_features(), {}
    for number, label in enumerate(labels):
        own = rows if rows.outcomes is None else rows.for_label(number)
        if not weights_of(own).any():
            continue
        rate = float(np.average(own.clicks, weights=own.weights))
        rates[label] = ClickRate(rate=rate, clicks=int(np.count_nonzero(own.clicks)), rows=len(own))
    return rates
