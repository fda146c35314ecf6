"""Signs that a search on these rows would mislead."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.plan import Plan
from autoctr.data.schema import Rows

_SAMPLED_ROWS = 50_000
_SUSPICIOUS_AUC = 0.97
_FEWEST_TO_SUSPECT = 10  # of each class
_FEWEST_TO_RANK = 100
_BINS = 32


def rank_auc(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    _, level = np.unique(scores, return_inverse=True)
    clicks = np.bincount(level, labels)
    others = np.bincount(level) - clicks
    return float(clicks @ (np.cumsum(others) - others / 2) / (clicks.sum() * others.sum()))


def _held_out_auc(labels: NDArray[np.uint8], codes: NDArray[Any]) -> float:
    """The AUC of each value's click rate, learnt on alternate rows and scored on the rest."""
    size, rate = codes.max() + 1, labels.mean()
    scores = np.empty(len(labels))
    for learn, score in ((0, 1), (1, 0)):
        clicks = np.bincount(codes[learn::2], labels[learn::2], size)
        scores[score::2] = ((clicks + rate) / (np.bincount(codes[learn::2], minlength=size) + 1))[
            codes[score::2]
        ]
    return rank_auc(labels, scores)


def _binned(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Missing values get a bin, and so does every value that is a bin edge."""
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known[:: max(1, len(known) // _BINS)])
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right") + 1
    return np.where(np.isnan(values), 0, bins)


def _coded_columns(plan: Plan, rows: Rows) -> Iterator[tuple[str, NDArray[Any], NDArray[np.float64] | None]]:
    for field, ids in zip(plan.fields.categorical, rows.ids.T, strict=True):
        if not field.is_cross:
            yield plan.inputs[field.name][0].column, np.unique(ids, return_inverse=True)[1], None
    for number, values in zip(plan.fields.numeric, rows.values.T, strict=True):
        yield number.name, _binned(values), np.nan_to_num(values)
    start = 0
    for sequence in plan.fields.sequences:
        if sequence.name in plan.separators:
            yield sequence.name, np.unique(rows.sequences[:, start], return_inverse=True)[1], None
        start += sequence.length


def leak_warnings(plan: Plan, train: Rows) -> list[str]:
    step = -(-len(train) // _SAMPLED_ROWS)
    rows = train[::step]
    labels = rows.clicks
    if min(labels.sum(), len(labels) - labels.sum()) < _FEWEST_TO_SUSPECT:
        return []
    signs: dict[str, str] = {}
    for name, codes, values in _coded_columns(plan, rows):
        auc = _held_out_auc(labels, codes)
        if values is not None:
            auc = max(auc, 0.5 + abs(rank_auc(labels, values) - 0.5))
        sizes = np.bincount(codes)
        certain = sizes[(np.bincount(codes, labels) == sizes) & (sizes >= 30)].sum()
        if auc >= _SUSPICIOUS_AUC:
            signs.setdefault(name, f"alone it reaches AUC {auc:.3f}")
        elif labels.mean() <= 0.5 and certain >= 0.05 * labels.sum():
            signs.setdefault(
                name, f"some of its values occur only with clicks, {certain / labels.sum():.0%} of them"
            )
    return [
        f"'{name}' may give the label away: {sign}. "
        "If it is known only after the outcome, add it to data.ignore."
        for name, sign in signs.items()
    ]


def size_warnings(rows: int, clicks: int) -> list[str]:
    """For the validation rows."""
    fewest, noun = min((clicks, "clicks"), (rows - clicks, "non-clicks"))
    if fewest >= _FEWEST_TO_RANK:
        return []
    return [
        f"The validation rows have only {fewest} {noun}, too few to rank models: their AUC is uncertain by "
        f"about {min(0.5, 0.5 / fewest**0.5):.2f}. Use more rows, or a larger data.valid_share."
    ]
