"""What bundles of formats 1 and 2, which have no record of their rows, still tell of them."""

from dataclasses import replace

from autoctr.config.data import DataConfig
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.learnt import UNSEEN, LearntRows, Sketch
from autoctr.data.fingerprint import fingerprint_of
from autoctr.data.readers.source import Source
from autoctr.errors import NothingNewError, warn
from autoctr.migrations.plans import recognised


def with_known_period(encoder: Encoder) -> Encoder:
    """A plan of recency holds the first and last time of the training rows."""
    if encoder.learnt.sketches or not (recency := encoder.plan.recency):
        return encoder
    return replace(
        encoder, learnt=LearntRows((Sketch.of_period(recency.first_time, [recency.last_time] * UNSEEN),))
    )


def was_made_from(data: DataConfig, encoder: Encoder, log: object) -> bool:
    """Whether a bundle without a record has the fingerprint of this very log."""
    if encoder.learnt.count or not data.fingerprint:
        return False
    sources = {"train": Source(log, data.reading)}
    fingerprint = fingerprint_of(data, sources)
    return recognised(data, fingerprint, sources, ()).fingerprint == fingerprint


def check_is_new(data: DataConfig, encoder: Encoder, log: object, fingerprint: str) -> None:
    """Before a warm start on the `log`, which has this `fingerprint`."""
    if encoder.learnt.count:
        return
    if fingerprint == data.fingerprint or was_made_from(data, encoder, log):
        raise NothingNewError("The bundle was made from this very log.")
    if not encoder.learnt.period:
        warn("This bundle has no record of its rows, so any that it has learnt before will count twice.")
