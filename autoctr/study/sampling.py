"""Optuna's side of a trial: the sampler, and candidates that have not been tried yet."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

import optuna
from optuna.trial import TrialState

from autoctr.errors import AutoCTRError
from autoctr.space.nodes import Choice, Parameter
from autoctr.space.settings import SearchConfig
from autoctr.space.space import Candidate, Space
from autoctr.study.records import SETTLED

_RANDOM_TRIES = 1000


def make_sampler(study: optuna.Study, settings: SearchConfig) -> optuna.samplers.BaseSampler:
    # A resumed run needs a new seed, or it would repeat the first run's random start.
    seed = Random(f"{settings.seed}/{len(study.get_trials(deepcopy=False))}").getrandbits(32)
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


class Tried:
    """TPE repeats itself in a small space, and a repeat would only give the same score again."""

    def __init__(self, study: optuna.Study, space: Space) -> None:
        self.space, self.everything = space, space.all_candidates()
        self.random = Random(space.search.seed)
        self.keys: set[str] = set()
        known = space.parameters()
        for trial in study.get_trials(deepcopy=False, states=SETTLED):
            with suppress(AutoCTRError):
                self.add(space.at({name: known[name].nearest(value) for name, value in trial.params.items()}))

    def add(self, candidate: Candidate) -> None:
        self.keys.add(candidate.config.model_dump_json())

    def __contains__(self, candidate: Candidate) -> bool:
        return candidate.config.model_dump_json() in self.keys

    def is_everything(self) -> bool:
        return self.everything is not None and all(candidate in self for candidate in self.everything)

    def next_in_order(self) -> Candidate:
        return next(candidate for candidate in self.everything or () if candidate not in self)

    def find_new(self) -> Candidate | None:
        return next((candidate for candidate in self._random_order() if candidate not in self), None)

    def _random_order(self) -> Iterator[Candidate]:
        if self.everything is not None:
            yield from self.random.sample(self.everything, len(self.everything))
            return
        for _ in range(_RANDOM_TRIES):
            with suppress(AutoCTRError):
                yield self.space.sample(self.random)


def discard(study: optuna.Study, trial: optuna.Trial, reason: str) -> None:
    """End a trial that says nothing about its config. TPE ignores it, and it uses none of the budget."""
    if study.get_trials(deepcopy=False)[trial.number].state == TrialState.RUNNING:
        trial.set_user_attr("reason", reason)
        study.tell(trial, state=TrialState.FAIL)
