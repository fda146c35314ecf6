"""One process's part in a search: taking the next trial and running it. Every worker asks Optuna itself."""

import math
import os
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from autoctr.config.config import Config
from autoctr.errors import AutoCTRError
from autoctr.learners.base import OutOfTimeError
from autoctr.learners.hardware import release_device_memory
from autoctr.space.space import Params, Space
from autoctr.study.execution.live import Live, Plan
from autoctr.study.execution.recovery import (
    HANDED_BACK,
    REPEAT,
    TOO_LATE,
    deserves_retry,
    discard,
    recover,
    settle,
)
from autoctr.study.sampling.families import next_family
from autoctr.study.pruner import make_pruner
from autoctr.study.runner import TrialRunner
from autoctr.study.sampling.sampler import Tried, make_sampler, params_of, suggest
from autoctr.study.storage.database import DatabaseError
from autoctr.study.storage.records import SETTLED, Entry

NOTHING_NEW = "no untried config could be found"
_LOOK_EVERY = 0.2  # seconds


def now_and_then(question: Callable[[], bool]) -> Callable[[], bool]:
    """For a question that costs a look at the disk, but is asked at every training step."""
    asked, answer = -math.inf, False

    def ask() -> bool:
        nonlocal asked, answer
        if time.monotonic() - asked > _LOOK_EVERY:
            answer, asked = question(), time.monotonic()
        return answer

    return ask


class Worker:
    def __init__(self, runner: TrialRunner, space: Space, live: Live, plan: Plan, *, is_lead: bool) -> None:
        """`space` is already fitted to the data."""
        self.runner, self.space, self.live, self.plan = runner, space, live, plan
        self.settings, self.study = space.search, runner.folder.study
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.study.sampler = make_sampler(self.study, self.settings, "" if is_lead else uuid.uuid4().hex)
        rows = space.sample_rows or len(runner.dataset.train)
        intervals = math.ceil(rows / space.at({}).config.train.validate_every)
        steps = max(rows // intervals // runner.folder.record.rows_per_step, 1)
        self.study.pruner = make_pruner(self.settings, steps)
        self.tried, self.starts = Tried(space), list(plan.starts)
        self.is_lead, self.is_exhausted = is_lead, False
        self.given_up: set[int] = set()  # too slow for this run, but perhaps not for a longer one

    def run_trial(
        self,
        out_of_time: Callable[[], bool],
        *,
        gives_up_first: Callable[[], bool] = lambda: False,
        is_called_off: Callable[[], bool] = lambda: False,
    ) -> Entry | None:
        """None if there is no trial to take, or it came to nothing. See `TrialRunner.run` for the times."""
        live = self.live
        with suppress(UpdateFinishedTrialError), ExitStack() as claim:  # raised if the trial was taken away
            with live.turn(self.runner.folder.trials):
                if not live.is_open():
                    return None
                recover(self.study, live, self.settings)
                if not isinstance(taken := self._take(), tuple):
                    return taken
                trial, config, is_start = taken
                claim.enter_context(live.claiming(trial.number))
            is_revoked = now_and_then(lambda: live.is_revoked(trial.number) or is_called_off())
            entry = None
            try:
                entry = self.runner.run(
                    trial, config, out_of_time, gives_up_first, is_revoked, may_prune=not is_start
                )
                if live.is_revoked(trial.number):
                    return None
                live.deposit(entry)
            except OutOfTimeError:
                if gives_up_first() and not out_of_time():
                    self.given_up.add(trial.number)
                if not live.is_revoked(trial.number):
                    discard(trial, HANDED_BACK if is_called_off() else TOO_LATE)
            except BaseException:
                if not self.is_lead:  # which ends all trials at once
                    with suppress(DatabaseError):
                        discard(trial, HANDED_BACK)
                raise
            else:
                settle(trial, entry, self.settings)
            live.forget(trial.number)
            release_device_memory()
            return entry
        return None

    def _take(self) -> tuple[optuna.Trial, Config, bool] | Entry | None:
        """A new trial, its config, and whether it is a start. An invalid draw is settled here."""
        instead: Params | None = None
        while True:
            trials = self.study.get_trials(deepcopy=False)
            counted = [one for one in trials if one.state in (*SETTLED, TrialState.RUNNING)]
            self.tried.update(counted + [one for one in trials if one.number in self.given_up])
            if self.tried.is_everything() or len(counted) >= (self.plan.trials or math.inf):
                self.is_exhausted |= bool(self.given_up) and self.tried.is_everything()
                return None
            start = ""
            if not any(one.state == TrialState.WAITING for one in trials):  # or it would be asked first
                start, params = ("", instead) if instead is not None else self._next(trials)
                if params:
                    self.study.enqueue_trial(params)
            trial = self.study.ask()
            try:
                candidate = self.space.draw(partial(suggest, trial))
            except DatabaseError:
                raise
            except (AutoCTRError, ValueError) as error:  # valid values may clash, and enqueued ones be wrong
                family = str(self.space.family(trial.params))
                entry = Entry(
                    trial=trial.number,
                    name="invalid",
                    family=family,
                    outcome="ruled out",
                    seconds=0,
                    reason=str(error),
                )
                settle(trial, entry, self.settings)
                return entry
            if candidate not in self.tried:
                labels = {
                    "worker": self.name,
                    "name": start or candidate.config.model.describe(),
                    "family": self.space.family(candidate.params),
                    "config": candidate.config.to_document(),  # last, so that it vouches for the others
                }
                for key, value in labels.items():
                    trial.set_user_attr(key, value)
                return trial, candidate.config, bool(start)
            discard(trial, REPEAT)
            untried = self.tried.find_new()
            self.is_exhausted = untried is None
            if untried is None:
                return None
            instead = untried.params

    def _next(self, trials: list[FrozenTrial]) -> tuple[str, Params]:
        """A start's name, if it is one, and what is decided before the sampler is asked."""
        start_names = {name for name, _ in self.plan.starts}
        for trial in trials:
            if deserves_retry(trial) and not self.tried.has_config_of(trial):
                name = trial.user_attrs["name"]
                return name if name in start_names else "", params_of(trial, self.space)
        self.starts = [start for start in self.starts if self.space.at(start[1]) not in self.tried]
        if self.starts:
            return self.starts.pop(0)
        if self.settings.sampler == "grid":
            return "", self.tried.next_in_order().params
        families = self.space.families
        if self.settings.sampler == "random" or families is None:
            return "", {}
        # Running trials count too, or all workers would turn to one family at once.
        entries = self.runner.folder.trials() + [
            Entry(name="", family=str(self.space.family(trial.params)), outcome="pruned", seconds=0)
            for trial in trials
            if trial.state == TrialState.RUNNING
        ]
        by_time = self.plan.seconds is not None
        return "", {families.name: next_family(families, entries, self.settings.metric, by_time=by_time)}
