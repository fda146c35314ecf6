"""The `finish` section: how a validated model goes on to learn from the validation rows too."""

from typing import Annotated, Literal

from pydantic import Field

from autoctr.config.base import Settings, by_kind

MOST_FOLDS = 10
Folds = Annotated[int, Field(ge=2, le=MOST_FOLDS)]


class PlainFinish(Settings):
    kind: Literal["none", "refit"] = "none"


class Bagging(Settings):
    kind: Literal["bag"] = "bag"
    folds: Folds = 5


Finish = Annotated[PlainFinish | Bagging, by_kind(PlainFinish, Bagging)]
UNFINISHED, REFIT = PlainFinish(), PlainFinish(kind="refit")
