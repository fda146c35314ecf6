"""What the callbacks of `train` are told, and how they stop it."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from autoctr.callbacks import Callbacks
from autoctr.config.config import Config
from autoctr.learners.base import Evaluation, Monitor
from autoctr.metrics.scores import Metrics


@dataclass(frozen=True)
class ValidationEvent:
    step: int  # counts the events of one call, from 0
    metrics: Metrics  # on the validation rows. A round of boosting has only `train.stop_on`
    epoch: float | None = None  # of a network
    is_final: bool = False  # of the model that was kept, once it is calibrated


class TrainingCallbacks:
    def __init__(self, callbacks: Callbacks, config: Config) -> None:
        self._callbacks, self._config = callbacks, config
        self._step, self._must_stop = 0, False

    def added_to(self, monitor: Monitor) -> Monitor:
        """Models made of several are left out, since the scores of their parts are not theirs."""
        if self._config.model.kind == "ensemble" or self._config.has_model_per_label:
            return monitor

        def on_evaluation(evaluation: Evaluation) -> None:
            monitor.on_evaluation(evaluation)
            if evaluation.epoch:  # a warm start is validated once before it trains
                self._tell(evaluation.valid, evaluation.epoch)

        def on_round(score: float) -> None:
            self._tell(cast(Metrics, {self._config.train.stop_on: abs(score)}))

        return replace(
            monitor,
            on_evaluation=on_evaluation,
            on_boosting_round=on_round,
            out_of_time=lambda: self._must_stop,
        )

    def finish(self, metrics: Metrics) -> None:
        self._tell(metrics, is_final=True)

    def _tell(self, metrics: Metrics, epoch: float | None = None, *, is_final: bool = False) -> None:
        answers = self._callbacks(ValidationEvent(self._step, metrics.copy(), epoch, is_final))
        self._step += 1
        # A logging function may return any object, and that is no request to stop.
        self._must_stop |= any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
