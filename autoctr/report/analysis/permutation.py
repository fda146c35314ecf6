"""Permutation importance: what a model loses when one column is shuffled among the rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autoctr.config.train import Metric
from autoctr.data.plan import Plan
from autoctr.data.schema import Rows
from autoctr.learners.base import Model
from autoctr.report.analysis.lift import Comparer, Lift


class Place(NamedTuple):
    array: str  # an attribute of Rows
    columns: list[int]


def column_places(plan: Plan) -> dict[str, Place]:
    """Where each column lies in encoded rows. A time's hour and weekday move together."""
    schema, found = plan.fields, defaultdict[tuple[str, str], list[int]](list)
    for position, field in enumerate(schema.categorical):
        found[field.name if field.is_cross else plan.inputs[field.name][0].column, "ids"].append(position)
    for position, number in enumerate(schema.numeric):
        found[number.name, "values"].append(position)
    start = 0
    for sequence in schema.sequences:
        found[sequence.name, "sequences"] += range(start, start + sequence.length)
        start += sequence.length
    return {name: Place(array, columns) for (name, array), columns in found.items()}


def permutation_importance(
    model: Model, rows: Rows, places: Mapping[str, Place], metric: Metric
) -> dict[str, Lift]:
    """Largest first. Click statistics follow their column, since the model looks them up itself."""
    comparer, order = Comparer(rows, metric), np.random.default_rng(0).permutation(len(rows))
    intact, losses = comparer.measure(model.logits(rows)), {}
    for name, (array, columns) in places.items():
        shuffled = getattr(rows, array).copy()
        shuffled[:, columns] = shuffled[:, columns][order]
        logits = model.logits(replace(rows, **{array: shuffled}))
        losses[name] = comparer.lift(intact, comparer.measure(logits))
    return dict(sorted(losses.items(), key=lambda item: -item[1].gain))
