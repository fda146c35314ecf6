"""Early trials that give every option of a space's main choices a whole run.

Climbing from the best start never reaches a choice that only another family makes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import score_of
from autoctr.space.choices import DesignChoice, design_choices, main_choices
from autoctr.space.space import Candidate, Params, Space
from autoctr.study.budget import Budget
from autoctr.study.sampling.neighbours import Neighbours
from autoctr.study.storage.records import Entry, Outcome

_USUAL_SHARE = 0.5
Observed = Sequence[tuple[Entry, Params]]


class Coverage:
    def __init__(self, space: Space, budget: Budget) -> None:
        self.space, self.budget, settings = space, budget, space.search
        usual = _USUAL_SHARE if settings.sampler in ("local", "tpe") else 0  # the others spread by themselves
        self.share = usual if settings.cover is None else settings.cover
        main, everything = main_choices(space), design_choices(space)
        self.family = next((one for one in everything if one.places[0].parameter is space.families), None)
        self.is_done = False
        self.choices = [one for one in everything if one in main or one is self.family]

    def is_open(self, trials: int, seconds: float = 0) -> bool:
        """Whether a further trial of this length would end within the early share of the budget."""
        budget = self.budget
        return (
            bool(self.share and not self.is_done)
            and (not budget.trials or trials + 1 <= self.share * budget.trials)
            and (not budget.seconds or budget.elapsed + seconds <= self.share * budget.seconds)
        )

    def next(self, observed: Observed, is_tried: Callable[[Candidate], bool]) -> Params | None:
        """The best trial that makes the least varied choice, with as many unseen options as it can take.

        `observed` includes the running trials, which have no score.
        """
        metric = self.space.search.metric
        finished = sorted(
            (one for one in observed if one[0].has_model), key=lambda one: -score_of(one[0].valid, metric)
        )
        if not finished:
            return None
        parents = [*finished, *(one for one in observed if not one[0].valid and not one[0].reason)]
        neighbours = Neighbours(self.space, [params for _, params in parents], Random(len(observed)))
        unseen, slowest = self._unseen(observed), max(entry.seconds_to_repeat for entry, _ in finished)
        self.is_done = not unseen
        for choice, option in unseen:
            entry, params = self._parent(choice, option, parents)
            seconds = entry.seconds_to_repeat if entry and entry.has_model else slowest
            if self.is_open(len(observed), seconds):
                others = [one for one in unseen if one[0] is not choice and one[0] is not self.family]
                for candidate in reversed(list(self._with_more(neighbours, params, others))):
                    if not is_tried(candidate):
                        return candidate.params
        return None

    def _unseen(self, observed: Observed) -> list[tuple[DesignChoice, Any]]:
        """An option that failed or was too slow has had its turn. One that was pruned on a score has not."""
        whole = [
            params for entry, params in observed if entry.outcome is not Outcome.PRUNED or not entry.valid
        ]
        unseen = []
        for choice in self.choices:
            seen = {
                option
                for params in whole
                for option in choice.made_in(params)
                if choice.with_option(params, option) == params  # in every tower that offers it
            }
            missing = [option for option in choice.options if option not in seen]
            unseen += [(turn, choice, option) for turn, option in enumerate(missing, len(seen))]
        return [(choice, option) for _, choice, option in sorted(unseen, key=lambda one: one[0])]

    def _parent(self, choice: DesignChoice, option: Any, parents: Observed) -> tuple[Entry | None, Params]:
        """The trial whose cost it should have, if any, and its parameters with that option."""
        offering = [place for place in choice.places if option in place.options]
        for entry, params in parents:
            if any(place in offering for place in choice.places_in(params)):
                return entry, choice.with_option(params, option)
        place = offering[0]
        family = self.space.family(place.branches)
        params = next((one for _, one in parents if self.space.family(one) == family), parents[0][1])
        return None, {**params, **place.branches, place.parameter.name: option}

    def _with_more(
        self, neighbours: Neighbours, params: Params, others: list[tuple[DesignChoice, Any]]
    ) -> Iterator[Candidate]:
        """The candidate at `params`, and then with an unseen option of one more choice at a time."""
        changed = set[str]()
        with suppress(AutoCTRError):  # valid values may clash
            yield (last := self.space.at(neighbours.completed(params)))
            for choice, option in others:
                more = choice.with_option(last.params, option)
                if choice.name not in changed and option in choice.made_in(more):
                    more = neighbours.completed(more)
                    if all(one.made_in(more) == one.made_in(last.params) for one in self._but(choice)):
                        changed.add(choice.name)
                        yield (last := self.space.at(more))

    def _but(self, choice: DesignChoice) -> list[DesignChoice]:
        return [one for one in self.choices if one is not choice]
