"""The level of a model that was refitted on rows in time, and so has none held out.

Of the first run's shift only `staleness` carries over. The rest is that run's own luck, and a move of the
click rate that the refit has partly learnt. Its newest rows, with inputs as stale as served ones, show what
is left. What a moved rate explains of that is kept only as far as the move is likely to last.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from autoctr.data.schema import UNKNOWN, Rows
from autoctr.data.timeline import known_times, usual_period
from autoctr.data.training import MOST_VALIDATION_ROWS, TrainingData, at_true_rate
from autoctr.learners.calibration import NO_CHANGE, Calibrator
from autoctr.metrics.scores import Floats, weights_of

_LEAST_SHARE, _MOST_SHARE = 0.1, 0.5
_EVEN_ODDS = 2  # a difference of so many times its noise is as likely to be real as not
_WIDEST_SHIFT = 50.0


def _period_starts(data: TrainingData) -> list[int]:
    """The first rows of periods about as long as a model serves, oldest first. No moment is parted."""
    assert data.train.times is not None
    times = known_times(data.train.times[:])
    age = data.schema.model_age[1] if data.schema.model_age else 0
    share = np.clip(np.mean(times > usual_period(times)[1] - age), _LEAST_SHARE, _MOST_SHARE)
    size = max(round(share * len(times)), 1)
    return np.unique(np.searchsorted(times, times[len(times) - size :: -size])).tolist()


def _newest(data: TrainingData) -> slice:
    start = _period_starts(data)[-1]
    return slice(start, None, (len(data.train) - start) // MOST_VALIDATION_ROWS + 1)


def newest_rows(data: TrainingData) -> Rows:
    """The last period of the training rows, with the ids that a model would have known in it."""
    rows = data.train[_newest(data)]
    return rows if rows.unseen is None else replace(rows, ids=np.where(rows.unseen, UNKNOWN, rows.ids))


def staleness(logits: Floats, data: TrainingData) -> Calibrator:
    """The shift that values which were new in the last training period cause in the validation rows.

    A model knows these only from their first hours, and no training row shows how that will mislead it.
    """
    newest, is_stale = data.train[_newest(data)], np.zeros(len(data.valid), bool)
    if newest.unseen is None:
        return NO_CHANGE
    for ids, unseen, held_out in zip(newest.ids.T, newest.unseen.T, data.valid.ids[:].T, strict=True):
        is_stale |= np.isin(held_out, ids[unseen & (ids != UNKNOWN)])
    return _shifts(lambda _, own, rows: _gap(own, rows, is_stale), logits, data.valid.without_features())


def levelled(calibrator: Calibrator, logits: Floats, data: TrainingData) -> Calibrator:
    """`calibrator` with another intercept. `logits` are those of `newest_rows`, before it."""
    starts, newest = _period_starts(data), _newest(data)
    shifts = _shifts(
        lambda label, own, rows: _shift(calibrator.for_label(label), own, rows, starts, newest),
        logits,
        at_true_rate(data.train.without_features(), data.negative_rate),
    )
    return calibrator.then(shifts)


def _shifts(shift_of: Callable[[int, Floats, Rows], float], logits: Floats, rows: Rows) -> Calibrator:
    if logits.ndim == 1:
        return Calibrator(1, shift_of(0, logits, rows))
    each = tuple(shift_of(label, own, rows.masked(label)) for label, own in enumerate(logits.T))
    return Calibrator((1,) * len(each), each)


def _credible_share(size: float, noise: float) -> float:
    return size**2 / (size**2 + (_EVEN_ODDS * noise) ** 2) if size else 0


def _gap(logits: Floats, rows: Rows, is_stale: NDArray[np.bool_]) -> float:
    """The shift that all rows need, beyond the one that the others need."""
    predicted, shifts, variances = expit(logits), [], []
    for weights in (weights_of(rows), weights_of(rows) * ~is_stale):
        if not 0 < weights @ rows.clicks < weights.sum():
            return 0
        observed, mean = (np.average(one, weights=weights) for one in (rows.clicks, predicted))
        shifts.append(logit(observed) - logit(np.clip(mean, 1e-9, 1 - 1e-9)))
        error = np.linalg.norm(weights * (rows.clicks - observed)) / weights.sum()
        variances.append((error / (observed * (1 - observed))) ** 2)
    gap = float(shifts[0] - shifts[1])
    return gap * _credible_share(gap, np.sqrt(abs(variances[1] - variances[0])))


def _shift(calibrator: Calibrator, logits: Floats, rows: Rows, starts: list[int], newest: slice) -> float:
    from scipy.optimize import brentq  # imported late, since prediction does not need it

    weights = weights_of(rows)
    clicks, own = weights * rows.clicks, weights[newest]
    if not 0 < clicks[newest].sum() < own.sum():
        return 0

    def mean(scores: Floats) -> float:
        return float(own @ expit(scores) / own.sum())

    observed = logit(clicks[newest].sum() / own.sum())
    move = observed - logit(clicks.sum() / weights.sum())
    moved = np.clip(observed - logit(mean(logits)), min(move, 0), max(move, 0))
    passing = moved * (1 - _credible_share(move, _usual_swing(clicks, weights, starts)))
    wanted, scores = expit(observed - passing), calibrator(logits)
    widest = _WIDEST_SHIFT + np.abs(scores).max()
    return float(brentq(lambda shift: mean(scores + shift) - wanted, -widest, widest))


def _usual_swing(clicks: Floats, weights: Floats, starts: list[int]) -> float:
    """How far a period's log odds stray, by chance at least. Steps between neighbours ignore a trend."""
    rate, last = clicks.sum() / weights.sum(), slice(starts[-1], None)
    errors = clicks[last] - rate * weights[last]
    chance = np.linalg.norm(errors) / weights[last].sum()
    sums, sizes = (np.add.reduceat(one, starts)[:-1] for one in (clicks, weights))
    steps = np.diff(sums[sizes > 0] / sizes[sizes > 0])
    swing = np.sqrt(np.mean(np.square(steps)) / 2) if len(steps) else 0
    return float(max(swing, chance) / (rate * (1 - rate)))
