"""The choice of the next trial. Every worker has a TrialSampler of its own, and asks Optuna itself."""

import math
import os
import socket
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from autoctr.config.config import Config
from autoctr.errors import AutoCTRError
from autoctr.space.nodes import Choice, Parameter
from autoctr.space.space import Params, Space
from autoctr.study.budget import Budget
from autoctr.study.sampling.coverage import Coverage
from autoctr.study.sampling.families import next_family
from autoctr.study.sampling.local import LocalSampler
from autoctr.study.sampling.tried import TriedConfigs, params_of
from autoctr.study.storage.database import DatabaseError
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED, Entry, Outcome
from autoctr.study.storage.trials import Discard, deserves_retry, discard, record


def make_sampler(folder: StudyFolder, space: Space, budget: Budget, salt: str) -> optuna.samplers.BaseSampler:
    settings, earlier = space.search, len(folder.study.get_trials(deepcopy=False))
    # A resumed run needs a new seed, and so does each worker, or they would repeat one random start.
    seed = Random(f"{settings.seed}/{earlier}{salt}").getrandbits(32)
    if settings.sampler == "local":
        return LocalSampler(space, folder, budget, seed)
    if settings.sampler != "tpe":  # a grid's points are enqueued whole
        return optuna.samplers.RandomSampler(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)


def suggest(trial: optuna.Trial, parameter: Parameter) -> Any:
    if isinstance(parameter, Choice):
        return trial.suggest_categorical(parameter.name, parameter.options)
    name, low, high, step = parameter.name, parameter.low, parameter.high, parameter.step
    if parameter.is_integer:
        return trial.suggest_int(name, int(low), int(high), step=int(step or 1), log=parameter.log)
    return parameter.nearest(trial.suggest_float(name, low, high, step=step, log=parameter.log))


@dataclass(frozen=True)
class Suggestion:
    trial: optuna.Trial
    config: Config
    is_start: bool  # or a trial that covers an option. These are never pruned


class TrialSampler:
    """`space` is already fitted to the data. `salt` gives each worker its own random draws.

    `shrunk` gives smaller values that are within the limits, if there are any.
    """

    def __init__(
        self,
        folder: StudyFolder,
        space: Space,
        starts: list[tuple[str, Params]],
        budget: Budget,
        salt: str,
        shrunk: Callable[[Params], Params | None] = lambda params: None,
    ) -> None:
        self.shrunk = shrunk
        self.folder, self.study, self.space, self.budget = folder, folder.study, space, budget
        self.study.sampler = make_sampler(folder, space, budget, salt)
        self.starts, self._start_names = list(starts), {name for name, _ in starts}
        self.tried, self.coverage = TriedConfigs(space), Coverage(space, budget)
        self.too_slow: set[int] = set()  # trials that this run gave up, and a longer one may try again
        self.is_exhausted = False  # no untried config could be found

    def ask(self) -> Suggestion | Entry | None:
        """A new trial, the entry of an invalid draw that has been recorded, or None if there is no more.

        The caller must hold the trial lock.
        """
        instead: Params | None = None
        while True:
            trials = self.study.get_trials(deepcopy=False)
            counted = [one for one in trials if one.state in (*RECORDED, TrialState.RUNNING)]
            self.tried.update(counted + [one for one in trials if one.number in self.too_slow])
            if self.tried.is_everything() or len(counted) >= (self.budget.trials or math.inf):
                self.is_exhausted |= bool(self.too_slow) and self.tried.is_everything()
                return None
            start = None
            if not any(
                one.state == TrialState.WAITING for one in trials
            ):  # a user's enqueued trial goes first
                start, params = (None, instead) if instead is not None else self._fixed_params(trials)
                if params:
                    self.study.enqueue_trial(params)
            trial = self.study.ask()
            try:
                candidate = self.space.draw(partial(suggest, trial))
            except DatabaseError:
                raise
            except (AutoCTRError, ValueError) as error:  # valid values may clash, and enqueued ones be wrong
                entry = self._entry(trial, "invalid", Outcome.RULED_OUT, str(error))
                record(trial, entry, self.space.search)
                return entry
            if candidate not in self.tried:
                labels = {
                    "worker": f"{socket.gethostname()}:{os.getpid()}",
                    "name": start or candidate.config.model.describe(),
                    "family": self.space.family(candidate.params),
                    "config": candidate.config.to_document(),  # last: a trial that has it has all the others
                }
                for key, value in labels.items():
                    trial.set_user_attr(key, value)
                return Suggestion(trial, candidate.config, start is not None)
            discard(trial, Discard.REPEAT)
            untried = self.tried.find_new()
            self.is_exhausted = untried is None
            if untried is None:
                return None
            instead = untried.params

    def _fixed_params(self, trials: list[FrozenTrial]) -> tuple[str | None, Params]:
        """The next trial's name if it is a start, and the values that Optuna's sampler does not choose.

        A trial that covers an option is a start with an empty name.
        """
        for trial in trials:
            if deserves_retry(trial) and not self.tried.has_config_of(trial):
                name = trial.user_attrs["name"]
                return name if name in self._start_names else None, params_of(trial, self.space)
        self.starts = [start for start in self.starts if self.space.at(start[1]) not in self.tried]
        if self.starts:
            return self.starts.pop(0)
        if covering := self._covering(trials):
            return "", covering
        settings, families = self.space.search, self.space.families
        if settings.sampler == "grid":
            return None, self.tried.next_in_order().params
        if smaller := self._last_trial_shrunk(trials):
            return None, smaller
        if settings.sampler == "random" or families is None:
            return None, {}
        entries, by_time = self._entries(trials), self.budget.seconds is not None
        return None, {families.name: next_family(families, entries, settings.metric, by_time=by_time)}

    def _entries(self, trials: list[FrozenTrial]) -> list[Entry]:
        """Running trials count too, or all workers would turn to one family or option at once."""
        running = [self._entry(one, "", Outcome.PRUNED) for one in trials if one.state == TrialState.RUNNING]
        return self.folder.trials() + running

    def _covering(self, trials: list[FrozenTrial]) -> Params | None:
        if not self.coverage.is_open(len(entries := self._entries(trials))):
            return None
        params = {one.number: one.params for one in trials}
        observed = [(entry, params[entry.trial]) for entry in entries if entry.trial in params]
        return self.coverage.next(observed, self.tried.__contains__)

    def _last_trial_shrunk(self, trials: list[FrozenTrial]) -> Params | None:
        """Until there is a model, the sampler knows nothing of where the limits lie."""
        entries = self.folder.trials()
        if not entries or entries[-1].outcome is not Outcome.OVER_LIMIT or self.folder.has_model():
            return None
        last = next((one for one in trials if one.number == entries[-1].trial), None)
        smaller = last and self.shrunk(params_of(last, self.space))
        return smaller if smaller and self.space.at(smaller) not in self.tried else None

    def _entry(
        self, trial: optuna.Trial | FrozenTrial, name: str, outcome: Outcome, reason: str | None = None
    ) -> Entry:
        family = str(self.space.family(trial.params))
        return Entry(trial=trial.number, name=name, family=family, outcome=outcome, seconds=0, reason=reason)
