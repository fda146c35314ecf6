"""Several labels: how each is read (`data.outcomes`), and what a network shares (`model.outcomes`)."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from autoctr.config.base import Settings, Text, Texts, Width, by_kind, mistake
from autoctr.config.blocks.base import Chain


def _without_repeats(value: Any) -> Any:
    """A list of one label is that label."""
    if not isinstance(value, list | tuple) or not all(isinstance(one, str | int) for one in value):
        return value
    distinct = list(dict.fromkeys(value))
    return distinct[0] if len(distinct) == 1 else distinct


Labels = Annotated[Text | Annotated[tuple[Text, ...], Field(min_length=1)], BeforeValidator(_without_repeats)]
Weights = dict[Text, Annotated[float, Field(ge=0)]]


class LabelConfig(Settings):
    follows: Text | None = None  # the label without which this one cannot happen
    positive: Texts = ()  # these three are as under `data`, where they are for the first label
    negative: Texts = ()
    positive_from: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("negative", unless=bool(self.positive), needs="positive")
        if both := {value.lower() for value in self.positive} & {value.lower() for value in self.negative}:
            raise mistake("negative", f"'{min(both)}' is listed as positive too.")
        if self.positive and self.positive_from is not None:
            raise mistake("positive", "use either positive or positive_from, not both.")
        return self


def preceding(label: str, outcomes: Mapping[str, LabelConfig]) -> list[str]:
    """The labels that this one follows, directly or not. In a circle, it is itself the last of them."""
    found: list[str] = []
    while (earlier := outcomes.get(label, LabelConfig()).follows) and earlier not in found:
        found.append(label := earlier)
    return found


Count = Annotated[int, Field(ge=1, le=64)]


class PlainSharing(Settings):
    """`bottom` shares the towers. `embedding` gives each label towers of its own."""

    kind: Literal["bottom", "embedding"] = "bottom"


class MMoESharing(Settings):
    kind: Literal["mmoe"] = "mmoe"
    experts: int = Field(4, ge=2, le=64)


class PLESharing(Settings):
    kind: Literal["ple"] = "ple"
    shared: Count = 2  # experts
    own: Count = 1  # experts of each label
    levels: int = Field(1, ge=1, le=8)
    width: Width = 64  # of the experts above the first level, which are one layer each

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("width", unless=self.levels > 1, needs="levels above 1")
        return self


class FixedWeighting(Settings):
    kind: Literal["fixed"] = "fixed"
    later: float = Field(1.0, gt=0)  # the weight of each label after the first, which has 1
    labels: dict[Text, Annotated[float, Field(gt=0)]] = {}  # noqa: RUF012 - in place of those


class UncertaintyWeighting(Settings):
    kind: Literal["uncertainty"] = "uncertainty"


Sharing = Annotated[PlainSharing | MMoESharing | PLESharing, by_kind(PlainSharing, MMoESharing, PLESharing)]
Weighting = Annotated[
    FixedWeighting | UncertaintyWeighting, by_kind(FixedWeighting, UncertaintyWeighting, default="fixed")
]


class OutcomesConfig(Settings):
    sharing: Sharing = PlainSharing()
    tower: Chain | None = None  # each label's own blocks, above what is shared
    chained: bool = False  # a label's probability is a factor times that of the label that it follows
    weighting: Weighting = FixedWeighting()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(step.reads_input for step in self.tower or ()):
            raise mistake("tower", "a block with its own table belongs under `towers`.")
        return self

    def describe(self) -> str:
        name = {"bottom": "shared bottom", "embedding": "shared embedding"}.get(self.sharing.kind)
        return "chained " * self.chained + (name or self.sharing.kind)
