"""A logistic regression on the leaves that rows fall into."""

import re

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from autoctr.data.schema import Rows
from autoctr.features.position import positions_of
from autoctr.metrics.scores import Floats, weights_of

Regression = dict[str, Floats]  # leaf_weights [trees,nodes] and intercept [1]


def _one_hot(nodes: NDArray[np.int32], per_tree: int) -> csr_array:
    """One column per (tree, node). Inner nodes' columns are empty, so L2 leaves their weights at zero."""
    count, trees = nodes.shape
    columns = (nodes + per_tree * np.arange(trees)).ravel()
    return csr_array((np.ones(nodes.size), columns, trees * np.arange(count + 1)), (count, trees * per_tree))


def zero_regression(booster: xgboost.Booster) -> Regression:
    trees = booster.get_dump()
    per_tree = 1 + max(int(node) for tree in trees for node in re.findall(r"(\d+):leaf=", tree))
    return {"leaf_weights": np.zeros((len(trees), per_tree)), "intercept": np.zeros(1)}


def fit_regression(booster: xgboost.Booster, nodes: NDArray[np.int32], rows: Rows, c: float) -> Regression:
    per_tree = zero_regression(booster)["leaf_weights"].shape[1]
    # `c` multiplies the loss, so it can go into the weights: scikit-learn's versions name it differently.
    weights = c * weights_of(rows)
    fitted = LogisticRegression(max_iter=1000).fit(_one_hot(nodes, per_tree), rows.clicks, weights)
    return {"leaf_weights": fitted.coef_.reshape(-1, per_tree), "intercept": fitted.intercept_}


def update_regression(
    earlier: Regression, nodes: NDArray[np.int32], rows: Rows, c: float, effects: Floats | None = None
) -> tuple[Regression, Floats | None]:
    """The same objective, with L2 on the change from the earlier weights, which scikit-learn cannot do.

    The positions' `effects` are fitted with them, as the leaves of one more tree.
    """
    leaves, intercept = earlier["leaf_weights"], earlier["intercept"]
    one_hot = _one_hot(nodes, leaves.shape[1])
    offsets = one_hot @ leaves.ravel() + intercept + (0 if rows.offsets is None else rows.offsets)
    if effects is not None:
        offsets += effects[positions_of(rows)]
        one_hot = hstack([one_hot, _one_hot(positions_of(rows)[:, None], len(effects))], "csr")
    weights = weights_of(rows)

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        logits = offsets + one_hot @ change[1:] + change[0]
        errors = weights * (expit(logits) - rows.clicks)
        loss = weights @ (np.logaddexp(0, logits) - rows.clicks * logits) + change[1:] @ change[1:] / (2 * c)
        return loss, np.r_[errors.sum(), errors @ one_hot + change[1:] / c]

    change = minimize(loss_and_gradient, np.zeros(1 + one_hot.shape[1]), jac=True, method="L-BFGS-B").x
    shift, of_leaves, of_effects = np.split(change, [1, 1 + leaves.size])
    regression = {"leaf_weights": leaves + of_leaves.reshape(leaves.shape), "intercept": intercept + shift}
    return regression, None if effects is None else effects + of_effects
