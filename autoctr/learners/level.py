"""The level of a model that was refitted on rows in time, and so has none held out.

The first run's shift does not carry over: it holds that run's own luck, and a move of the click rate that the
refit has partly learnt. The newest training rows, with inputs as stale as served ones, show the shift that is
left. The part that a moved rate explains is kept as far as the move is likely to last, and the rest whole.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from autoctr.data.schema import UNKNOWN, Rows
from autoctr.data.timeline import known_times, usual_period
from autoctr.data.training import MOST_VALIDATION_ROWS, TrainingData, at_true_rate
from autoctr.learners.calibration import Calibrator
from autoctr.metrics.scores import Floats, weights_of

_LEAST_SHARE, _MOST_SHARE = 0.1, 0.5
_EVEN_ODDS = 2  # a move of so many usual swings is as likely to last as to pass
_WIDEST_SHIFT = 50.0
_DAY = 86_400


def _period_starts(data: TrainingData) -> list[int]:
    """The first rows of periods about as long as a model serves, oldest first. No moment is parted."""
    assert data.train.times is not None
    times = known_times(data.train.times[:])
    age = data.schema.model_age[1] if data.schema.model_age else 0
    first, last = usual_period(times)
    share = np.clip(np.mean(times > last - age), _LEAST_SHARE, _MOST_SHARE)
    if last - first > 0.9 * _DAY:  # a model serves all hours, so the night alone must not set its level
        share = max(share, np.mean(times > last - _DAY))
    size = max(round(share * len(times)), 1)
    return np.unique(np.searchsorted(times, times[len(times) - size :: -size])).tolist()


def _newest(data: TrainingData) -> slice:
    start = _period_starts(data)[-1]
    return slice(start, None, (len(data.train) - start) // MOST_VALIDATION_ROWS + 1)


def newest_rows(data: TrainingData) -> Rows:
    """The last period of the training rows, with the ids that a model would have known in it."""
    rows = data.train[_newest(data)]
    return rows if rows.unseen is None else replace(rows, ids=np.where(rows.unseen, UNKNOWN, rows.ids))


def levelled(calibrator: Calibrator, logits: Floats, data: TrainingData) -> Calibrator:
    """`calibrator` with another intercept. `logits` are those of `newest_rows`, before it."""
    rows = at_true_rate(data.train.without_features(), data.negative_rate)
    starts, newest = _period_starts(data), _newest(data)
    if logits.ndim == 1:
        return calibrator.then(Calibrator(1, _shift(calibrator, logits, rows, starts, newest)))
    shifts = tuple(
        _shift(calibrator.for_label(label), own, rows.masked(label), starts, newest)
        for label, own in enumerate(logits.T)
    )
    return calibrator.then(Calibrator((1,) * len(shifts), shifts))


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
    swing = _EVEN_ODDS * _usual_swing(clicks, weights, starts)
    passing = moved * swing**2 / (swing**2 + move**2)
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
