"""The settings of feature transforms. Each stands under its name in a `model` section."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from autoctr.config.base import Settings, mistake

TRANSFORM_CONFIGS: dict[str, type["TransformConfig"]] = {}


class TransformConfig(Settings):
    """A subclass that sets `name` can be switched on in configs and spaces, as `model.<name>`."""

    name: ClassVar[str]
    fewest_ids: ClassVar[int] = 0  # the categorical columns that it needs

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in vars(cls):
            TRANSFORM_CONFIGS[cls.name] = cls

    def describe(self) -> str:
        """A word or two for a leaderboard."""
        return self.name

    def explain(self) -> str:
        """A line for the report's diagram."""
        return ", ".join(f"{key} {value}" for key, value in self)


class StatisticsConfig(TransformConfig):
    name = "statistics"

    pairs: int = Field(0, ge=0, le=1000)  # the most column pairs that get statistics
    smoothing: float = Field(5.0, gt=0)  # the prior's weight, in rows at the mean click rate
    fresh: bool = (
        False  # under a split by time, training rows count all earlier rows, whatever the model's age
    )

    def describe(self) -> str:
        return "pair statistics" if self.pairs else "statistics"

    def explain(self) -> str:
        pairs = f" and of up to {self.pairs:,} pair{'s' * (self.pairs > 1)}" if self.pairs else ""
        return f"click rates and counts of each column{pairs}"


class TrendsConfig(TransformConfig):
    name = "trends"

    columns: int = Field(2, ge=1, le=100)  # the most columns to follow, from the one with most values
    pairs: int = Field(0, ge=0, le=100)
    half_lives: int = Field(4, ge=1, le=8)  # the training period, and then each a sixth of the last

    def explain(self) -> str:
        return "each value's age, idle time, and decayed click rates and counts"


class CrossesConfig(TransformConfig):
    name = "crosses"

    pairs: int = Field(8, ge=1, le=1000)  # the most pairs of columns

    def explain(self) -> str:
        return f"ids for the common combinations in up to {self.pairs:,} pair{'s' * (self.pairs > 1)}"


class ColumnsConfig(TransformConfig):
    """Unlike the others it adds nothing. It comes before them, and decides what they and the model see."""

    name = "columns"

    share: float | None = Field(None, gt=0, le=1)  # of the ids and numbers, the most predictive first
    names: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.share is None) == (not self.names):
            raise mistake("share", "give either a share of the columns, such as 0.5, or their `names`.")
        return self

    def describe(self) -> str:
        return "fewer columns"

    def explain(self) -> str:
        return f"the most predictive {self.share:.0%}" if self.share else "only " + ", ".join(self.names)


class CooccurrenceConfig(TransformConfig):
    name = "cooccurrence"
    fewest_ids = 2

    pairs: int = Field(1, ge=1, le=100)  # the most pairs of id columns. Each gives both columns a vector
    rank: int = Field(32, ge=1, le=256)  # the most numbers in a vector

    def describe(self) -> str:
        return "co-occurrence"

    def explain(self) -> str:
        return f"vectors of up to {self.rank} numbers, from the ids that each id appears with"


class RecencyConfig(TransformConfig):
    name = "recency"

    columns: int | None = Field(None, ge=1)  # at most so many of those in `data.recency`, from the first
    windows: int | None = Field(None, ge=1)  # at most so many, from the longest

    def explain(self) -> str:
        return "each value's age, and its recent impressions and clicks"
