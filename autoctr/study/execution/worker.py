"""One process's part in a search: taking the next trial, running it and recording its result."""

import math
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial

from autoctr.learners.base import OutOfTimeError
from autoctr.learners.hardware import release_device_memory
from autoctr.space.space import Space
from autoctr.study.execution.live import LiveFolder, SearchSpec
from autoctr.study.execution.recovery import orphans, recover
from autoctr.study.pruner import make_pruner
from autoctr.study.runner import TrialRunner
from autoctr.study.sampling.sampler import Suggestion, TrialSampler
from autoctr.study.shrinking import shrunk_params
from autoctr.study.storage.database import DatabaseError
from autoctr.study.storage.records import Entry
from autoctr.study.storage.trials import Discard, discard, record

_POLL_SECONDS = 0.2  # seconds


def throttled(question: Callable[[], bool]) -> Callable[[], bool]:
    """Cache an answer briefly, because it reads the disk and is wanted at every training step."""
    asked, answer = -math.inf, False

    def ask() -> bool:
        nonlocal asked, answer
        if time.monotonic() - asked > _POLL_SECONDS:
            answer, asked = question(), time.monotonic()
        return answer

    return ask


class Worker:
    def __init__(
        self, runner: TrialRunner, space: Space, live: LiveFolder, spec: SearchSpec, *, is_coordinator: bool
    ) -> None:
        """`space` is already fitted to the data."""
        self.runner, self.live, self.is_coordinator = runner, live, is_coordinator
        folder, salt = runner.folder, "" if is_coordinator else uuid.uuid4().hex
        shrunk = partial(shrunk_params, space=space, runner=runner)
        self.sampler = TrialSampler(folder, space, spec.starts, runner.budget, salt, shrunk)
        folder.study.pruner = make_pruner(space, len(runner.dataset.train), folder.record.rows_per_step)

    def _read_study(self) -> list[FrozenTrial]:
        """Take in the other workers' trials now, so that little is left to read under the trial lock.

        Returns those whose configs have been drawn.
        """
        folder = self.runner.folder
        drawn = [one for one in folder.study.get_trials(deepcopy=False) if "config" in one.user_attrs]
        self.sampler.tried.prepare(drawn)
        folder.trials()
        return drawn

    def run_trial(
        self,
        out_of_time: Callable[[], bool],
        is_too_slow: Callable[[], bool] = lambda: False,
        is_search_over: Callable[[], bool] = lambda: False,
    ) -> Entry | None:
        """None if there is no trial to take, or it was discarded. `TrialRunner.run` explains the times."""
        live, folder, settings = self.live, self.runner.folder, self.runner.settings
        # Optuna raises this error if another process has ended the trial meanwhile.
        with suppress(UpdateFinishedTrialError), ExitStack() as claim:
            has_orphans = bool(orphans(self._read_study(), live))  # this tests every running trial's lock
            with live.trial_lock(self._read_study) as is_held:
                if not live.is_open():
                    return None
                if has_orphans:
                    recover(folder.study, live, settings)
                if not isinstance(suggestion := self.sampler.ask(), Suggestion):
                    return suggestion
                trial = suggestion.trial
                if not is_held():  # the others have gone on, and may have taken the same config
                    discard(trial, Discard.WORKER_STOPPED)
                    return None
                claim.enter_context(live.claiming(trial.number))
            is_revoked = throttled(lambda: live.is_revoked(trial.number) or is_search_over())
            entry = None
            try:
                entry = self.runner.run(suggestion, out_of_time, is_too_slow, is_revoked)
                if live.is_revoked(trial.number):
                    return None
                live.save_result(entry)
            except OutOfTimeError:
                if is_too_slow() and not out_of_time():
                    self.sampler.too_slow.add(trial.number)
                if not live.is_revoked(trial.number):
                    discard(trial, Discard.WORKER_STOPPED if is_search_over() else Discard.OUT_OF_TIME)
            except BaseException:
                if not self.is_coordinator:  # the coordinator ends all running trials when it shuts down
                    with suppress(DatabaseError):
                        discard(trial, Discard.WORKER_STOPPED)
                raise
            else:
                record(trial, entry, settings)
            live.forget(trial.number)
            release_device_memory()
            return entry
        return None
