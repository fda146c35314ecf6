"""Choosing the pairs of columns that are worth their cost."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.features.columns import ColumnCodes, ColumnPair
from autoctr.features.holdout import OtherFolds
from autoctr.features.statistics.counting import ClickCounter
from autoctr.metrics.scores import Floats

RANKING_ROWS = 100_000
_MOST_COLUMNS = 48  # in a wider log, only the most predictive columns are paired
_SHRINKAGE = 10.0


def rank_pairs(columns: ColumnCodes, rows: Rows) -> list[ColumnPair]:
    """Rank pairs by how well they explain the residuals of an additive model of the columns' rates."""
    from sklearn.linear_model import LogisticRegression  # imported late: it loads another OpenMP runtime

    counter = ClickCounter(rows, OtherFolds(len(rows)), smoothing=10)
    codes = [columns.codes(rows, column) for column in range(len(columns))]
    rates = np.column_stack([counter.count(column).training[0] for column in codes])
    additive = LogisticRegression(tol=1e-3, max_iter=1000).fit(rates, rows.clicks, counter.weights)
    predicted = additive.predict_proba(rates)[:, 1]
    residuals, curvature = (rows.clicks - predicted) * counter.weights, predicted * (1 - predicted)
    strength = (counter.clicks - counter.prior * counter.weights) @ rates
    candidates = sorted(np.argsort(-strength, kind="stable")[:_MOST_COLUMNS].tolist())
    gains = {
        (first, second): _gain(codes[first] * columns.sizes[second] + codes[second], residuals, curvature)
        for first, second in combinations(candidates, 2)
    }
    return sorted(gains, key=lambda pair: -gains[pair])


def _gain(keys: NDArray[np.int64], residuals: Floats, curvature: Floats) -> float:
    """How much the residuals of equal keys correlate. Squares are subtracted, so noise gains about 0."""
    if keys.max() > 4 * len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    sums, squares, weights = (np.bincount(keys, amount) for amount in (residuals, residuals**2, curvature))
    return float(((sums**2 - squares) / (weights + _SHRINKAGE)).sum())
