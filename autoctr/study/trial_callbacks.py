"""Optuna's callbacks for a search. The study is watched, so they fire here wherever a trial ran."""

import copy

import optuna

from autoctr.callbacks import Callbacks
from autoctr.study.stopping import Stop, StopReason
from autoctr.study.storage.records import RECORDED


class TrialCallbacks:
    def __init__(self, callbacks: Callbacks | None = None) -> None:
        self.stop: Stop | None = None
        self._callbacks = callbacks
        self._seen: set[int] | None = None

    def catch_up(self, study: optuna.Study) -> None:
        """Call them for each trial that has ended since the last time. The first time only takes note."""
        if not self._callbacks:
            return
        ended = study.get_trials(deepcopy=False, states=RECORDED)
        if self._seen is None:
            self._seen = {trial.number for trial in ended}
        for trial in ended:
            if trial.number not in self._seen:
                self._seen.add(trial.number)
                self._callbacks(self._stoppable(study), copy.deepcopy(trial))

    def _stoppable(self, study: optuna.Study) -> optuna.Study:
        """The same study, with a `stop` that works outside `Study.optimize`."""
        same = copy.copy(study)
        same.stop = self._ask_to_stop  # type: ignore[method-assign]
        return same

    def _ask_to_stop(self) -> None:
        self.stop = Stop(StopReason.CALLBACK)
