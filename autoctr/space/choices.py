"""The design choices of a space, under plain names. One choice may be made in several branches and towers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autoctr.errors import AutoCTRError, suggest
from autoctr.space.nodes import Choice, OneOf, Parameter, Range
from autoctr.space.space import Params, Space

# These come first, in this order.
DESIGN_QUESTIONS = ("crossing", "mask", "fusion", "depth", "expert count", "loss weighting")
TUNED_KEYS = ("learning_rate", "embedding_l2", "l2", "occurrence_l2")  # fitted to each design, so no choices
_NAMES = {key: key for key in ("crossing", "mask", "fusion", "depth")} | {
    "experts": "expert count",
    "loss": "loss weighting",
    "model": "model family",
    "one_of": "model family",
}
_MOST_OF_A_RANGE = 5


class Place(NamedTuple):
    """A parameter that makes a choice, and the branches that lead to it."""

    parameter: Parameter
    branches: Mapping[str, str]

    @property
    def options(self) -> Sequence[Any]:
        """A long range is represented by a few evenly spread values."""
        own = self.parameter
        if isinstance(own, Choice) or own.size <= _MOST_OF_A_RANGE:
            return own.values()
        spread = (np.geomspace if own.log else np.linspace)(own.low, own.high, _MOST_OF_A_RANGE)
        return list(dict.fromkeys(map(own.nearest, spread.tolist())))


@dataclass(frozen=True)
class DesignChoice:
    name: str
    places: tuple[Place, ...]

    @property
    def options(self) -> list[Any]:
        """Those of all its places."""
        return list(dict.fromkeys(option for place in self.places for option in place.options))

    def places_in(self, params: Mapping[str, Any]) -> list[Place]:
        """Where a trial with these parameters made this choice."""
        return [
            place
            for place in self.places
            if place.parameter.name in params and place.branches.items() <= params.items()
        ]

    def made_in(self, params: Mapping[str, Any]) -> list[Any]:
        """The options that a trial took: none if it had no such choice, several if its towers differ."""
        return list(dict.fromkeys(params[place.parameter.name] for place in self.places_in(params)))

    def with_option(self, params: Mapping[str, Any], option: Any) -> Params:
        """The parameters with this option wherever they make the choice and the space offers it."""
        offering = (one.parameter for one in self.places_in(params))
        return {**params, **{one.name: option for one in offering if one.nearest(option) == option}}


def design_choices(space: Space) -> list[DesignChoice]:
    """All that are no continuous range: the design questions, then the model's, the outermost first."""
    places = defaultdict[str, list[Place]](list)
    for name, place in _named_places(space.tree, space.idle, "one_of", "", {}):
        places[name].append(place)
    if "depth" not in places and "mlp depth" in places:
        places["depth"] = places.pop("mlp depth")

    def rank(name: str) -> tuple[int, bool, int]:
        question = DESIGN_QUESTIONS.index(name) if name in DESIGN_QUESTIONS else len(DESIGN_QUESTIONS)
        is_training = places[name][0].parameter.name.startswith("train.")
        return question, is_training, min(len(place.branches) for place in places[name])

    return [DesignChoice(name, tuple(places[name])) for name in sorted(places, key=rank)]


def main_choices(space: Space) -> list[DesignChoice]:
    """The first six, which for dcn_family are the design questions."""
    return design_choices(space)[: len(DESIGN_QUESTIONS)]


def choice_named(choices: Sequence[DesignChoice], text: str) -> DesignChoice:
    """By its name, a parameter's path or key, or words that only its name has."""
    words = _plain(text)
    words = {"crossing type": "crossing"}.get(words, _NAMES.get(words, words))
    for choice in choices:
        if choice.name == words:
            return choice
    for choice in choices:
        if exact := tuple(place for place in choice.places if place.parameter.name == text):
            return DesignChoice(choice.name if exact == choice.places else text, exact)
    fitting = [choice for choice in choices if words and set(words.split()) <= set(choice.name.split())]
    if len(fitting) == 1:
        return fitting[0]
    if text.rpartition(".")[2] in TUNED_KEYS or words in map(_plain, TUNED_KEYS):
        raise AutoCTRError(f"'{text}' is no design choice: it is tuned for every option.")
    if fitting:
        raise AutoCTRError(f"'{text}' may mean {' or '.join(one.name for one in fitting)}. Name one.")
    raise AutoCTRError(f"This space has no choice '{text}'. {suggest(words, [one.name for one in choices])}")


def option_text(option: Any) -> str:
    """As it is written in a space."""
    return "null" if option is None else str(option).lower() if isinstance(option, bool) else str(option)


def _plain(key: str) -> str:
    return " ".join(key.lower().replace("_", " ").replace("-", " ").split())


def _named_places(
    node: Any, idle: frozenset[str], key: str, owner: str, branches: Mapping[str, str], name: str = ""
) -> Iterator[tuple[str, Place]]:
    """`node` decides `key` of `owner`, which is a block or else the key above."""
    if isinstance(node, Choice | Range) and 1 < node.size < np.inf and key not in TUNED_KEYS:
        yield name or _name(key, owner), Place(node, branches)
    if isinstance(node, OneOf):
        for option, branch in node.branches.items():
            inner = f"{_plain(option)} variant"  # if the branch is itself a choice
            yield from _named_places(branch, idle, key, owner, {**branches, node.name: option}, inner)
    elif isinstance(node, Mapping):
        block = node["block"] if isinstance(node.get("block"), str) else key
        for inner, item in node.items():
            if f"{key}.{inner}" not in idle:
                yield from _named_places(item, idle, inner, block, branches)
    elif isinstance(node, list):
        for item in node:
            yield from _named_places(item, idle, key, owner, branches)


def _name(key: str, owner: str) -> str:
    if key in _NAMES and (key, owner) != ("depth", "mlp"):
        return _NAMES[key]
    if owner == "towers":
        return f"{_plain(key)} tower"
    return _plain(key if owner in ("model", "train", "features") else f"{owner} {key}")
