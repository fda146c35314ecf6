"""The questions that a study's design choices pose, each in the best model that makes the choice."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

from pydantic import BaseModel

from autoctr.ablation.designs import Design, Question
from autoctr.config.config import Config
from autoctr.config.data import DataConfig
from autoctr.config.document import Section
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import score_of
from autoctr.migrations.spaces import documents_from_outline, renamed_params
from autoctr.migrations.studies import possibly_shipped
from autoctr.space.choices import DesignChoice, option_text
from autoctr.space.load import assemble_space
from autoctr.space.nodes import Choice, Parameter
from autoctr.space.space import Candidate, Params, Space
from autoctr.study.listener import Listener
from autoctr.study.sampling.starts import listed_starts
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry, Outcome, ranked

_NEAR_THE_BEST = 0.005
_RUNS_PER_OPTION = 12  # about, tuning included
_RANDOM_TRIES = 50


class Setting(BaseModel):
    """The model in which a choice is compared. A study keeps it, so that later runs add to earlier ones."""

    origin: str
    params: Params  # also of parameters that only some options draw


class _Trial(NamedTuple):
    entry: Entry
    params: Params


def space_of(folder: StudyFolder, data: DataConfig, overrides: Sequence[Section]) -> Space:
    record = folder.record
    shipped = record.shipped or next(possibly_shipped(record.version))
    documents = record.documents or documents_from_outline(
        record.space,
        (one.params for one in folder.study.get_trials(deepcopy=False)),
        [one.config["model"] for one in folder.trials() if one.config],
    )
    return replace(assemble_space([*documents, *overrides], shipped), data=data)


class SettingFinder:
    """Finds the setting for each choice. `space` is fitted to the data."""

    def __init__(self, folder: StudyFolder, space: Space, dataset: Dataset) -> None:
        self._space, self._dataset, self._metric = space, dataset, folder.record.metric
        self._rows = folder.record.trial_rows or len(dataset.train)
        drawn = {one.number: one.params for one in folder.study.get_trials(deepcopy=False)}
        if not folder.record.documents:
            names = space.parameters()
            drawn = {number: renamed_params(params, names) for number, params in drawn.items()}
        self._trials = [_Trial(one, drawn[one.trial or 0]) for one in ranked(folder.trials(), self._metric)]

    @cached_property
    def _starts(self) -> list[tuple[str, Params]]:
        return listed_starts(self._space, self._rows, len(self._dataset.schema.field_names), Listener())

    @cached_property
    def _learnt(self) -> Params:
        """Each parameter's value in the best trial that drew it, or else in a start."""
        sources = [*(one.params for one in self._trials), *(params for _, params in self._starts)]
        return {name: value for params in reversed(sources) for name, value in params.items()}

    def find(self, choice: DesignChoice, core_seconds_per_option: float) -> Setting:
        for origin, params in self._candidates(choice, core_seconds_per_option / _RUNS_PER_OPTION):
            with suppress(AutoCTRError):
                if choice.places_in(_draw(self._space, self._learnt | params).params):
                    return Setting(origin=origin, params=self._learnt | params)
        return Setting(origin="the best trial", params=self._learnt)

    def _candidates(self, choice: DesignChoice, affordable: float) -> Iterator[tuple[str, Params]]:
        def kinds(params: Params) -> int:
            """How many named options a model offers. Some allow only two losses, say."""
            return sum(isinstance(option, str) for option in _options(choice, params))

        starts = [(f"the start {name}", params) for name, params in self._starts]
        making = [one for one in self._trials if choice.places_in(one.params)]
        most = max((kinds(params) for _, params in (*making, *starts)), default=0)
        making = [one for one in making if kinds(one.params) == most]
        if finished := [one for one in making if one.entry.outcome is Outcome.FINISHED]:
            least = score_of(finished[0].entry.valid, self._metric) - _NEAR_THE_BEST
            near = (one for one in finished if score_of(one.entry.valid, self._metric) >= least)
            # The best that is quick enough, or else the quickest.
            making = sorted(near, key=lambda one: max(one.entry.seconds_to_repeat, affordable))
        yield from ((one.entry.label, one.params) for one in making)
        yield from (start for start in starts if kinds(start[1]) == most)
        nearest_first = sorted(
            choice.places, key=lambda one: len(one.branches.items() - self._learnt.items())
        )
        yield from (("untried by the search", dict(place.branches)) for place in nearest_first)
        random = Random(0)  # the choice has an effect only under other values of the model
        for _ in range(_RANDOM_TRIES):
            drawn = {name: one.sample(random) for name, one in self._space.parameters().items()}
            own = {name: value for name, value in drawn.items() if not name.startswith("train.")}
            yield "untried by the search", own | dict(random.choice(choice.places).branches)


def _options(choice: DesignChoice, params: Params) -> list[Any]:
    """Those that all its places in this model offer, or else any."""
    places = choice.places_in(params)
    offered = list(dict.fromkeys(option for place in places for option in place.options))
    common = [one for one in offered if all(place.parameter.nearest(one) == one for place in places)]
    return common if common[1:] else offered


def _draw(space: Space, params: Mapping[str, Any]) -> Candidate:
    def pick(parameter: Parameter) -> Any:
        if parameter.name in params or isinstance(parameter, Choice):
            return parameter.nearest(params.get(parameter.name, parameter.extremes()[0]))
        low, high = parameter.low, parameter.high
        return parameter.nearest(math.sqrt(low * high) if parameter.log else (low + high) / 2)

    return space.draw(pick)


def question_of(
    choice: DesignChoice, setting: Setting, space: Space, on_device: Callable[[Config], Config]
) -> Question:
    drawn, config = _draw(space, setting.params)
    base = Design(config.model.describe(), on_device(config))
    question = Question(choice.name, f"{base.name} ({setting.origin})", {})
    for option in _options(choice, drawn):
        name = option_text(option)
        try:
            found = _draw(space, setting.params | choice.with_option(drawn, option))
        except AutoCTRError as error:
            question.invalid[name] = str(error)
            continue
        if option in choice.made_in(found.params):
            question.options[name] = base.variant(f"{choice.name} {name}", on_device(found.config))
        else:
            question.invalid[name] = "it has no effect in this model."
    return question
