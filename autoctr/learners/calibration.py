"""A model's output transform, and fitting it to held-out scores (Platt scaling with a prior)."""

import math
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from autoctr.metrics.scores import Floats, LabelledRows, label_views, row_losses, weights_of

# The Cauchy prior's scale, on the shift and on the slope's logarithm. Its heavy tails let a few clicks mend
# a large error, though they cannot move a model that is nearly right.
_PRIOR_SCALE = 0.1
_SHIFT_SCALE_AT_KNOWN_RATE = 1.0
_LEAST_SLOPE, _MOST_SLOPE = 0.01, 20.0
_BINS, _WIDEST_LOGIT = 2048, 30.0


@dataclass(frozen=True)
class Calibrator:
    """An affine map of logits. The slope is positive, so the order of rows stays.

    For several labels, each number may be a tuple with one for each.
    """

    slope: float | tuple[float, ...] = 1.0
    intercept: float | tuple[float, ...] = 0.0

    def __post_init__(self) -> None:
        for name, given in vars(self).items():  # JSON gives lists, and NumPy arrays
            object.__setattr__(self, name, tuple(map(float, given)) if np.ndim(given) else float(given))

    def __call__(self, logits: ArrayLike) -> Floats:
        return np.asarray(logits, np.float64) * self.slope + self.intercept

    def then(self, outer: "Calibrator") -> "Calibrator":
        return Calibrator(np.multiply(outer.slope, self.slope).tolist(), outer(self.intercept).tolist())

    def for_label(self, label: int) -> "Calibrator":
        return Calibrator(*(one[label] if isinstance(one, tuple) else one for one in vars(self).values()))


NO_CHANGE = Calibrator()


def fit_calibrator(logits: Floats, rows: LabelledRows, *, is_rate_known: bool = False) -> Calibrator:
    """The most probable calibrator, for the logits of rows that the model has not learnt from.

    `is_rate_known` says that these rows have the whole log's click rate, so even few of them fix the level.
    """
    from scipy.optimize import minimize  # imported late, since prediction does not need it

    if logits.ndim == 2:
        each = [  # a split is stratified by the first label alone
            fit_calibrator(view.own(logits), view.rows, is_rate_known=is_rate_known and not view.column)
            for view in label_views(rows)
        ]
        return Calibrator(*zip(*map(astuple, each), strict=True))
    weights = _as_counts(weights_of(rows), rows.clicks)
    if weights is None:
        return NO_CHANGE
    logits, labels, weights = _binned(logits, rows.clicks, weights)
    # About this centre, changing the slope barely moves the predicted number of clicks.
    inside = expit(logits.clip(-_WIDEST_LOGIT, _WIDEST_LOGIT))
    centre = float(np.average(logits, weights=weights * inside * (1 - inside)))
    offsets = logits - centre
    scales = np.array([_PRIOR_SCALE, _SHIFT_SCALE_AT_KNOWN_RATE if is_rate_known else _PRIOR_SCALE])

    def loss_and_gradient(change: Floats, prior_weight: float) -> tuple[float, Floats]:
        stretched = math.exp(change[0]) * offsets
        calibrated = centre + stretched + change[1]
        errors = weights * (expit(calibrated) - labels)
        prior = np.log1p(np.square(change / scales)).sum()
        prior_gradient = 2 * change / (np.square(scales) + np.square(change))
        return (
            (weights * row_losses(calibrated, labels)).sum() + prior_weight * prior,
            np.array([(errors * stretched).sum(), errors.sum()]) + prior_weight * prior_gradient,
        )

    bounds = [(math.log(_LEAST_SLOPE), math.log(_MOST_SLOPE)), (None, None)]
    options = {"jac": True, "method": "L-BFGS-B", "bounds": bounds, "tol": 1e-12}
    likeliest = minimize(loss_and_gradient, np.zeros(2), 0.0, **options).x
    # The posterior can have a mode near no change and another near the likelihood's.
    modes = [minimize(loss_and_gradient, start, 1.0, **options) for start in (np.zeros(2), likeliest)]
    log_slope, shift = min(modes, key=lambda mode: mode.fun).x
    slope = math.exp(log_slope)
    return Calibrator(slope, float(centre * (1 - slope) + shift))


def _as_counts(weights: Floats, labels: NDArray[np.uint8]) -> Floats | None:
    """Weights have no unit. These are scaled so that the scarcer class sums to its effective sample size."""
    sums, squares = (np.bincount(labels, amounts, 2) for amounts in (weights, np.square(weights)))
    if not sums.all():
        return None
    scarcer = np.argmin(np.square(sums) / squares)
    return weights * sums[scarcer] / squares[scarcer]


def _binned(logits: Floats, labels: NDArray[np.uint8], weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean logit, label and total weight of each class in narrow bins, so that the fit is instant."""
    clipped = logits.clip(-_WIDEST_LOGIT, _WIDEST_LOGIT)
    bins = ((clipped - clipped.min()) / (np.ptp(clipped) or 1) * _BINS).astype(np.intp)
    totals, sums = (np.bincount(2 * bins + labels, amounts) for amounts in (weights, weights * logits))
    filled = np.flatnonzero(totals)
    return sums[filled] / totals[filled], (filled % 2).astype(np.float64), totals[filled].astype(np.float64)
