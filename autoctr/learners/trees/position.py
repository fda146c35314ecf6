"""Boosting beside an additive effect for each position. The two take their steps in turn."""

import numpy as np
import xgboost
from scipy.special import expit

from autoctr.data.schema import Rows
from autoctr.features.position import positions_of
from autoctr.metrics.scores import Floats, weights_of


class PositionObjective:
    """The logistic loss of trees + effects[position], for `xgboost.train`.

    Before each tree, every effect takes one damped Newton step on what the trees so far leave unexplained.
    """

    def __init__(self, rows: Rows, effects: Floats) -> None:
        self.labels, self.weights, self.positions = rows.clicks, weights_of(rows), positions_of(rows)
        self.effects = [effects]  # at the start, and as each tree saw them

    def __call__(self, margins: Floats, _: xgboost.DMatrix) -> tuple[Floats, Floats]:
        effects = self.effects[-1]
        gradient, curvature = (
            np.bincount(self.positions, by_row, len(effects)) for by_row in self._derivatives(margins)
        )
        self.effects.append(effects - np.clip(gradient / (curvature + 1), -1, 1))
        return self._derivatives(margins)

    def _derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        chances = expit(margins + self.effects[-1][self.positions])
        return self.weights * (chances - self.labels), self.weights * chances * (1 - chances)
