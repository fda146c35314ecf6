"""When a trial is stopped early."""

import math
from typing import Any

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autoctr.config.train import LARGE_LOG
from autoctr.space.space import Space

_LONGEST_RUN = 30  # validations; sets the number of Hyperband's brackets
_STARTUP_TRIALS, _FEWEST_PEERS = 4, 3
# A trial may yet gain this share more than its peers did. That falls to 0 within this share of an epoch.
_SLOW_START, _STARTED_BY = 0.2, 0.25
_NEARLY_DONE = 0.75  # of a schedule; pruning later would lose a model to save little


class SchedulePruner(optuna.pruners.BasePruner):
    """Prunes a trial whose best score is under a percentile of the finished trials' at the same point.

    An annealed run gains most near its end, so its point is the share of its schedule, and it is spared if
    the others' later gains would make it the best. It is compared within its family, once that is possible.

    A glimpse, early in a large log's first epoch, is compared at the same row. One peer is enough for that,
    since every run that finishes costs as much as twenty that leave there.
    """

    def __init__(self, percentile: float, steps_per_epoch: float, glimpsed_steps: float = 0) -> None:
        self.percentile, self.steps_per_epoch = percentile, steps_per_epoch
        self.glimpsed_steps = glimpsed_steps

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        sign, length = (1 if study.direction == StudyDirection.MAXIMIZE else -1), self._length(trial)
        step = trial.last_step
        if step is None or (length and step >= _NEARLY_DONE * length):
            return False
        finished = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        peers = [one for one in finished if one.intermediate_values and self._kind(one) == self._kind(trial)]
        family = [one for one in peers if one.user_attrs.get("family") == trial.user_attrs.get("family")]
        is_glimpse = step < self.glimpsed_steps
        fewest, startup = (1, 1) if is_glimpse else (_FEWEST_PEERS, _STARTUP_TRIALS)
        peers = family if len(family) >= fewest else peers
        if len(peers) < fewest or len(finished) < startup:
            return False

        def best_by(one: FrozenTrial, until: float) -> float:
            steps, values = zip(*sorted(one.intermediate_values.items()), strict=True)
            return float(np.interp(until, steps, np.maximum.accumulate(sign * np.array(values))))

        own = best_by(trial, step)
        stretches = [self._length(one) / length if length and not is_glimpse else 1 for one in peers]
        then = np.array([best_by(one, step * stretch) for one, stretch in zip(peers, stretches, strict=True)])
        if own >= np.percentile(then, self.percentile):
            return False
        at_the_end = np.array([best_by(one, math.inf) for one in peers])
        slack = _SLOW_START * max(1 - step / (_STARTED_BY * self.glimpsed_steps), 0) if is_glimpse else 0
        hoped = np.percentile(at_the_end - then, 75) * (1 + slack)
        return not (length or is_glimpse) or own + hoped < at_the_end.max()

    def _kind(self, trial: FrozenTrial) -> tuple[bool, bool]:
        """Only like curves compare. A pass in the log's order meets the rows that count most at its end."""
        return bool(self._length(trial)), _training(trial).get("shuffle", True)

    def _length(self, trial: FrozenTrial) -> float:
        """Of its annealing, in steps, or 0 without one."""
        train = _training(trial)
        try:
            return float(min(train["anneal_epochs"], train.get("epochs", math.inf)) * self.steps_per_epoch)
        except (KeyError, TypeError):
            return 0


def _training(trial: FrozenTrial) -> dict[str, Any]:
    """Anyone may edit a trial's attributes."""
    try:
        return dict(trial.user_attrs["config"]["train"])
    except (KeyError, TypeError, ValueError):
        return {}


def make_pruner(space: Space, train_rows: int, rows_per_step: int) -> optuna.pruners.BasePruner:
    settings, rows = space.search, space.sample_rows or train_rows
    intervals = space.at({}).config.train.validations_per_epoch(rows)
    interval = max(rows // intervals // rows_per_step, 1)  # the steps from one validation to the next
    first = settings.prune_from * interval
    match settings.pruner:
        case "percentile":
            return SchedulePruner(settings.prune_below, rows / rows_per_step, interval * (rows >= LARGE_LOG))
        case "median":
            return optuna.pruners.MedianPruner()
        case "halving":
            return optuna.pruners.SuccessiveHalvingPruner(first, reduction_factor=3)
        case "hyperband":
            return optuna.pruners.HyperbandPruner(first, max(first, _LONGEST_RUN * interval))
        case "none":
            return optuna.pruners.NopPruner()
