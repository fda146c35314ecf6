"""Which rows train, validate and test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.config.plan import RowPlan, SplitKind
from autoctr.data.parsing.cells import Floats, Mask
from autoctr.errors import AutoCTRError

SPLIT_NAMES: tuple[str, ...] = ("train", "valid", "test")
TRAIN, VALID, TEST, UNUSED = range(4)

Parts = NDArray[np.int8]
Numbers = NDArray[np.int64]  # [rows]; equal ones belong together


@dataclass(frozen=True)
class Split:
    parts: Parts  # [rows]; TRAIN, VALID, TEST or UNUSED
    description: str
    remedy: str  # the advice for when a part has only one class
    plan: RowPlan
    names: tuple[str, ...]  # of the parts that are to have rows
    set_aside: Mask  # [rows]; unused only because they would leak into the held-out rows
    times: Floats | None = None  # [rows]; these three are as in `Rows`
    requests: Numbers | None = None
    units: Numbers | None = None
    cutoffs: Floats | None = None
    model_age: tuple[float, float] | None = None  # as in `Schema`

    @property
    def is_by_time(self) -> bool:
        return self.plan.split == "time"

    @property
    def context(self) -> dict[str, Any]:
        """What encoded rows carry beside their cells."""
        arrays = {
            "times": self.times,
            "requests": self.requests,
            "units": self.units,
            "cutoffs": self.cutoffs,
        }
        return {name: array for name, array in arrays.items() if array is not None}

    def positions(self) -> NDArray[np.int32]:
        """Where each row is stored: training rows first, then validation and test rows. -1 if unused."""
        if self.times is None or not self.is_by_time:
            order = np.argsort(self.parts, kind="stable")
        else:
            order = np.lexsort((np.nan_to_num(self.times, nan=-np.inf), self.parts))
        positions = np.empty(len(order), np.int32)
        positions[order] = np.arange(len(order), dtype=np.int32)
        positions[self.parts == UNUSED] = -1
        return positions


def _stratified(labels: NDArray[np.int8], shares: tuple[float, float], rng: np.random.Generator) -> Parts:
    parts = np.empty(len(labels), np.int8)
    for outcome in (0, 1):
        rows = int((labels == outcome).sum())
        valid, test = (max(round(rows * share), int(share > 0 and rows >= 3)) for share in shares)
        drawn = np.full(rows, TRAIN, np.int8)
        drawn[:valid], drawn[valid : valid + test] = VALID, TEST
        parts[labels == outcome] = rng.permuted(drawn)
    return parts


def _cut_blocks(sizes: NDArray[np.int64], shares: tuple[float, float]) -> Parts | None:
    """Give each block of rows (one time, or one group) a part, cutting as near to the shares as possible."""
    cuts = 2 if shares[1] else 1
    if len(sizes) <= cuts:
        return None
    ends = np.cumsum(sizes) / sizes.sum()
    last_train = int(np.abs(ends[:-cuts] - (1 - sum(shares))).argmin())
    parts = np.full(len(sizes), TRAIN, np.int8)
    parts[last_train + 1 :] = VALID
    if shares[1]:
        last_valid = last_train + 1 + int(np.abs(ends[last_train + 1 : -1] - (1 - shares[1])).argmin())
        parts[last_valid + 1 :] = TEST
    return parts


def _by_time(times: Floats, shares: tuple[float, float]) -> Parts | None:
    moments, sizes = np.unique(times, return_counts=True)
    blocks = _cut_blocks(sizes, shares)
    if blocks is None:
        return None
    parts = np.full(len(times), TRAIN, np.int8)
    for part in np.unique(blocks)[1:]:
        parts[times >= moments[blocks == part][0]] = part
    return parts


def _by_group(groups: Numbers, shares: tuple[float, float], rng: np.random.Generator) -> Parts | None:
    names, sizes = np.unique(groups, return_counts=True)
    shuffled = rng.permutation(len(names))
    blocks = _cut_blocks(sizes[shuffled], shares)
    return None if blocks is None else blocks[np.argsort(shuffled)][np.searchsorted(names, groups)]


def follows_the_rows(times: Floats) -> bool:
    """Whether the rows are in this order or its reverse, give or take a few."""
    known = times[~np.isnan(times)]
    ranks = np.unique(known[:: len(known) // 100_000 + 1], return_inverse=True)[1]
    return not ranks.any() or any(
        np.corrcoef(own, np.sort(ranks))[0, 1] > 0.99 for own in (ranks, ranks[::-1])
    )


def placed_in_time(times: Floats, given: Parts, requests: Numbers | None) -> Floats:
    """A row without a time takes that of the row above, if its file is in order. A request has one time."""
    times = times.copy()
    for part in np.unique(given) if np.isnan(times).any() else ():
        own = times[given == part]
        if len(known := np.flatnonzero(~np.isnan(own))) and follows_the_rows(own):
            above = np.searchsorted(known, np.arange(len(own)), "right") - 1
            times[given == part] = own[known[np.maximum(above, 0)]]
    if requests is None:
        return times
    numbers = np.unique(requests, return_inverse=True)[1]
    first = np.full(numbers.max() + 1, np.nan)
    np.fmin.at(first, numbers, times)
    return first[numbers]


@dataclass
class Splitter:
    config: DataConfig
    labels: NDArray[np.int8]
    given: Parts  # each row's part according to its file, or UNUSED. Training rows are divided further
    clock: tuple[str, Floats] | None
    groups: Numbers | None  # for a split by group
    requests: Numbers | None
    units: Numbers | None

    def __post_init__(self) -> None:
        self._planned, self._free = self.config.planned_rows, self.given == TRAIN
        self._has_test = bool((self.given == TEST).any())
        self._shares = (self.config.valid_share, 0.0 if self._has_test else self.config.test_share)
        self._random = np.random.default_rng([self.config.seed, 0])
        if self.requests is not None:  # files may each number theirs from 1
            self.requests = self.requests ^ self.given
        self._times = self.clock[1] if self.clock else None
        self._untimed_train = self._planned is not None and self._planned.untimed == "train"
        if self.clock and not self._untimed_train:
            self._times = placed_in_time(self.clock[1], self.given, self.requests)

    def split(self) -> Split:
        if (self.given == VALID).any():
            return self._as_given()
        if self.config.split == "group":
            return self._by_group()
        split, asked = self.config.split, "as data.split asks"
        if split == "auto" and self._planned:
            split, asked = "time" if self._planned.split == "time" else "random", "as in data.plan"
        if split == "random":
            return self._at_random(asked)
        if self.clock is None:
            if split == "time":
                raise AutoCTRError("data.split is time, but no column holds times. Name one with data.time.")
            return self._at_random("since there is no time column for the event (data.time)")
        if by_time := self._by_time(asked if split == "time" else None):
            return by_time
        problem = f"'{self.clock[0]}' has too few different times to split by"
        if split == "time":
            raise AutoCTRError(f"{problem}. Use data.split=random.")
        return self._at_random(f"since {problem}")

    def _made(self, by: SplitKind, drawn: Parts | None, description: str, remedy: str) -> Split:
        parts, names = self.given.copy(), SPLIT_NAMES if self._has_test else SPLIT_NAMES[:2]
        if drawn is not None:
            parts[self._free] = drawn
            names = SPLIT_NAMES if self._shares[1] else names
            description += "; test rows as given" * self._has_test
        time = self.clock[0] if self.clock else None
        plan = RowPlan(split=by, time=time, untimed="train" if self._untimed_train or not time else "placed")
        units = self.units if self.groups is None else self.groups
        set_aside = self._free & (parts == UNUSED)
        return Split(parts, description, remedy, plan, names, set_aside, self._times, self.requests, units)

    def _as_given(self) -> Split:
        remedy = "Each file needs clicks and non-clicks."
        if self.clock and (self._planned.split == "time" if self._planned else self._valid_follows()):
            return self._made(
                "time", None, f"as given, in separate files that follow in '{self.clock[0]}'", remedy
            )
        return self._made("files", None, "as given, in separate files", remedy)

    def _valid_follows(self) -> bool:
        assert self._times is not None
        train, valid = self._times[self._free], self._times[self.given == VALID]
        is_timed = max(np.isnan(train).mean(), np.isnan(valid).mean()) < 0.5
        return bool(is_timed and np.nanmax(train) <= np.nanmin(valid))

    def _by_group(self) -> Split:
        assert self.groups is not None
        if (drawn := _by_group(self.groups[self._free], self._shares, self._random)) is None:
            raise AutoCTRError(f"'{self.config.group}' has too few different values for a split by group.")
        description = f"by group, so that no value of '{self.config.group}' is in two parts"
        return self._made("group", drawn, description, "Try another data.seed, or data.split=random.")

    def _drawn(self, rows: Mask, shares: tuple[float, float]) -> Parts:
        """At random. Units with a click and units without are each divided by the shares."""
        if self.units is None:
            return _stratified(self.labels[rows], shares, self._random)
        numbers = np.unique(self.units[rows], return_inverse=True)[1]
        has_click = (np.bincount(numbers, self.labels[rows]) > 0).astype(np.int8)
        return _stratified(has_click, shares, self._random)[numbers]

    def _at_random(self, why: str) -> Split:
        whole = "whole requests" if self.requests is not None else "copies kept together"
        how = "equal click rates" if self.units is None else whole
        return self._made(
            "random",
            self._drawn(self._free, self._shares),
            f"at random (seed {self.config.seed}), with {how}, {why}",
            "Each part needs clicks and non-clicks: check the label, or use more rows.",
        )

    def _by_time(self, asked: str | None) -> Split | None:
        """Unless it is `asked` for, a cut must leave a fair share of the rows to train on."""
        assert self.clock is not None and self._times is not None
        # A row without a time could be from the held-out period, and teach the model its future.
        timed = self._free if self._untimed_train else self._free & ~np.isnan(self._times)
        times, held_out = np.nan_to_num(self._times[timed], nan=-np.inf), sum(self._shares)

        def is_fair(parts: Parts | None, slack: float) -> bool:
            return parts is not None and abs((parts == TRAIN).mean() - (1 - held_out)) <= slack

        drawn, how = _by_time(times, self._shares), "the latest rows are held out"
        in_turn = drawn is not None if self.config.split == "time" else is_fair(drawn, 0.3)
        shares_period = self._planned.one_held_out_period if self._planned else not in_turn
        if shares_period:  # as in a log of two or three days
            drawn = _by_time(times, (held_out, 0))
            if drawn is None or not (asked or is_fair(drawn, 0.5)):
                return None
            late = timed.copy()
            late[timed] = drawn == VALID
            tested = self._drawn(late, (0, self._shares[1] / held_out)) == TEST
            drawn[drawn == VALID] = np.where(tested, TEST, VALID)
            how += ", and divided at random"
        if drawn is None:
            return None
        parts = np.full(len(timed), UNUSED, np.int8)
        parts[timed] = drawn
        description = f"by '{self.clock[0]}', {asked or 'since it is a time column'}: {how}"
        remedy = "Use data.split=random, or hold out larger shares. For late clicks, set data.label_delay."
        split = self._made("time", parts[self._free], description, remedy)
        return replace(split, plan=split.plan.model_copy(update={"one_held_out_period": shares_period}))


def all_for_training(split: Split) -> Split:
    parts = np.where((split.parts == UNUSED) & ~split.set_aside, UNUSED, TRAIN).astype(np.int8)
    return replace(split, parts=parts, names=split.names[:1], description="not at all: every row trains")


def valid_for_training(split: Split) -> Split:
    parts = np.where(split.parts == VALID, TRAIN, split.parts).astype(np.int8)
    names = tuple(name for name in split.names if name != "valid")
    description = f"{split.description}; the validation rows train too"
    return replace(split, parts=parts, names=names, description=description)


def downsampled(split: Split, labels: NDArray[np.int8], rate: float, seed: int) -> tuple[Split, float]:
    """The split with only `rate` of its training negatives, and the exact share that was kept."""
    negatives = (split.parts == TRAIN) & (labels == 0)
    count = int(negatives.sum())
    if rate == 1 or count == 0:
        return split, 1.0
    kept = max(1, round(count * rate))
    drawn = np.full(count, UNUSED, np.int8)
    drawn[:kept] = TRAIN
    parts = split.parts.copy()
    parts[negatives] = np.random.default_rng([seed, 1]).permuted(drawn)
    return replace(split, parts=parts), kept / count


def count_classes(split: Split, labels: NDArray[np.int8]) -> tuple[dict[str, int], dict[str, int]]:
    """Rows and clicks in each part. A part with one class is refused."""
    names = split.names
    rows = {name: int((split.parts == SPLIT_NAMES.index(name)).sum()) for name in names}
    clicks = {name: int(labels[split.parts == SPLIT_NAMES.index(name)].sum()) for name in names}
    if lacking := [name for name in names if clicks[name] in (0, rows[name])]:
        counts = "; ".join(f"{name} {clicks[name]:,} clicks in {rows[name]:,} rows" for name in names)
        raise AutoCTRError(
            f"The {lacking[0]} rows do not have both classes ({counts}). "
            f"The rows were split {split.description}. {split.remedy}"
        )
    return rows, clicks
