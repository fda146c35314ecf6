"""Which configs have been tried, so that none is trained twice."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random

from optuna.trial import FrozenTrial

from autoctr.errors import AutoCTRError
from autoctr.space.space import Candidate, Params, Space

_RANDOM_TRIES = 1000


def params_of(trial: FrozenTrial, space: Space) -> Params:
    """A trial's values, moved to the nearest that the space has."""
    known = space.parameters()
    return {name: known[name].nearest(value) for name, value in trial.params.items() if name in known}


class TriedConfigs:
    """TPE repeats itself in a small space, and a repeat would only give the same score again."""

    def __init__(self, space: Space) -> None:
        self.space, self.everything = space, space.all_candidates()
        self.random = Random(space.search.seed)
        self.keys: set[int | None] = set()
        self._all_keys = {_key(candidate) for candidate in self.everything or ()}
        self._keys_of_trials: dict[tuple[int, int], int | None] = {}

    def update(self, trials: list[FrozenTrial]) -> None:
        """These, and no others, count as tried from now on."""
        self.keys = set(map(self._key_of, trials))

    def prepare(self, trials: Iterable[FrozenTrial]) -> None:
        """Do the slow part of a later `update`, which is to build each new trial's config."""
        for trial in trials:
            self._key_of(trial)

    def _key_of(self, trial: FrozenTrial) -> int | None:
        draws = trial.number, len(trial.params)
        if draws not in self._keys_of_trials:
            try:
                self._keys_of_trials[draws] = _key(self.space.at(params_of(trial, self.space)))
            except AutoCTRError:
                self._keys_of_trials[draws] = None
        return self._keys_of_trials[draws]

    def __contains__(self, candidate: Candidate) -> bool:
        return _key(candidate) in self.keys

    def has_config_of(self, trial: FrozenTrial) -> bool:
        return self._key_of(trial) in self.keys

    def is_everything(self) -> bool:
        return self.everything is not None and self._all_keys <= self.keys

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


def _key(candidate: Candidate) -> int:
    return hash(candidate.config.model_dump_json())
