"""Signs that a search on these rows would mislead."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.schema import Rows
from autoctr.metrics.auc import auc

_SAMPLED_ROWS = 50_000
_SUSPICIOUS_AUC = 0.97
_FEWEST_TO_SUSPECT = 10  # of each class
_FEWEST_TO_RANK = 100
_BINS = 32
_FEW_VALUES = 12
_BY_CHANCE = 1e-6


def _held_out_auc(labels: NDArray[np.uint8], codes: NDArray[Any]) -> float:
    """The AUC of each value's click rate, learnt on alternate rows and scored on the rest."""
    size, rate = codes.max() + 1, labels.mean()
    scores = np.empty(len(labels))
    for learn, score in ((0, 1), (1, 0)):
        clicks = np.bincount(codes[learn::2], labels[learn::2], size)
        rates = (clicks + rate) / (np.bincount(codes[learn::2], minlength=size) + 1)
        scores[score::2] = rates[codes[score::2]]
    return auc(scores, labels)


def _binned(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Missing values get a bin, and so does every value that is a bin edge."""
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known[:: max(1, len(known) // _BINS)])
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right") + 1
    return np.where(np.isnan(values), 0, bins)


def _coded_columns(
    plan: EncodingPlan, rows: Rows
) -> Iterator[tuple[str, NDArray[Any], NDArray[np.float64] | None]]:
    for field, ids in zip(plan.fields.categorical, rows.ids.T, strict=True):
        if not field.is_cross:
            yield plan.inputs[field.name][0].column, np.unique(ids, return_inverse=True)[1], None
    for number, values in zip(plan.fields.numeric, rows.values.T, strict=True):
        yield number.name, _binned(values), np.nan_to_num(values)
    for sequence, span in plan.fields.sequence_spans():
        if sequence.name in plan.separators:
            yield sequence.name, np.unique(rows.sequences[:, span.start], return_inverse=True)[1], None


def _rows_only_with_clicks(labels: NDArray[np.uint8], codes: NDArray[Any]) -> int:
    """Count the rows whose unusual value comes only with a click, as a purchase does. 0 if by chance."""
    sizes = np.bincount(codes)
    clicks, usual = np.bincount(codes, labels), sizes.argmax()
    others, their_clicks = len(codes) - sizes[usual], labels.sum() - clicks[usual]
    count = int(their_clicks) if their_clicks >= 0.97 * others else 0
    if np.count_nonzero(sizes) <= _FEW_VALUES:
        count = max(count, int(sizes[clicks == sizes].max(initial=0)))
    return count if count * np.log(labels.mean()) < np.log(_BY_CHANCE) else 0


def leak_warnings(plan: EncodingPlan, train: Rows) -> list[str]:
    step = -(-len(train) // _SAMPLED_ROWS)
    rows = train[::step]
    if not rows.label_fields:
        return _leaks(plan, rows, "the label")
    return [
        warning
        for label, field in enumerate(rows.label_fields)
        for warning in _leaks(plan, rows.for_label(label), f"the label '{field.name}'")
    ]


def _leaks(plan: EncodingPlan, rows: Rows, label: str) -> list[str]:
    labels = rows.clicks
    if min(labels.sum(), len(labels) - labels.sum()) < _FEWEST_TO_SUSPECT:
        return []
    signs: dict[str, str] = {}
    for name, codes, values in _coded_columns(plan, rows):
        best = _held_out_auc(labels, codes)
        if values is not None:
            best = max(best, 0.5 + abs(auc(values, labels) - 0.5))
        sizes = np.bincount(codes)
        certain = sizes[(np.bincount(codes, labels) == sizes) & (sizes >= 30)].sum()
        if best >= _SUSPICIOUS_AUC:
            signs.setdefault(name, f"alone it reaches AUC {best:.3f}")
        elif labels.mean() <= 0.5 and certain >= 0.05 * labels.sum():
            signs.setdefault(
                name, f"some of its values occur only with clicks, {certain / labels.sum():.0%} of them"
            )
        elif count := _rows_only_with_clicks(labels, codes):
            signs.setdefault(name, f"its rarer values occur only with clicks, in {count:,} sampled rows")
    return [
        f"'{name}' may give {label} away: {sign}. "
        "If it is known only after the outcome, add it to data.ignore."
        for name, sign in signs.items()
    ]


def size_warnings(rows: int, clicks: int) -> list[str]:
    """Warn if the validation rows have too few of a class."""
    fewest, noun = min((clicks, "clicks"), (rows - clicks, "non-clicks"))
    if fewest >= _FEWEST_TO_RANK:
        return []
    return [
        f"The validation rows have only {fewest} {noun}, too few to rank models: their AUC is uncertain by "
        f"about {min(0.5, 0.5 / fewest**0.5):.2f}. Use more rows, or a larger data.valid_share."
    ]


def overlap_warnings(staged: StagedRows, parts: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Warn of files that share more rows than the duplicates within one file would explain."""
    if len(parts) < 2:
        return []
    hashes = np.zeros(len(staged), np.uint64)
    for name in columns:
        hashes = (hashes + staged.column(name).keys.codes.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    by_part = dict(zip(parts, np.split(hashes, staged.starts[1:-1]), strict=True))
    warnings = []
    for earlier, later in combinations(parts, 2):
        known, counts = np.unique(by_part[earlier], return_counts=True)
        by_chance, shared = 1 - (counts == 1).sum() / counts.sum(), np.isin(by_part[later], known).mean()
        is_copy = np.array_equal(np.sort(by_part[earlier]), np.sort(by_part[later]))
        if (
            is_copy
            or shared > by_chance + (1 - by_chance) * 0.1 + 2 * (by_chance / len(by_part[later])) ** 0.5
        ):
            warnings.append(
                f"{shared:.0%} of the {later} rows are also {earlier} rows, so their score is too good. "
                "Give files with different rows, or only --data."
            )
    return warnings
