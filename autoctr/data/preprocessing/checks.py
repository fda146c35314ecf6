"""Signs that a search on these rows would mislead."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from autoctr.data.preprocessing.log import Log
from autoctr.data.preprocessing.split import TRAIN, UNUSED, Split
from autoctr.data.preprocessing.ties import find_ties
from autoctr.data.preprocessing.time_columns import choose_row_times, find_time_columns
from autoctr.errors import AutoCTRError

_FEWEST_TO_RANK = 100


def size_warnings(rows: int, clicks: int) -> list[str]:
    """Warn if the validation rows have too few of a class."""
    fewest, noun = min((clicks, "clicks"), (rows - clicks, "non-clicks"))
    if fewest >= _FEWEST_TO_RANK:
        return []
    return [
        f"The validation rows have only {fewest} {noun}, too few to rank models: their AUC is uncertain by "
        f"about {min(0.5, 0.5 / fewest**0.5):.2f}. Use more rows, or a larger data.valid_share."
    ]


def planned_split_warnings(log: Log, split: Split) -> list[str]:
    """A stored plan keeps its split, even one that today's rules would not make."""
    if not log.config.planned_rows:
        return []
    config, faults = log.config.model_copy(update={"plan": None}), []
    ties = find_ties(replace(log, config=config))
    if ties.units is not None:
        is_held_out = (split.parts != TRAIN) & (split.parts != UNUSED)
        if np.isin(ties.units[is_held_out], ties.units[split.parts == TRAIN]).any():
            faults.append(
                f"parts the requests in '{ties.request}'" if ties.request else "parts copies of rows"
            )
    if config.split == "auto" and split.plan.split in ("random", "time"):
        with suppress(AutoCTRError):  # the plan spares the user any question about times
            clock = choose_row_times(config, log.staged, find_time_columns(config, log.staged))
            if clock and clock[0] != split.plan.time:
                faults.append(f"does not follow the time in '{clock[0]}'")
    return [
        f"The split in data.plan {fault}, so held-out rows are too easy. Begin anew with data.plan=null."
        for fault in faults
    ]
