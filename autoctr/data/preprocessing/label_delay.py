"""Leaving out the rows whose labels may still change. Their clicks go too, or the rate would be too high."""

from dataclasses import replace

import numpy as np

from autoctr.config.recency import seconds_of
from autoctr.data.parsing.labels import DROPPED
from autoctr.data.preprocessing.log import Log, Messages
from autoctr.data.preprocessing.split import TRAIN, placed_in_time
from autoctr.data.timeline import are_young
from autoctr.errors import AutoCTRError, NothingNewError


def without_young_rows(log: Log, say: Messages, *, is_warm_start: bool) -> Log:
    if not (delay := log.config.label_delay) or not seconds_of(delay):
        return log
    if log.clock is None:
        raise AutoCTRError("data.label_delay needs each row's time. Name that column with data.time.")
    name, times = log.clock
    length = log.times[name].length_of(delay, "data.label_delay")
    is_young = are_young(placed_in_time(times, log.given, None), length) & (log.labels >= 0)
    labels = np.where(is_young, DROPPED, log.labels).astype(np.int8)
    age = f"within {log.times[name].length_text(length)} of the newest row"
    if (labels[log.given == TRAIN] < 0).all():
        raise (NothingNewError if is_warm_start else AutoCTRError)(
            f"All training rows are {age}, so their labels may still change (data.label_delay). Give a "
            "longer log, or add --set data.label_delay=0 if the labels are complete."
        )
    count = len(np.unique(log.staged.lines_of(np.flatnonzero(is_young))))
    say.notes.append(
        f"{count:,} rows are left out: they are {age}, so their labels may still change (data.label_delay). "
        "A later update learns them if it is given them again."
    )
    return replace(log, labels=labels)
