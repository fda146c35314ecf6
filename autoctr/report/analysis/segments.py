"""A model's scores for parts of the rows: each user's, and those with and without unseen ids."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.metrics.auc import auc_by_group
from autoctr.metrics.scores import Floats, has_both_classes, weights_of
from autoctr.report.analysis.quality import scorecard

_MOST_COLUMNS = 8
FEWEST_OF_A_CLASS = 5  # a segment with fewer clicks or non-clicks gets no scores


class UserScores(NamedTuple):
    column: str
    users: int  # among the rows
    aucs: Floats  # of the users with both a click and a non-click
    sizes: Floats  # their rows' total weights


def user_scores(logits: Floats, rows: Rows, plan: EncodingPlan) -> UserScores | None:
    """Users are the data's groups, or else the known ids of a column whose name says that it holds users."""
    if plan.group and rows.groups is not None:
        column, users, kept = plan.group, rows.groups, np.ones(len(rows), bool)
    else:
        for position, field in enumerate(plan.fields.categorical):
            if field.name == plan.user_column and field.vocabulary not in plan.hashed:
                column, users = field.name, rows.ids[:, position].astype(np.int64)
                kept = users != UNKNOWN
                break
        else:
            return None
    if not kept.any():
        return UserScores(column, 0, np.empty(0), np.empty(0))
    aucs, sizes = auc_by_group(logits[kept], rows.clicks[kept], weights_of(rows)[kept], users[kept])
    return UserScores(column, len(np.unique(users[kept])), aucs, sizes)


class UnseenScores(NamedTuple):
    """Scores split by whether a column's id was seen in training. They are None with too few of a class."""

    column: str | None  # None: any column
    unseen_rows: int
    seen: dict[str, float] | None
    unseen: dict[str, float] | None


def unseen_scores(logits: Floats, rows: Rows, schema: Schema) -> list[UnseenScores]:
    """Scores on rows with and without unseen ids: for any column, then for the most affected columns.

    The list is empty if no id is unseen.
    """
    is_unseen = rows.ids == UNKNOWN  # [N,columns]
    counts = is_unseen.sum(0)
    masks: list[tuple[str | None, NDArray[Any]]] = [
        (schema.categorical[place].name, is_unseen[:, place])
        for place in np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]
        if counts[place]
    ]
    if len(masks) > 1:
        masks.insert(0, (None, is_unseen.any(1)))
    bare = Rows(rows.ids[:, :0], rows.values[:, :0], rows.sequences[:, :0], rows.labels, rows.weights)

    def scores(kept: NDArray[np.bool_]) -> dict[str, float] | None:
        part = bare[kept]
        is_enough = np.bincount(part.clicks, minlength=2).min() >= FEWEST_OF_A_CLASS
        return scorecard(logits[kept], part) if is_enough and has_both_classes(part) else None

    return [UnseenScores(column, int(mask.sum()), scores(~mask), scores(mask)) for column, mask in masks]
