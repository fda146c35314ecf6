"""The losses that XGBoost lacks: a listwise part, and an additive effect for each position."""

from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.data.schema import Rows
from autoctr.features.position import positions_of
from autoctr.metrics.scores import Floats


class Loss:
    """The loss of `nn.loss.training_loss`, summed over these rows."""

    def __init__(self, rows: Rows, listwise: float) -> None:
        self.listwise = listwise
        self.weights = np.ones(len(rows), np.float32) if rows.weights is None else rows.weights
        self.clicks = self.weights * rows.clicks
        if listwise:
            assert rows.requests is not None
            self.requests = np.unique(rows.requests, return_inverse=True)[1]
            self.request_clicks = self._of_request(self.clicks)

    def _of_request(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each row, the sum over its request. XGBoost's float32 is kept, which halves the time."""
        return np.bincount(self.requests, values).astype(values.dtype).take(self.requests)

    def derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the Hessian's diagonal as expected over the clicks, which is never negative."""
        chances = expit(logits)
        expected, misses = self.weights * chances, 1 - chances
        gradient, curvature = expected - self.clicks, expected * misses
        if not self.listwise:
            return gradient, curvature
        shares = expected / (self._of_request(expected) + 1e-30)
        due = shares * self.request_clicks
        return (
            (1 - self.listwise) * gradient + self.listwise * (due - self.clicks) * misses,
            (1 - self.listwise) * curvature + self.listwise * due * (1 - shares) * np.square(misses),
        )

    def __call__(self, margins: Floats, _: xgboost.DMatrix) -> tuple[Floats, Floats]:
        return self.derivatives(margins)


class PositionLoss(Loss):
    """The loss of trees + effects[position].

    Before each tree, every effect takes one damped Newton step on what the trees so far leave unexplained.
    """

    def __init__(self, rows: Rows, listwise: float, effects: Floats) -> None:
        super().__init__(rows, listwise)
        self.positions = positions_of(rows)
        self.effects = [effects]  # at the start, and as each tree saw them

    def __call__(self, margins: Floats, _: xgboost.DMatrix) -> tuple[Floats, Floats]:
        effects = self.effects[-1]
        gradient, curvature = (
            np.bincount(self.positions, by_row, len(effects))
            for by_row in self.derivatives(margins + effects[self.positions])
        )
        self.effects.append(effects - np.clip(gradient / (curvature + 1), -1, 1))
        return self.derivatives(margins + self.effects[-1][self.positions])
