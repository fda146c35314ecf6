"""What a frozen model would gain from the events since its training, estimated without training it again."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from autoctr.data.schema import Rows
from autoctr.data.timeline import Floats, Timeline, first_and_last, numbered
from autoctr.metrics.paired import Interval, paired_interval
from autoctr.metrics.scores import has_both_classes, weights_of

_COLUMNS = 4  # those with the most values
_HALF_LIVES = (1, 1 / 6, 1 / 36)  # as shares of the rows' period
_SMOOTHING = 2.0  # in expected clicks
_NEWTON_STEPS, _L2 = 8, 10.0


def worth_of_events(rows: Rows, logits: Floats, delay: float) -> Interval | None:
    """The gain in AUC from correcting `logits` with the labels of the rows that are over `delay` older.

    The rows are in time order, and the model has not learnt from them. A correction is learnt on the first
    half and judged on the second. None if their times or labels do not allow that.
    """
    assert rows.times is not None
    known = np.searchsorted(rows.times, rows.times - delay)
    is_later = rows.times >= rows.times[len(rows) // 2]
    earlier, later = rows[~is_later], rows[is_later]
    if not (rows.ids.shape[1] and known[~is_later].any() and all(map(has_both_classes, (earlier, later)))):
        return None
    weights = weights_of(rows) / weights_of(rows).mean()
    inputs = np.column_stack([logits, *_live_inputs(rows, weights, expit(logits), known)])  # [N,inputs]
    inputs = (inputs - inputs[~is_later].mean(0)) / (inputs[~is_later].std(0) + 0.1)
    inputs = np.c_[inputs, np.ones(len(rows))]
    effects = _regression(inputs[~is_later], logits[~is_later], earlier.clicks, weights[~is_later])
    corrected = logits[is_later] + inputs[is_later] @ effects
    judged = later if later.requests is None else replace(later, groups=later.requests)
    return paired_interval(corrected, logits[is_later], judged, "auc")


def _live_inputs(rows: Rows, weights: Floats, chances: Floats, known: np.ndarray) -> list[Floats]:
    """For each value: its age, its share of the recent rows, and its recent clicks over the expected ones."""
    assert rows.times is not None
    period, inputs = np.ptp(rows.times), []
    amounts = [weights, weights * rows.clicks, weights * chances]
    now = rows.times[np.maximum(known - 1, 0)]

    def recent(codes: np.ndarray) -> tuple[Floats, Floats]:
        """Each row's age [N], and its value's decayed amounts [H,3,N]."""
        assert rows.times is not None
        timeline = Timeline(codes, codes.max() + 1)
        span, times = timeline.before(codes, known), timeline.arranged(rows.times)
        first, last = first_and_last(times, span)
        arranged = [timeline.arranged(one) for one in amounts]
        sums = [
            timeline.decayed(times, arranged, half_life)[:, span.end - 1] * np.exp2((last - now) / half_life)
            for half_life in period * np.array(_HALF_LIVES)
        ]
        return (now - first).clip(0), np.array(sums)

    everyone = recent(np.zeros(len(rows), np.intp))[1]
    columns = sorted((numbered(ids.astype(np.int64))[1] for ids in rows.ids.T), key=lambda one: -one.max())
    for codes in columns[:_COLUMNS]:
        age, sums = recent(codes)
        shown, clicks, expected = sums.swapaxes(0, 1)
        inputs += [np.log1p(age / period / _HALF_LIVES[-1]), *np.log1p(shown) - np.log1p(everyone[:, 0])]
        inputs += list(np.log((clicks + _SMOOTHING) / (expected + _SMOOTHING)))
    return inputs


def _regression(inputs: Floats, offsets: Floats, labels: np.ndarray, weights: Floats) -> Floats:
    effects = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(offsets + inputs @ effects)
        gradient = inputs.T @ (weights * (chances - labels)) + _L2 * effects
        curvature = (inputs.T * (weights * chances * (1 - chances))) @ inputs + _L2 * np.eye(len(effects))
        effects -= np.linalg.solve(curvature, gradient)
    return effects
