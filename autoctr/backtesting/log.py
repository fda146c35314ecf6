"""A log that is parsed once, and cut into periods."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.config.recency import seconds_of
from autoctr.data.joins.reading import side_sources
from autoctr.data.joins.source import JoinedSource, Joins
from autoctr.data.joins.table import needed_columns
from autoctr.data.parsing.cells import Floats, Mask
from autoctr.data.parsing.times import DAY, TimeFormat
from autoctr.data.preprocessing.log import Messages, read_log
from autoctr.data.preprocessing.split import placed_in_time
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.ties import find_ties
from autoctr.data.readers.held import HeldRows
from autoctr.data.timeline import are_young, known_times, usual_period
from autoctr.errors import AutoCTRError, warn

MOST_PERIODS = 400
_WARM_UP_SHARE = 0.25


class Bounds(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class TimedLog:
    source: JoinedSource
    staged: StagedRows
    clock: str
    format: TimeFormat
    times: Floats  # [rows]; a request's rows share its first time. NaN for rows that are not used
    label_delay: float

    def rows(self, chosen: Mask) -> HeldRows:
        return HeldRows(self.source, self.source.own_columns, self.staged.batches, np.flatnonzero(chosen))

    def scored_in(self, span: Bounds) -> Mask:
        """The last rows of the log cannot judge a model while their labels may still change."""
        inside = (self.times >= span.start) & (self.times < span.end)
        return inside & ~are_young(self.times, self.label_delay) if self.label_delay else inside

    def periods(self, every: float | str, warm_up: float | str | None) -> list[Bounds]:
        """Those after the warm-up that have rows. They are aligned with midnight, in UTC."""
        length, times = self.format.length_of(every, "--every"), self.times[np.isfinite(self.times)]
        first, last = usual_period(known_times(times))
        step = length if self.format.is_counter else min(length, DAY)
        origin = first if self.format.is_counter else first // step * step
        numbers, sizes = np.unique((times - origin) // length, return_counts=True)
        span = self.format.length_text(last - first)
        if warm_up is None:
            is_scored = np.cumsum(sizes) - sizes >= min(_WARM_UP_SHARE * len(times), len(times) - sizes[-1])
        else:
            is_scored = numbers >= math.ceil(self.format.length_of(warm_up, "--warm-up") / length)
        starts = origin + length * numbers[1:][is_scored[1:]]
        if len(starts) > MOST_PERIODS:
            raise AutoCTRError(
                f"These are {len(starts):,} periods to train for, and the limit is {MOST_PERIODS}. "
                f"The log spans {span}, so choose a longer --every or --warm-up."
            )
        spans = [Bounds(start, start + length) for start in starts.tolist()]
        if not (spans := [span for span in spans if self.scored_in(span).any()]):
            remedy = (
                "--every" + " or --warm-up" * bool(warm_up) + " or data.label_delay" * bool(self.label_delay)
            )
            raise AutoCTRError(
                f"The log spans {span}, which leaves no period to score after the "
                f"first training. Give a longer log, or shorten {remedy}."
            )
        return spans

    def moment(self, seconds: float) -> str | float:
        return seconds if self.format.is_counter else datetime.fromtimestamp(seconds, UTC).isoformat()


def read_timed_log(config: DataConfig, tables: Mapping[str, Any], scratch: Path) -> TimedLog:
    """Labels and times are read as `train` would. No cell of a later row reaches a model through this."""
    sides = side_sources(config.joins, tables.get("joins", ()))
    source = JoinedSource(tables.get("table", config.path), config.reading, Joins(sides))
    log = read_log(config, {"train": source}, scratch, None, say := Messages())
    if log.clock is None:
        raise AutoCTRError(
            f"A backtest replays a log in time, but no column of {source.name} holds the time of a row. Name "
            "it with --set data.time=COLUMN."
        )
    clock, staged = log.clock[0], log.staged
    requests = None if config.impressions else find_ties(log).requests
    columns = needed_columns(source.joins.plans, staged.columns)
    if config.impressions or columns != staged.columns:  # as lines of counts, and with every key of a join
        staged = StagedRows([source], columns, scratch / "lines.arrows")
    times = placed_in_time(staged.seconds(clock, log.times[clock]), np.zeros(len(staged), np.int8), requests)
    if untimed := np.count_nonzero(~np.isfinite(times)):
        say.warnings.append(f"{untimed:,} rows have no time in '{clock}', and are left out.")
    times[~np.isfinite(times) if config.impressions else ~np.isfinite(times) | (log.labels < 0)] = np.nan
    if np.isnan(times).all():
        raise AutoCTRError(f"No labelled row has a time in '{clock}'. Check data.time.")
    warn(*say.warnings)
    return TimedLog(source, staged, clock, log.times[clock], times, seconds_of(config.label_delay or 0))
