"""Choosing the pairs of columns that are worth their cost."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from autoctr.data.schema import Rows
from autoctr.data.timeline import numbered
from autoctr.data.training import TrainingData, spread_over
from autoctr.features.columns import ColumnCodes, ColumnPair
from autoctr.features.holdout import OtherFolds
from autoctr.features.statistics.counting import ClickCounter
from autoctr.features.storage import cached_array
from autoctr.kernels.counting import add_pair_gains

RANKING_ROWS = 100_000
_KEY = "pairs-v2"  # raise the version whenever the same rows would give another ranking
_RANKING_SHARE, _RANKING_CELLS = 1 / 8, 6_000_000  # a longer log gets more, or sparse pairs would not show
_MOST_COLUMNS = 48  # in a wider log, only the most predictive columns are paired
_NEWTON_STEPS, _LONGEST_STEP = 4, 2.0  # the root mean square of a step's change to the logits


def best_pairs(columns: ColumnCodes, data: TrainingData, most: int) -> list[ColumnPair]:
    if not most or len(columns) * (len(columns) - 1) // 2 <= most:
        return list(combinations(range(len(columns)), 2))[:most]
    rows = max(RANKING_ROWS, min(int(_RANKING_SHARE * len(data.train)), _RANKING_CELLS // len(columns)))
    ranking = cached_array(
        data, _KEY, lambda: np.array(_ranked(columns, data.train[spread_over(data.train, rows)]))
    )
    return [(first, second) for first, second in ranking[:most].tolist()]


def _ranked(columns: ColumnCodes, rows: Rows) -> list[ColumnPair]:
    """By how much the residuals of equal keys correlate, under an additive model of the columns' rates."""
    counter, codes = (
        ClickCounter(rows, OtherFolds(len(rows), rows.units), smoothing=10),
        columns.all_codes(rows)[:-1],
    )
    rates = np.array([counter.count(column)[1][0] for column in codes])  # [C,N]
    weights, clicks = counter.amounts.T
    predicted = _additive(rates, weights, clicks, counter.prior)
    amounts = np.column_stack([clicks - weights * predicted, predicted * (1 - predicted) + 1e-9])
    strength = rates @ (clicks - float(counter.prior) * weights)
    candidates = sorted(np.argsort(-strength, kind="stable")[:_MOST_COLUMNS].tolist())
    distinct, places = zip(*(numbered(codes[column]) for column in candidates), strict=True)
    starts = np.cumsum([0, *map(len, distinct)])
    table = np.ascontiguousarray((np.array(places) + starts[:-1, None]).T, np.int32)  # [N,C]
    sums = np.zeros((starts[-1], 3))
    gains: dict[ColumnPair, float] = {}
    for place, first in enumerate(candidates[:-1]):
        order = np.sort(places[place] << 32 | np.arange(len(rows))) & 0xFFFFFFFF
        own, seconds = np.zeros(len(candidates) - place - 1), table[order, place + 1 :]
        add_pair_gains(places[place][order], seconds, amounts.take(order, 0), sums, own)
        gains |= {(first, second): gain for second, gain in zip(candidates[place + 1 :], own, strict=True)}
    return sorted(gains, key=lambda pair: -gains[pair])


def _additive(
    rates: NDArray[np.float32], weights: NDArray[np.float32], clicks: NDArray[np.float32], prior: float
) -> NDArray[np.float32]:
    """[N]: the probabilities of a logistic regression."""
    inputs = np.vstack([rates, np.ones_like(rates[0])])
    logits, effects = np.full_like(rates[0], logit(prior)), np.zeros(len(inputs))
    for _ in range(_NEWTON_STEPS):
        chances = expit(logits)
        scaled = inputs * np.sqrt(weights * chances * (1 - chances))
        gradient = inputs @ (clicks - weights * chances) - effects
        step = np.linalg.solve(scaled @ scaled.T + np.eye(len(inputs)), gradient)
        change = step.astype(np.float32) @ inputs
        share = _LONGEST_STEP / max(float(np.sqrt(np.mean(change**2))), _LONGEST_STEP)
        effects, logits = effects + share * step, logits + share * change
    return expit(logits)
