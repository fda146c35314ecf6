"""A whole new feature transform, in this one file: how much more than usual each id is clicked."""

import numpy as np
from pydantic import Field

from autoctr.config.transforms import TransformConfig
from autoctr.data.schema import DerivedField
from autoctr.features.holdout import holdout_for
from autoctr.features.storage import cached_array
from autoctr.features.transform import Fitted, Transform, register_transform


class LiftConfig(TransformConfig):
    name = "lift"

    column: str = Field("item", min_length=1)


def lift(rows, clicks):
    return np.log((clicks + 1) / (rows - clicks + 1)).astype(np.float32)


@register_transform(LiftConfig)
class Lift(Transform):
    fields = (DerivedField(name="lift", width=1),)

    def __init__(self, settings, schema, sums=None):
        self.settings, self.column = settings, [one.name for one in schema.categorical].index(settings.column)
        self.vocabulary = schema.categorical[self.column].vocabulary
        empty = np.zeros((2, schema.vocabularies[self.vocabulary].size))
        self.sums = empty if sums is None else sums  # [2,ids]: rows and clicks

    @classmethod
    def fit(cls, settings, data, check_time, earlier):
        before = earlier or cls(settings, data.schema)
        ids = data.train.ids[:, before.column].astype(np.intp)
        amounts = np.ones(len(ids)), data.train.clicks.astype(float)
        others = cached_array(
            data, f"lift-{before.column}", lambda: np.array(holdout_for(data).sums(ids, *amounts))
        )
        sums = before.sums + [np.bincount(ids, amount, before.sums.shape[1]) for amount in amounts]
        return Fitted(cls(settings, data.schema, sums), train=lift(*(before.sums[:, ids] + others))[:, None])

    def apply(self, rows):
        return lift(*self.sums[:, rows.ids[:, [self.column]]])

    def export(self, graph):
        return graph("Gather", lift(*self.sums), graph.columns(graph.ids, self.column, self.column + 1))

    def renumbered(self, schema, ids):
        return Lift(self.settings, schema, self.sums[:, ids.new_to_old[self.vocabulary]])

    def save(self, folder):
        np.save(folder / "lift.npy", self.sums)

    @classmethod
    def load(cls, settings, folder, schema):
        return cls(settings, schema, np.load(folder / "lift.npy"))

    @property
    def parameter_count(self):
        return self.sums.shape[1]
