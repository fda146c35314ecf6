"""Gaussian process regression, with a length scale for each parameter of the space."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import log_ndtr

from autoctr.metrics.scores import Floats

# Normal priors on the logarithms. With few trials they keep every parameter somewhat relevant.
_RELEVANCE, _RELEVANCE_SPREAD = 0.0, 1.5
_NOISE, _NOISE_SPREAD = -3.0, 1.0
_STEPS = 15


class GaussianProcess:
    """k(a,b) = exp(-Σ_c r_p(c)·(a_c - b_c)²), plus noise, on standardised targets.

    `points` are [N,C], and `owners` [C] gives the parameter p that each column encodes.
    """

    def __init__(self, points: Floats, targets: Floats, owners: NDArray[np.intp]) -> None:
        self.points, self.owners = points, owners
        self.centre, self.unit = targets.mean(), targets.std() or 1.0
        self._targets = (targets - self.centre) / self.unit
        count = owners.max(initial=-1) + 1
        self._prior = np.r_[np.full(count, _RELEVANCE), _NOISE]
        self._spreads = np.r_[np.full(count, _RELEVANCE_SPREAD), _NOISE_SPREAD]
        bounds = np.column_stack([self._prior - 4 * self._spreads, self._prior + 4 * self._spreads])
        fitted = minimize(self.loss, self._prior, jac=True, bounds=bounds, options={"maxiter": _STEPS}).x
        self.relevances, self.noise = np.exp(fitted[:-1]), float(np.exp(fitted[-1]))
        covariance = self._kernel(points, self.relevances) + self.noise * np.eye(len(points))
        self._factor = cho_factor(covariance)

    def _kernel(self, others: Floats, relevances: Floats) -> Floats:
        """[M,N]."""
        left, right = (np.sqrt(relevances[self.owners]) * one for one in (others, self.points))
        return np.exp(2 * left @ right.T - (left**2).sum(1)[:, None] - (right**2).sum(1))

    def loss(self, logs: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the log relevances and the log noise, and its gradient."""
        relevances, noise, identity = np.exp(logs[:-1]), np.exp(logs[-1]), np.eye(len(self.points))
        kernel = self._kernel(self.points, relevances)
        factor = cho_factor(kernel + noise * identity)
        weights = cho_solve(factor, self._targets)
        slopes = (cho_solve(factor, identity) - np.outer(weights, weights)) / 2  # by each covariance
        scaled = slopes * kernel
        by_column = 2 * ((scaled @ self.points) * self.points).sum(0) - 2 * scaled.sum(1) @ self.points**2
        by_relevance = relevances * np.bincount(self.owners, by_column, len(relevances))
        offsets = (logs - self._prior) / self._spreads
        loss = self._targets @ weights / 2 + np.log(np.diag(factor[0])).sum() + offsets @ offsets / 2
        return float(loss), np.r_[by_relevance, noise * np.trace(slopes)] + offsets / self._spreads

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation, without the noise."""
        kernel = self._kernel(points, self.relevances)
        solved = cho_solve(self._factor, kernel.T).T
        variance = np.maximum(1 - (solved * kernel).sum(1), 1e-9)
        return self.centre + self.unit * solved @ self._targets, self.unit * np.sqrt(variance)


def log_expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    z = np.maximum((mean - best) / deviation, -20)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.log(deviation * (density + z * np.exp(log_ndtr(z))))
