"""A first estimate of what each position adds to the logit, from which every model's own starts.

A position's click rate will not do, since better items were shown higher. So the effects are fitted in one
logistic regression with the single-valued columns.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData, spread_over_classes
from autoctr.features.columns import ColumnCodes
from autoctr.features.storage import cached_array
from autoctr.metrics.scores import Floats, weights_of

_MOST_CELLS = 1_000_000
_POSITION_SCALE = 3.0  # so that L2 holds back a position far less than it does a value


def first_effects(data: TrainingData) -> Floats:
    """[positions], or [positions,K] for K labels. Their mean over the training rows is 0."""
    if data.train.label_fields:
        return np.column_stack(
            [first_effects(data.for_label(n)) for n in range(len(data.train.label_fields))]
        )
    return cached_array(data, "position-effects", lambda: _fitted(data))


def _fitted(data: TrainingData) -> Floats:
    from scipy.sparse import csr_array  # imported late, since prediction needs neither
    from sklearn.linear_model import LogisticRegression

    columns, count = ColumnCodes(data.schema), data.schema.positions
    rows = data.train[spread_over_classes(data.train, _MOST_CELLS // (len(columns) + 1))]
    places, size = [positions_of(rows)], count
    for column in range(len(columns)):
        values, codes = np.unique(columns.codes(rows, column), return_inverse=True)
        places.append((size + codes).astype(np.int32))
        size += len(values)
    amounts = np.tile(np.r_[_POSITION_SCALE, np.ones(len(columns))], len(rows))
    starts = len(places) * np.arange(len(rows) + 1)
    one_hot, weights = (
        csr_array((amounts, np.column_stack(places).ravel(), starts), (len(rows), size)),
        weights_of(rows),
    )
    fitted = LogisticRegression(solver="newton-cg", tol=1e-5).fit(
        one_hot, rows.clicks, weights / weights.mean()
    )
    effects = _POSITION_SCALE * fitted.coef_[0, :count]
    return effects - np.average(effects[places[0]], weights=weights)


def positions_of(rows: Rows) -> NDArray[np.int32]:
    return np.zeros(len(rows), np.int32) if rows.positions is None else rows.positions


def at_mean_position(data: TrainingData) -> TrainingData:
    """With training weights under which a value's click rate no longer depends on where it was shown.

    A position multiplies the odds of a click by exp(effect), so weighing its non-clicks by that undoes it.
    """
    if not data.schema.positions:
        return data
    rows = data.train
    factors = np.where(rows.clicks, 1, np.exp(first_effects(data))[positions_of(rows)])
    return replace(data, train=replace(rows, weights=(weights_of(rows) * factors).astype(np.float32)))
