"""Summary metrics, the ROC curve and calibration for one model. All of them use the row weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit, ndtri

from autoctr.data.schema import Rows
from autoctr.metrics.scores import Floats, measure_rows, weights_of

_ROC_POINTS, _LIFT_POINTS = 200, 50
_MOST_BINS, _FEWEST_BINS, _CLICKS_PER_BIN = 20, 4, 50


def scorecard(logits: NDArray[Any], rows: Rows) -> dict[str, float]:
    """The usual metrics, with `normalised_entropy` and `predicted_over_observed`."""
    weights = weights_of(rows)
    metrics: dict[str, Any] = dict(measure_rows(logits, rows))
    rate = np.average(rows.clicks, weights=weights)
    return metrics | {
        "normalised_entropy": float(metrics["logloss"] / (entr(rate) + entr(1 - rate))),
        "predicted_over_observed": float(np.average(expit(logits), weights=weights) / rate),
    }


def roc_curve(logits: NDArray[Any], rows: Rows) -> tuple[Floats, Floats]:
    """False and true positive rates, at thresholds spread evenly along the curve."""
    levels, weights = np.unique(-logits, return_inverse=True)[1], weights_of(rows)
    false, true = (np.r_[0, np.bincount(levels, weights * (rows.clicks == c)).cumsum()] for c in (0, 1))
    false, true = false / false[-1], true / true[-1]
    kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)))
    return false[kept], true[kept]


def lift_curve(logits: NDArray[Any], rows: Rows) -> tuple[Floats, Floats]:
    """Shares of the rows, taken from the highest score down, and their click rate over that of all rows."""
    levels, weights = np.unique(-logits, return_inverse=True)[1], weights_of(rows)
    shown, clicks = (np.r_[0, np.bincount(levels, one).cumsum()] for one in (weights, weights * rows.clicks))
    shares = np.arange(1, _LIFT_POINTS + 1) / _LIFT_POINTS
    return shares, np.interp(shares, shown / shown[-1], clicks / clicks[-1]) / shares


class Calibration(NamedTuple):
    """A calibration curve. Each array is [bins]. `low` and `high` are Wilson's 95% interval of `observed`."""

    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats
    rows: NDArray[np.intp]


def calibration(logits: NDArray[Any], rows: Rows) -> Calibration:
    """Bins hold about equal weight, and equal scores share a bin."""
    counts = weights_of(rows) > 0
    logits, labels, weights = logits[counts], rows.clicks[counts], weights_of(rows)[counts]
    count = int(np.clip(labels.sum() // _CLICKS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
    levels = np.unique(logits, return_inverse=True)[1]
    at_level = np.bincount(levels, weights)
    middles = (at_level.cumsum() - at_level / 2) / at_level.sum()
    bins = np.unique((middles * count).astype(int), return_inverse=True)[1][levels]
    total = np.bincount(bins, weights)
    observed = np.bincount(bins, weights * labels) / total
    effective_rows = total**2 / np.bincount(bins, weights**2)
    pull = ndtri(0.975) ** 2 / effective_rows
    centre = (observed + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * (observed * (1 - observed) + pull / 4)) / (1 + pull)
    predicted = np.bincount(bins, weights * expit(logits)) / total
    return Calibration(predicted, observed, centre - margin, centre + margin, np.bincount(bins))
