"""Early stopping: what a run's validation scores say of going on. It knows nothing of networks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from autoctr.config.train import TrainConfig
from autoctr.metrics.scores import Metrics, score_of

_LEAST_GAIN = 2e-5  # smaller gains can trickle in for dozens of epochs after the rate has decayed


class Verdict(NamedTuple):
    is_best: bool
    has_stalled: bool


@dataclass
class EarlyStopping:
    stalls: int = 0  # in a row
    best: Metrics | None = None
    best_after: int = 0  # intervals

    def judge(self, valid: Metrics, intervals: int, settings: TrainConfig, *, may_stall: bool) -> Verdict:
        metric = settings.stop_on
        gain = score_of(valid, metric) - score_of(self.best, metric) if self.best else math.inf
        if gain > 0:
            self.best, self.best_after = valid, intervals
        has_gained = gain > _LEAST_GAIN
        self.stalls = 0 if has_gained else self.stalls + may_stall
        return Verdict(gain > 0, may_stall and not has_gained)
