"""Signs that a column was written after the outcome. Each function returns the sign in words, or None.

A forecast may be strong, but it has two limits. It grows certain only by degrees, so the click rate does not
leap from doubt to certainty. And it predicts a rate, not the luck of the very rows that are at hand.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Floats, Integers, Mask
from autoctr.metrics.auc import auc

BEYOND_CHANCE = 12.0  # minus the logarithm of the probability
_PERFECT_AUC = 0.975
_FEWEST_ROWS = 30  # fewer do not tell a certain outcome from a likely one
_LEAP = 50  # an odds ratio
_MOST_DOUBT = 0.02  # the share of exceptions that faulty logging explains
_BINS = 20
_FEW_VALUES = 32
_INPUTS = 7  # of the regression in `knows_the_luck`


@dataclass(frozen=True)
class Outcomes:
    """A sample of N training rows, in which either class may be thinned."""

    labels: NDArray[np.int8]  # [N]
    class_weights: Floats  # [2]: how many impressions a sampled non-click and a click stand for
    halves: Mask  # [N]; rows that depend on each other are in the same half

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        return np.bincount(self.labels, minlength=2)

    def table(self, codes: NDArray[Any]) -> NDArray[np.int64]:
        """[codes, 2]: each code's non-clicks and clicks."""
        size = max(int(codes.max()) + 1, 2)
        return np.bincount(2 * codes.astype(np.intp) + self.labels, minlength=2 * size).reshape(-1, 2)

    def rate(self, counts: NDArray[np.int64]) -> float:
        return float(counts[1] * self.class_weights[1] / (counts @ self.class_weights))

    def differs(self, counts: NDArray[np.int64]) -> bool:
        """Whether so many non-clicks and clicks are too far from those of all rows to be chance."""
        table = np.array([counts, self.totals - counts])
        expected = np.outer(table.sum(1), self.totals) / len(self.labels)
        seen = table > 0
        return bool((table[seen] * np.log(table[seen] / expected[seen])).sum() > BEYOND_CHANCE)


def _odds_ratio(upper: NDArray[np.int64], lower: NDArray[np.int64]) -> float:
    return float(upper[1] / (upper[0] + 1) * lower[0] / (lower[1] + 1))


def _at_most(exceptions: int) -> float:
    return float(exceptions + 2 * np.sqrt(exceptions))


def _leap(sample: Outcomes, table: NDArray[np.int64], least_share: float, skipped: int = 0) -> str | None:
    """A cut between bins, beyond which the outcome is certain. `table` goes from low click rates to high.

    Clicks that are certain must be `least_share` of all. `skipped` bins may straddle the cut.
    """
    non_clicks, clicks = sample.totals
    for cut in range(1, len(table) - skipped):
        if _odds_ratio(table[cut + skipped], table[cut - 1]) < _LEAP:
            continue
        below, above = table[:cut].sum(0), table[cut + skipped :].sum(0)
        marked, cleared = above[1] / clicks, below[0] / non_clicks
        # A few values of a column may be nearly certain, as a page is that plays its only video.
        most_doubt = _MOST_DOUBT * (marked if least_share else 1) * (1 - sample.rate(sample.totals))
        is_certain = 1 - sample.rate(np.array([_at_most(above[0]), above[1]])) <= most_doubt
        if is_certain and marked >= least_share and above[1] >= _FEWEST_ROWS and sample.differs(above):
            return (
                f"it marks {marked:.0%} of the clicks, in rows of which {sample.rate(above):.1%} are clicks"
            )
        rules_out = cleared >= 2 / 3 and _at_most(below[1]) / clicks <= _MOST_DOUBT * cleared**4
        if rules_out and clicks >= _FEWEST_ROWS and sample.differs(below):
            return f"it tells {cleared:.0%} of the non-clicks from {1 - below[1] / clicks:.1%} of the clicks"
    return None


def flag_leaps(sample: Outcomes, flag: Mask, least_share: float = 0) -> str | None:
    table = sample.table(flag)
    return _leap(sample, table, least_share) or _leap(sample, table[::-1], least_share)


def category_leaps(sample: Outcomes, codes: Integers) -> str | None:
    """Among many values some are certain by chance, so only a few can be judged one by one."""
    table = sample.table(codes)
    if len(table) > _FEW_VALUES:
        return None
    table = table[table.any(1)]
    return _leap(sample, table[np.argsort((table[:, 1] + 1) / (table[:, 0] + 1))], least_share=0.1)


def number_leaps(sample: Outcomes, numbers: Floats) -> str | None:
    """Bins hold equal shares of the two classes together, so that they are fine where rare clicks lie."""
    table = sample.table(codes := np.unique(np.nan_to_num(numbers, nan=-np.inf), return_inverse=True)[1])
    shares = (table / sample.totals).mean(1)
    bins = np.unique(((np.cumsum(shares) - shares / 2) * _BINS).astype(int), return_inverse=True)[1]
    table = sample.table(bins[codes])
    signs = (_leap(sample, one, 0.5, skipped) for one in (table, table[::-1]) for skipped in (0, 1))
    return next(filter(None, signs), None)


