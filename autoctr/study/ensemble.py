"""Greedy ensemble selection (Caruana et al. 2004), on validation rows or out-of-fold scores."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.learners.calibration import fit_calibrator
from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import is_within_limits
from autoctr.study.evaluator import Evaluator
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.records import Ensemble, Entry

# In paired standard errors. The gain may be small, since it is over the luckiest of many runs.
_LEAST_GAIN, _CLEAR_RISE_IN_LOGLOSS = 0.5, 1.0


def select(
    logits: Sequence[NDArray[np.float64]],
    score: Callable[[NDArray[np.float64]], float],
    steps: int,
    is_allowed: Callable[[set[int]], bool],
    first: int = 0,
) -> Counter[int]:
    """Keep adding the most helpful model to the first, with replacement. Returns the best stage's counts."""
    chosen, total = [first], logits[first]
    best, best_score = Counter(chosen), score(total)
    for size in range(2, steps + 1):
        scores = {
            model: score((total + logits[model]) / size)
            for model in range(len(logits))
            if is_allowed({*chosen, model}) and {*chosen, model} != {first}
        }
        if not scores:
            break
        chosen.append(max(scores, key=scores.__getitem__))
        total = total + logits[chosen[-1]]
        if scores[chosen[-1]] > best_score:
            best, best_score = Counter(chosen), scores[chosen[-1]]
    return best


def find_ensemble(
    pool: Sequence[Entry],
    logits: Sequence[NDArray[np.float64]],
    evaluator: Evaluator,
    settings: SearchConfig,
    is_possible: Callable[[list[Entry]], bool] | None = None,
) -> Ensemble | None:
    """The best blend, and its gain over the pool's first run. `is_possible` replaces the limits' check."""

    def is_allowed(members: set[int]) -> bool:
        runs = [pool[member] for member in members]
        return len(runs) <= settings.ensemble_size and (
            is_possible(runs) if is_possible else is_within_limits(runs, settings)
        )

    if not settings.ensemble:
        return None
    score, firsts = evaluator.blend_score, [0]
    if evaluator.within_requests:  # even a small share of the leader can spoil the order within requests
        firsts = sorted({0, max(range(len(pool)), key=lambda model: score(logits[model]))}, reverse=True)
    blends = (select(logits, score, 2 * settings.ensemble_size, is_allowed, first) for first in firsts)
    if not (counts := next((one for one in blends if len(one) > 1), None)):
        return None
    members, times = zip(*counts.most_common(), strict=True)
    weights = [round(count / sum(times), 4) for count in times]
    blended, single = np.average([logits[m] for m in members], axis=0, weights=weights), logits[0]
    if any(pool[member].setting("train", "calibrate") for member in members):
        blended = fit_calibrator(blended, evaluator.rows)(blended)
    if pool[0].setting("train", "calibrate"):  # on these same rows, so that neither has an advantage
        single = fit_calibrator(single, evaluator.rows)(single)
    gain, error = evaluator.gain(blended, single)
    within = evaluator.within_requests
    within_gain, within_error = evaluator.gain(blended, single, within) if within else (0, 0)
    logloss_gain, logloss_error = evaluator.gain(blended, single, "logloss")
    worsens_logloss = logloss_gain < -_CLEAR_RISE_IN_LOGLOSS * logloss_error
    return Ensemble(
        members=[pool[member] for member in members],
        weights=weights,
        gain=gain,
        standard_error=error,
        gain_within_requests=within_gain if within else None,
        is_taken=gain + within_gain > _LEAST_GAIN * np.hypot(error, within_error) and not worsens_logloss,
        worsens_logloss=worsens_logloss,
    )


class Composition(NamedTuple):
    """What `best/` is to be made of."""

    single: Entry
    ensemble: Ensemble | None

    @property
    def members(self) -> list[Entry]:
        return self.ensemble.members if self.ensemble and self.ensemble.is_taken else [self.single]

    @property
    def weights(self) -> list[float]:
        return self.ensemble.weights if self.ensemble and self.ensemble.is_taken else [1.0]


def choose_on_validation(
    leader: Entry,
    runs: Sequence[Entry],
    runner: TrialRunner,
    is_possible: Callable[[list[Entry]], bool] | None = None,
) -> Composition:
    pool = [leader, *(run for run in runs if run.key != leader.key)]
    logits = [runner.folder.logits(run) for run in pool]
    return Composition(leader, find_ensemble(pool, logits, runner.evaluator, runner.settings, is_possible))
