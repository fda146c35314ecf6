"""The default sampler: Bayesian optimisation among the neighbours of the best trials so far.

A search of some dozens of trials cannot cover a large conditional space, but it can improve on good starts.
"""

import math
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial
from scipy.special import ndtri

from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import Floats, score_of
from autoctr.space.space import Params, Space
from autoctr.study.budget import Budget
from autoctr.study.sampling.gaussian_process import GaussianProcess, log_expected_improvement
from autoctr.study.sampling.neighbours import Neighbours, as_points
from autoctr.study.sampling.tried import params_of
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry, Outcome

_CANDIDATES = 96
_PARENT_WEIGHTS = (8, 4, 2, 1, 1)  # of a family's best trials
_MOST_OBSERVED = 160  # half of them the best trials, and half the latest
_RANDOM_UNTIL = 3  # trials
_RANDOM_SHARE = 0.05  # of the later trials, so that no part of the space is out of reach
_GREED = 0.3  # the scale of the noise on log scores, which keeps parallel workers apart


class LocalSampler(optuna.samplers.BaseSampler):
    """Takes the neighbour with the most expected improvement for its predicted seconds.

    Seconds count fully at first and not at all as the time ends. Without a time budget they never count,
    which keeps a search repeatable.
    """

    def __init__(self, space: Space, folder: StudyFolder, budget: Budget, seed: int) -> None:
        self.space, self.folder, self.budget, self.random = space, folder, budget, Random(seed)
        self._parameters = space.parameters()
        self._params: dict[int, Params] = {}  # of ended trials, by number
        self._proposal: tuple[int, Params] = -1, {}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, Any]:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if self._proposal[0] != trial.number:
            enqueued = trial.system_attrs.get("fixed_params", {})
            known = {name: one for name, one in self._parameters.items() if name in enqueued}
            fixed = {name: one.nearest(enqueued[name]) for name, one in known.items()}
            self._proposal = trial.number, self.propose(self._observations(), fixed)
        if param_name in self._proposal[1]:
            return self._proposal[1][param_name]
        return self._parameters[param_name].sample(self.random)

    def _observations(self) -> list[tuple[Entry, Params]]:
        """Of the whole study. Under Hyperband, the study that Optuna passes shows only one bracket."""
        entries = self.folder.trials()
        if unread := {entry.trial for entry in entries} - self._params.keys():
            trials = (one for one in self.folder.study.get_trials(deepcopy=False) if one.number in unread)
            self._params |= {one.number: params_of(one, self.space) for one in trials}
        return [(entry, self._params[entry.trial or 0]) for entry in entries]

    def propose(self, observations: list[tuple[Entry, Params]], fixed: Params) -> Params:
        """What is left out is drawn at random."""
        observed = sorted(observations, key=lambda one: -self._score(one[0]))
        has_model = any(entry.has_model for entry, _ in observed)
        if not has_model or len(observed) < _RANDOM_UNTIL:
            return {}
        half, tried = _MOST_OBSERVED // 2, [params for _, params in observed]
        observed[half:] = sorted(observed[half:], key=lambda one: one[0].trial or 0)[-half:]
        entries, trials = (list(part) for part in zip(*observed, strict=True))
        leaders = [params for entry, params in observed if entry.has_model]
        candidates = [one for one in self._candidates(leaders, fixed) if one not in tried]
        if not candidates:
            return {}

        points, owners = as_points(self._parameters, trials + candidates)
        known, new = points[: len(trials)], points[len(trials) :]
        # Ranks, so that one diverged trial does not flatten the differences among the good ones.
        scores = np.array([self._score(entry) for entry in entries])
        places = [np.searchsorted(np.sort(scores), scores, side) for side in ("left", "right")]
        targets = ndtri(np.mean(places, axis=0) / len(scores))
        rivals = [fixed.items() <= params.items() for params in trials]
        best = targets[rivals].max() if any(rivals) else targets.mean()
        values = log_expected_improvement(*GaussianProcess(known, targets, owners).predict(new), best)
        if self.budget.seconds:
            values -= self._cost_penalty(entries, known, new, owners)
        noise = [-math.log(self.random.expovariate(1) + 1e-12) for _ in candidates]
        return candidates[int(np.argmax(values + _GREED * np.array(noise)))]

    def _score(self, entry: Entry) -> float:
        is_usable = entry.valid and entry.outcome is not Outcome.OVER_LIMIT
        return score_of(entry.valid, self.space.search.metric) if is_usable else -math.inf

    def _candidates(self, leaders: list[Params], fixed: Params) -> list[Params]:
        neighbours, candidates = Neighbours(self.space, leaders, self.random), []
        parents = ([one for one in leaders if fixed.items() <= one.items()] or leaders)[
            : len(_PARENT_WEIGHTS)
        ]
        is_random = self.random.random() < _RANDOM_SHARE
        for parent in self.random.choices(parents, _PARENT_WEIGHTS[: len(parents)], k=_CANDIDATES):
            with suppress(AutoCTRError):
                if is_random:
                    drawn = {name: one.sample(self.random) for name, one in self._parameters.items()}
                    candidates.append(neighbours.completed(drawn | fixed))
                else:
                    candidates.append(neighbours.of(parent, fixed))
        return candidates

    def _cost_penalty(self, entries: list[Entry], known: Floats, new: Floats, owners: Any) -> Floats:
        """Pruned trials say too little about their cost."""
        whole = [entry.has_model for entry in entries]
        seconds = np.log([entry.seconds_to_repeat + 0.1 for entry in entries])[whole]
        mean, deviation = GaussianProcess(known[whole], seconds, owners).predict(new)
        cost, remaining = mean + deviation, self.budget.remaining
        overrun = np.maximum(cost - math.log(remaining / 2 + 0.1), 0)
        return remaining / (self.budget.seconds or 1) * cost + 3 * overrun