def is_far_likelier(sample: Outcomes, flag: Mask) -> bool:
    without, flagged = sample.table(flag)
    return _odds_ratio(flagged, without) >= 3 and sample.differs(flagged)


def category_auc(sample: Outcomes, codes: Integers) -> float:
    """Of each value's click rate, learnt on one half of the rows and scored on the other."""
    size, rate, scores = codes.max() + 1, sample.labels.mean(), np.empty(len(codes))
    for learnt in (sample.halves, ~sample.halves):
        clicks = np.bincount(codes[learnt], sample.labels[learnt], size)
        rates = (clicks + rate) / (np.bincount(codes[learnt], minlength=size) + 1)
        scores[~learnt] = rates[codes[~learnt]]
    return auc(scores, sample.labels)


def number_auc(sample: Outcomes, numbers: Floats) -> float:
    return 0.5 + abs(auc(np.nan_to_num(numbers, nan=-np.inf), sample.labels) - 0.5)


def is_nearly_perfect(sample: Outcomes, auc: float) -> str | None:
    luck = 0.5 * np.sqrt(max(auc * (1 - auc), 0) / sample.totals.min())
    return f"alone it reaches AUC {auc:.3f}" if auc - luck >= _PERFECT_AUC else None


def linear_scores(sample: Outcomes, vectors: NDArray[np.float32]) -> Floats:
    """Each half's scores from a linear model of the other half. `vectors` is [N, size]."""
    inputs = np.column_stack([np.nan_to_num(vectors, posinf=0, neginf=0), np.ones(len(vectors))])
    scores = np.empty(len(inputs))
    for learnt in (sample.halves, ~sample.halves):
        own = inputs[learnt]
        scores[~learnt] = inputs[~learnt] @ np.linalg.lstsq(own.T @ own, own.T @ sample.labels[learnt])[0]
    return scores


def knows_the_luck(shown: Floats, clicks: Floats, in_log: Floats, numbers: Floats) -> str | None:
    """Whether a number for each of K ids predicts their clicks more closely than their true rates would.

    Around its true rate, an id's count of clicks has a binomial variance, which the count itself estimates.
    Only a number that was computed from those clicks leaves less than that unexplained. `shown` and
    `clicks` count training rows, and `in_log` all rows.
    """
    known = np.isfinite(numbers) & (shown > 1)
    shown, clicks, in_log, numbers = shown[known], clicks[known], in_log[known], numbers[known]
    variances = clicks * (shown - clicks) / (shown - 1) / shown  # for one impression
    if np.count_nonzero(variances) < 2 * _INPUTS or not np.ptp(numbers):
        return None

    def unexplained(*inputs: Floats) -> float:
        scaled = np.column_stack(inputs) / np.sqrt(shown)[:, None]
        basis, sizes, _ = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=0), full_matrices=False)
        basis, wanted = basis[:, sizes > 1e-9], clicks / np.sqrt(shown)
        errors, leverages = wanted - basis @ (basis.T @ wanted), (basis**2).sum(1)
        return float((errors**2 / np.maximum(1 - leverages, 1e-6)).sum() / variances.sum())

    scaled = (numbers - numbers.min()) / np.ptp(numbers)
    powers = [scaled**power for power in range(3)]  # it may be a count or a rate, or a logarithm of either
    left = max(unexplained(in_log, *powers, *(shown * one for one in powers)), 1e-9)
    freedom = variances.sum() ** 2 / (variances**2).sum() * (1 - _INPUTS / len(shown))
    is_beyond_chance = freedom / 2 * (left - 1 - np.log(left)) > BEYOND_CHANCE
    # Where each request has one click, a user's clicks follow from the impressions alone.
    if left < 0.6 and is_beyond_chance and unexplained(powers[0], shown, in_log) > max(0.7, 2 * left):
        return "it matches these rows' clicks more closely than chance allows, so it was counted from them"
    return None


def marks_lines_without_clicks(shown: Floats, clicks: Floats, at_rest: Mask) -> str | None:
    """For the lines of a log of counts, in which a cost is zero just where nothing was clicked."""
    expected = shown[at_rest].sum() * clicks.sum() / shown.sum()
    is_exact = np.array_equal(at_rest, clicks == 0) and 3 <= at_rest.sum() <= len(at_rest) - 10
    is_close = (
        expected > BEYOND_CHANCE and not clicks[at_rest].any() and 2 * at_rest.sum() > (clicks == 0).sum()
    )
    if is_exact or is_close:
        return "it is zero or empty just in the lines that have no clicks"
    return None
