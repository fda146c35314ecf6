"""Fitting the curves, before the learner that they become offsets to."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from autoctr.data.parsing.offsets import as_logits, finite_bound
from autoctr.data.schema import NumericField, Rows
from autoctr.data.training import TrainingData, spread_over_classes
from autoctr.features.columns import ColumnCodes
from autoctr.features.storage import cached_folder
from autoctr.learners.calibration import fit_calibrator
from autoctr.learners.rules.curves import Curve, Curves
from autoctr.metrics.scores import Floats, weights_of

_KEY = "curves-v1"  # raise the version whenever the same rows would give other curves
_MOST_CELLS = 4_000_000
# Other columns' values are held back firmly: what they learnt by heart would make the curves too steep.
_FEWEST_ROWS_OF_A_VALUE, _SPREAD_OF_A_VALUE = 20, 0.25
_PIECES = 16
_LARGEST = 1e150  # differences between knots still fit a float
# A network's float32 score of one row may differ by about 1e-7 between batches. So that this does not
# reverse two rows, a curve is nowhere flat: each piece has a least rise, and ever wider ones follow.
_LEAST_RISE, _OUTER_RISE = 0.002, 0.01
_OUTER_WIDTHS = 4.0 ** np.arange(16)  # in ranges of the training values


def fit_curves(data: TrainingData, *, of_monotone: bool) -> Curves:
    def write(folder: Path) -> None:
        base = Curves(_offset_line(data))
        Curves(base.by_field | (_monotone_curves(data, base) if of_monotone else {})).save(folder)

    return cached_folder(data, f"{_KEY}-{of_monotone}", write, Curves.load)


def _offset_line(data: TrainingData) -> dict[str, Curve]:
    """The scores calibrated to the training rows, less the log odds of those, where every learner starts.

    No learner sees the column, so none could mend a score that is too sure of itself.
    """
    if not (found := data.schema.offset):
        return {}
    (column, scale), rows = found, data.train
    logits = as_logits(rows.values[:, column], scale)
    knots = np.array([-1, 1]) * min(finite_bound(logits), _LARGEST)
    if len(logged := logits[np.isfinite(logits)]):  # a 0 that was rounded lies just below the smallest other
        knots = np.where([-np.inf in logits, np.inf in logits], [logged.min() - 1, logged.max() + 1], knots)
    logits = logits.clip(*knots)
    level = logit(np.average(rows.clicks, weights=weights_of(rows)).clip(1e-9, 1 - 1e-9))
    line = fit_calibrator(logits, rows, is_rate_known=True)
    return {data.schema.numeric[column].name: Curve(knots, line(knots)[:, None] - level, np.zeros(1))}


def _monotone_curves(data: TrainingData, base: Curves) -> dict[str, Curve]:
    fields = {column: field for column, field in enumerate(data.schema.numeric) if field.monotone}
    if not fields:
        return {}
    views = [data.for_label(label) for label in range(len(data.schema.labels))] or [data]
    knots = {column: _knots(field) for column, field in fields.items()}
    by_label = [_regression(view, knots, base) for view in views]
    curves = {}
    for column, field in fields.items():
        inner, sign = knots[column], field.direction
        heights, empty = (np.stack([one[column][part] for one in by_label], -1) for part in (0, 1))
        widths = max(np.ptp(inner), np.abs(inner).max() * 1e-9) * _OUTER_WIDTHS
        rises = sign * _OUTER_RISE * np.arange(1, len(widths) + 1)[:, None]
        curves[field.name] = Curve(
            np.r_[inner[0] - widths[::-1], inner, inner[-1] + widths],
            np.vstack([heights[0] - rises[::-1], heights, heights[-1] + rises]),
            empty,
        )
    return curves


def _knots(field: NumericField) -> Floats:
    """Evenly spaced quantiles, and one near each end, so that an outlier does not flatten the last piece."""
    quantiles = np.clip(field.quantiles, -_LARGEST, _LARGEST)
    knots = np.unique(np.r_[quantiles[:: (len(quantiles) - 1) // _PIECES], quantiles[[2, -3]]])
    return knots if len(knots) > 1 else np.r_[knots, knots + max(abs(knots[0]), 1)]


def _regression(
    data: TrainingData, knots: dict[int, Floats], base: Curves
) -> dict[int, tuple[Floats, Floats]]:
    """Each column's heights at its knots, and that of an empty cell. Their mean over the rows is 0.

    A column's own click rates will not do, since dearer items may be the better ones. So its rises are fitted
    in one logistic regression with the other single-valued columns, under L2 and bounded below.
    """
    from scipy.optimize import Bounds, minimize  # imported late, since prediction does not need it

    cells = len(data.schema.single_valued) + _PIECES // 4 * len(knots)
    rows = data.train[spread_over_classes(data.train, _MOST_CELLS // cells)]
    weights, others = weights_of(rows), _one_hot(data, rows)
    weights /= weights.mean() or 1
    signs = {column: data.schema.numeric[column].direction for column in knots}
    ramps = [_ramps(rows.values[:, column], own, signs[column], weights) for column, own in knots.items()]
    ends = np.cumsum([one.shape[1] for one in ramps])
    dense = np.hstack(ramps)
    means = weights @ dense / len(rows)
    dense = np.column_stack([dense - means, np.ones(len(rows))])  # with the intercept
    rate = np.clip(weights @ rows.clicks / len(rows), 1e-9, 1 - 1e-9)
    offsets = base.offsets(rows, data.schema)
    start = logit(rate) + (0 if offsets is None else offsets)
    # In these units the loss is about as steep in every weight, which L-BFGS needs to be quick.
    units = 1 / np.sqrt(1 + rate * (1 - rate) * np.r_[weights @ np.square(dense), weights @ others**2])

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        own = scaled * units
        logits = start + dense @ own[: dense.shape[1]] + others @ own[dense.shape[1] :]
        errors = weights * (expit(logits) - rows.clicks)
        loss = weights @ (np.logaddexp(0, logits) - rows.clicks * logits) + own @ own / 2
        return loss, (np.r_[errors @ dense, errors @ others] + own) * units

    lowest = np.full(len(units), -np.inf)
    lowest[np.setdiff1d(np.arange(ends[-1]), ends - 1)] = _LEAST_RISE
    options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 100, "ftol": 1e-7}}
    fitted = units * minimize(loss_and_gradient, 0 * units, bounds=Bounds(lowest / units), **options).x
    found = {}
    for column, own, mean in zip(knots, np.split(fitted, ends), np.split(means, ends), strict=False):
        heights = signs[column] * np.r_[0, own[:-1].cumsum()]
        found[column] = heights - own @ mean, own[-1] * (1 - mean[-1])
    return found


def _ramps(values: Floats, knots: Floats, sign: int, weights: Floats) -> Floats:
    """[N,pieces+1]: the share of each piece below the value. An empty cell has the mean, and then a 1."""
    shares = (np.clip(values[:, None], knots[:-1], knots[1:]) - knots[:-1]) / np.diff(knots)
    known = weights[~(is_empty := np.isnan(values))]
    shares[is_empty] = known @ shares[~is_empty] / (known.sum() or 1)
    return np.column_stack([sign * shares, is_empty])


def _one_hot(data: TrainingData, rows: Rows) -> Any:
    """[N, values], sparse: the positions, and the commoner values of the columns without a rule."""
    from scipy.sparse import csr_array

    columns, is_ruled = ColumnCodes(data.schema), [False] * len(data.schema.categorical)
    is_ruled += [field.has_rule for field in data.schema.numeric]
    listed = [columns.codes(rows, column) for column in range(len(columns)) if not is_ruled[column]]
    owners, places, size = [np.empty(0, int)], [np.empty(0, int)], 0
    for codes in listed + ([] if rows.positions is None else [rows.positions]):
        _, numbers, counts = np.unique(codes, return_inverse=True, return_counts=True)
        is_common = counts >= _FEWEST_ROWS_OF_A_VALUE
        owners.append(np.flatnonzero(is_common[numbers]))
        places.append(size + (is_common.cumsum() - 1)[numbers[owners[-1]]])
        size += int(is_common.sum())
    cells = np.concatenate(owners), np.concatenate(places)
    return csr_array((np.full(len(cells[0]), _SPREAD_OF_A_VALUE), cells), (len(rows), size))
