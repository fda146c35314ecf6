"""`data.plan`: what inference decided about a log, so that later rules cannot change a stored result.

Explicit keys beat the plan, and the plan beats inference. Stored plans leave defaults out, so a default here
never changes, and a new field's default is what was done before the field existed.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from autoctr.config.base import Settings, Text, Texts
from autoctr.config.reading import Reading

# `flag`: true and yes are read as 1. `digits`: $1,200 is read as 1200. `unit kg`: so is 1200 kg.
Rewrite = Annotated[str, Field(pattern=r"^(flag|digits|unit \S+)$")]
SplitKind = Literal["random", "time", "group", "files"]


class ColumnPlan(Settings):
    """How one column is read. A bare name, such as `numeric`, stands for `{kind: numeric}`."""

    kind: Literal["categorical", "numeric", "time", "multi", "history", "vector", "ignored"]
    also: Literal["categorical", "numeric"] | None = None  # a second kind that it is read as
    separator: str | None = None
    weighted: bool = False
    padded: bool = False  # a vector whose lists vary in length
    parts: Texts = ("hour", "weekday", "weekend")  # of a time; those that vary become fields
    rewrite: Rewrite | None = None
    reason: str | None = None  # why it is ignored

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_kind(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_serializer(mode="wrap")
    def _shorten(self, dump: SerializerFunctionWrapHandler) -> Any:
        return self.kind if self == ColumnPlan(kind=self.kind) else dump(self)


class RowPlan(Settings):
    """What holds only for the very rows that the plan was made for."""

    split: SplitKind  # separate files that follow in time count as `time`
    time: Text | None = None  # the column that orders the rows
    untimed: Literal["train", "placed"] = (
        "train"  # `placed` by their neighbours or request, or else set aside
    )
    one_held_out_period: bool = False  # the times are too few to give validation and test rows one each
    request: Text | None = None
    copies: Texts = ()  # the columns in which copied rows are equal, if there are any
    stale: bool = False  # training rows know only what a model of some age would
    serials: Texts = ()  # the categorical columns whose ids are numbers that rise with time
    leaks: Texts = ()  # the columns that give a label away, and are left out with their crosses
    min_counts: dict[Text, int] = {}  # noqa: RUF012 - of the large vocabularies that do without rare values


class DataPlan(Settings):
    columns: dict[Text, ColumnPlan] = {}  # noqa: RUF012 - a column that is not here is inferred
    raw_keys: bool = False  # typed UUIDs, decimals, times and periods are spelt as Arrow stores them
    rows: RowPlan | None = None  # without it, all that concerns the rows is inferred
    reading: Reading | None = None  # for keys that detection would now set otherwise
    derive_as: Literal[1, 2] | None = None  # the format that stored no plan, until a migration has derived it

    def for_other_rows(self) -> Self:
        """Columns are read as before. What to leave out, and how to split, depends on the rows."""
        read = {name: column for name, column in self.columns.items() if column.kind != "ignored"}
        return self.model_copy(update={"columns": read, "rows": None, "reading": None, "derive_as": None})
