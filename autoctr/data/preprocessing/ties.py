"""What ties rows together, so that no split may part them: a common request, or being copies of one row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Mask
from autoctr.data.parsing.identity import key_hashes, mixed
from autoctr.data.parsing.labels import read_requests
from autoctr.data.preprocessing.copies import Places, comparisons, find_originals
from autoctr.data.preprocessing.log import Log, Messages
from autoctr.data.preprocessing.requests import find_request
from autoctr.data.preprocessing.roles import open_columns
from autoctr.data.preprocessing.split import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID, Parts
from autoctr.errors import AutoCTRError

_PROBED_REQUESTS = 1000
_USUAL_COPIES = 0.05  # as retried deliveries leave in many logs


@dataclass(frozen=True)
class Ties:
    request: str | None  # the column
    requests: NDArray[np.int64] | None  # [rows]
    compared: tuple[str, ...]  # the columns in which copies are equal, if there are any
    originals: Places | None  # [rows]; the first row of which each is a copy, or itself

    @cached_property
    def units(self) -> NDArray[np.int64] | None:
        """A hash for each row, which is equal for rows that are tied."""
        if self.originals is None:
            return self.requests
        if self.requests is None:
            return mixed(self.originals.astype(np.uint64)).view(np.int64)
        return self.requests[self.originals]

    def are_copies(self, rows: int) -> Mask:
        return np.zeros(rows, bool) if self.originals is None else self.originals != np.arange(rows)


def find_ties(log: Log) -> Ties:
    request = _request(log)
    return Ties(request, read_requests(log.staged.column(request)) if request else None, *_copies(log))


def _request(log: Log) -> str | None:
    config, staged = log.config, log.staged
    if config.request is not None:
        return config.request or None
    if config.planned_rows:
        return config.planned_rows.request
    if config.impressions:
        return None
    histories = {history.user for history in config.histories.values()}
    columns = [
        name
        for name in open_columns(config, staged.columns)
        if name not in (*config.columns, *log.times, *histories) and not staged.sources[0].is_joined(name)
    ]
    return find_request(staged, columns, log.labels, log.clock[1] if log.clock else None)


def _copies(log: Log) -> tuple[tuple[str, ...], Places | None]:
    config, staged, labels = log.config, log.staged, log.labels
    if not config.find_copies:
        return (), None
    clock = log.clock[0] if log.clock else None
    if planned := config.planned_rows:
        options = [list(planned.copies)] if planned.copies else []
    else:
        options = comparisons(staged, config.labels, log.times, clock)
    firsts = np.arange(len(labels))
    if config.impressions:  # a line of counts is represented by its first row
        lines = staged.lines_of(firsts)
        firsts = np.searchsorted(lines, lines)
        is_clicked = (np.bincount(lines, labels == 1) > 0)[lines]
        labels = np.where((firsts == np.arange(len(lines))) & (labels >= 0), is_clicked, -1).astype(np.int8)
    for columns in options:
        across_time = clock is not None and clock not in columns
        if (originals := find_originals(staged, columns, labels, across_time=across_time)) is not None:
            is_tied = np.bincount(originals)[originals[firsts]] > 1
            return tuple(columns), np.where(is_tied, originals[firsts], np.arange(len(labels)))
    return (), None


def kept_apart(log: Log, ties: Ties, say: Messages) -> tuple[Parts, Mask]:
    """Each row's part according to its file, once no two files share a row or a request.

    Also the rows that are set aside for their request, from which a model of all rows may still learn.
    """
    parts = np.where(log.labels < 0, UNUSED, log.given).astype(np.int8)
    set_aside = np.zeros(len(parts), bool)
    if ties.originals is not None:
        parts[_yield_to_later_files(parts, ties.originals, "rows", say)] = UNUSED
        used = np.flatnonzero(parts != UNUSED)
        lines = log.staged.lines_of(np.arange(len(parts)))
        if copies := len(np.unique(lines[used])) - len(np.unique(lines[ties.originals[used]])):
            first = int((lines != lines[ties.originals]).argmax())
            (say.warnings if copies > _USUAL_COPIES * (lines[-1] + 1) else say.notes).append(
                f"{copies:,} rows are copies of others, as {log.staged.line(first)} is of "
                f"{log.staged.line(int(ties.originals[first]))}. They are kept in one part with their "
                "originals, and count again. If they are real events, set data.find_copies=false."
            )
    if ties.requests is not None and log.given.any() and _share_requests(log, parts, ties.requests):
        numbers = np.unique(ties.requests, return_inverse=True)[1]
        set_aside = _yield_to_later_files(parts, numbers, "requests", say)
    return np.where(set_aside, UNUSED, parts).astype(np.int8), set_aside


def _yield_to_later_files(parts: Parts, units: Places, noun: str, say: Messages) -> Mask:
    """The rows to leave out. The test file stays whole, unless that would leave nothing to validate on."""
    holds = [np.bincount(units, parts == part, len(parts)) > 0 for part in (TRAIN, VALID, TEST)]
    if holds[VALID].any() and not (holds[VALID] & ~holds[TEST]).any():
        validates = holds[VALID] & (mixed(np.arange(len(parts), dtype=np.uint64)) % 2 == 0)
        holds[VALID], holds[TEST] = validates, holds[TEST] & ~validates
    holds[VALID] &= ~holds[TEST]
    holds[TRAIN] &= ~(holds[VALID] | holds[TEST])
    if not holds[TRAIN].any():
        raise AutoCTRError(
            f"All {noun} of the training file are held-out {noun} too, so no score would be honest. Give "
            "files with different rows, or only --data."
        )
    left_out = np.zeros(len(parts), bool)
    for part, name in enumerate(SPLIT_NAMES):
        shared = (parts == part) & ~holds[part][units]
        left_out |= shared
        if shared.any():
            say.warnings.append(
                f"The files share {noun}, which would make the scores too good. So {shared.sum():,} of the "
                f"{(parts == part).sum():,} {name} rows are left out."
            )
    return left_out


def _share_requests(log: Log, parts: Parts, requests: NDArray[np.int64]) -> bool:
    """Files may each number their requests from 1, so an equal id must come with an equal user or time."""
    trains, held_out = np.flatnonzero(parts == TRAIN), np.flatnonzero((parts == VALID) | (parts == TEST))
    _, here, there = np.intersect1d(requests[trains], requests[held_out], return_indices=True)
    if len(here) < 2:
        return False
    pairs = np.r_[trains[here[:_PROBED_REQUESTS]], held_out[there[:_PROBED_REQUESTS]]]
    rows, places = np.unique(pairs, return_inverse=True)
    agreeing = 0
    for name in log.staged.columns:
        first, second = key_hashes(log.staged.cells(name, rows))[places].reshape(2, -1)
        agreeing += bool(
            (first == second).mean() >= 0.9 and (first == np.roll(second, len(second) // 2)).mean() < 0.5
        )
    return agreeing > 1  # the id itself is one
