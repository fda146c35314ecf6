"""Permutation importance: what a model loses when one column is shuffled among the rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autoctr.config.train import Metric
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.schema import Rows
from autoctr.learners.base import Model
from autoctr.metrics.paired import Lift, PairedScorer, lift

Place = dict[str, list[int]]  # columns, by attribute of Rows


def column_places(plan: EncodingPlan) -> dict[str, Place]:
    """Where each column lies in encoded rows. The fields made from one time column share one entry."""
    schema, found = plan.fields, defaultdict[str, Place](lambda: defaultdict(list))
    for position, field in enumerate(schema.categorical):
        found[field.name if field.is_cross else plan.inputs[field.name][0].column]["ids"].append(position)
    for position, number in enumerate(schema.numeric):
        found[number.name]["values"].append(position)
    for sequence, span in schema.sequence_spans():
        for array in ("sequences", "entry_weights") if schema.has_entry_weights else ("sequences",):
            found[sequence.name][array] += range(span.start, span.stop)
    start = 0
    for vector in schema.vectors:
        found[vector.name]["vectors"] += range(start, start + vector.size)
        start += vector.size
    for place, followed in enumerate(schema.recency):
        found[followed.name]["recency"] += range(place * followed.width, (place + 1) * followed.width)
    return found


def permutation_importance(
    model: Model, rows: Rows, places: Mapping[str, Place], metric: Metric
) -> dict[str, Lift]:
    """The score lost by shuffling each column, largest first.

    Click statistics are shuffled with their column, since the model looks them up from the ids.
    """
    scorer, order = PairedScorer(rows, metric), np.random.default_rng(0).permutation(len(rows))
    intact, losses = scorer.estimate(model.logits(rows)), {}
    for name, place in places.items():
        shuffled = {array: getattr(rows, array).copy() for array in place}
        for array, columns in place.items():
            shuffled[array][:, columns] = shuffled[array][:, columns][order]
        logits = model.logits(replace(rows, **shuffled))
        losses[name] = lift(intact, scorer.estimate(logits))
    return dict(sorted(losses.items(), key=lambda item: -item[1].gain))
