"""What the winner's feature transforms are worth, and which columns it does without."""

from collections import Counter
from copy import copy
from typing import NamedTuple

import numpy as np

from autoctr.config.train import Metric
from autoctr.data.schema import Rows, Schema
from autoctr.features.transform import Transform, Transforms, Values
from autoctr.learners.base import Model
from autoctr.learners.ensemble import fields_read, single_models
from autoctr.learners.transformed import TransformedModel
from autoctr.metrics.paired import Lift, PairedScorer, lift
from autoctr.metrics.scores import Floats
from autoctr.report.analysis.sampling import usable_metric


class InputWorth(NamedTuple):
    name: str  # of the transform
    models: int  # that use it
    loss: Lift  # of the intact rows over those with its values shuffled


class MeasuredInputs(NamedTuple):
    rows: int
    metric: Metric
    models: int
    transforms: list[InputWorth]  # the largest loss first
    dropped: list[str]  # the fields that no model reads


def transform_counts(model: Model) -> Counter[str]:
    return Counter(name for own in _transforms(model) for name in own.parts)


def measure_inputs(model: Model, schema: Schema, rows: Rows, metric: Metric) -> MeasuredInputs | None:
    """The same model on the same held-out rows, with and without one transform's values. None without any."""
    counts, read = transform_counts(model), fields_read(model)
    dropped = [name for name in schema.field_names if read is not None and name not in read]
    if not (counts or dropped):
        return None
    rows, metric = rows[np.random.default_rng(0).permutation(len(rows))], usable_metric(metric, rows)
    scorer = PairedScorer(rows, metric)
    intact = scorer.estimate(model.logits(rows))
    worths = [
        InputWorth(name, count, lift(intact, scorer.estimate(_shuffled_logits(model, name, rows))))
        for name, count in counts.items()
    ]
    worths.sort(key=lambda one: -one.loss.gain)
    return MeasuredInputs(len(rows), metric, len(single_models(model)), worths, dropped)


def _transforms(model: Model) -> list[Transforms]:
    return [one.transforms for one in single_models(model) if isinstance(one, TransformedModel)]


def _shuffled_logits(model: Model, name: str, rows: Rows) -> Floats:
    intact = {own: own.parts[name] for own in _transforms(model) if name in own.parts}
    try:
        for own, part in intact.items():
            own.parts[name] = _from_neighbours(part)
        return model.logits(rows)
    finally:
        for own, part in intact.items():
            own.parts[name] = part


def _from_neighbours(part: Transform) -> Transform:
    """The rows are in random order, so the values of the row before are a shuffle, the same in all models."""

    def apply(rows: Rows) -> Values:
        return np.roll(part.apply(rows), 1, axis=0)

    shuffled = copy(part)
    vars(shuffled)["apply"] = apply
    return shuffled
