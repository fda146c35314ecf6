"""Which rows train, validate and test."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.config.plan import RowPlan
from autoctr.data.parsing.cells import Floats, Mask
from autoctr.errors import AutoCTRError

SPLIT_NAMES: tuple[str, ...] = ("train", "valid", "test")
TRAIN, VALID, TEST, UNUSED = range(4)

_MOST_UNTIMED_SHARE = 0.05

Parts = NDArray[np.int8]


@dataclass(frozen=True)
class Split:
    parts: Parts  # [rows]; TRAIN, VALID, TEST or UNUSED
    description: str
    remedy: str  # the advice for when a part has only one class
    plan: RowPlan
    names: tuple[str, ...]  # of the parts that are to have rows
    times: Floats | None = None  # [rows]; these three are as in `Rows`
    requests: NDArray[np.int64] | None = None
    units: NDArray[np.int64] | None = None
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


def _by_group(
    groups: NDArray[np.int64], shares: tuple[float, float], rng: np.random.Generator
) -> Parts | None:
    names, sizes = np.unique(groups, return_counts=True)
    shuffled = rng.permutation(len(names))
    blocks = _cut_blocks(sizes[shuffled], shares)
    return None if blocks is None else blocks[np.argsort(shuffled)][np.searchsorted(names, groups)]


def _valid_follows(times: Floats, given: Parts) -> bool:
    train, valid = times[given == TRAIN], times[given == VALID]
    if max(np.isnan(train).mean(), np.isnan(valid).mean()) > _MOST_UNTIMED_SHARE:
        return False
    return bool(np.nanmax(train) <= np.nanmin(valid))


def split_rows(
    config: DataConfig,
    labels: NDArray[np.int8],
    given: Parts,
    time: tuple[str, Floats] | None,
    groups: NDArray[np.int64] | None,
) -> Split:
    """`given` holds each row's part according to its file. The training file's rows are divided further."""
    parts = np.where(labels < 0, UNUSED, given).astype(np.int8)
    planned, has_valid, has_test = config.planned_rows, (given == VALID).any(), (given == TEST).any()
    names = SPLIT_NAMES if has_test or (not has_valid and config.test_share > 0) else SPLIT_NAMES[:2]

    def made(by: Literal["random", "time", "group", "files"], description: str, remedy: str) -> Split:
        plan = RowPlan(split=by, time=time[0] if time else None)
        return Split(parts, description, remedy, plan, names, time[1] if time else None, units=groups)

    if has_valid:
        remedy = "Each file needs clicks and non-clicks."
        if time is not None and (planned.split == "time" if planned else _valid_follows(time[1], given)):
            return made("time", f"as given, in separate files that follow in '{time[0]}'", remedy)
        return made("files", "as given, in separate files", remedy)
    shares = (config.valid_share, 0.0 if has_test else config.test_share)
    tail = "; test rows as given" if has_test else ""
    free: Mask = parts == TRAIN
    rng = np.random.default_rng([config.seed, 0])

    if config.split == "group":
        assert groups is not None
        if (drawn := _by_group(groups[free], shares, rng)) is None:
            raise AutoCTRError(f"'{config.group}' has too few different values for a split by group.")
        parts[free] = drawn
        description = f"by group, so that no value of '{config.group}' is in two parts{tail}"
        return made("group", description, "Try another data.seed, or data.split=random.")

    split, asked = config.split, "as data.split asks"
    if split == "auto" and planned:
        split, asked = "time" if planned.split == "time" else "random", "as in data.plan"
    why = asked if split == "random" else "since there is no time column"
    if split == "time" and time is None:
        raise AutoCTRError("data.split is time, but no column holds times. Name one with data.time.")
    if split != "random" and time is not None:
        name, times = time
        untimed = np.isnan(times[free]).mean()
        times = np.where(np.isnan(times), -np.inf, times)  # rows without a time can only train
        drawn = _by_time(times[free], shares)
        if split == "time" and drawn is None:
            raise AutoCTRError(f"'{name}' has too few different times to split by. Use data.split=random.")
        is_even = drawn is not None and abs((drawn == TRAIN).mean() - (1 - sum(shares))) <= 0.3
        if drawn is not None and (split == "time" or (is_even and untimed <= _MOST_UNTIMED_SHARE)):
            parts[free] = drawn
            why = asked if split == "time" else "since it is a time column"
            description = f"by '{name}', {why}: the latest rows are held out{tail}"
            return made("time", description, "Use data.split=random, or hold out larger shares.")
        why = f"since '{name}' has too few different times to split by"
        if untimed > _MOST_UNTIMED_SHARE:
            why = f"since {untimed:.0%} of the rows have no time in '{name}'"

    parts[free] = _stratified(labels[free], shares, rng)
    description = f"at random (seed {config.seed}), with equal click rates, {why}{tail}"
    return made(
        "random", description, "Each part needs clicks and non-clicks: check the label, or use more rows."
    )


def all_for_training(split: Split) -> Split:
    parts = np.where(split.parts == UNUSED, UNUSED, TRAIN).astype(np.int8)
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
