"""Rewriting trees, in XGBoost's JSON form, so that they make the same splits on renumbered ids."""

import json
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from autoctr.config.model import TreesConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.learners.base import Model
from autoctr.learners.trees.boosting import TreeModel
from autoctr.learners.trees.features import TreeFeatures
from autoctr.learners.trees.threads import tree_threads

_ABOVE_ALL_COUNTS = 1e9


@tree_threads()
def renumber_trees(
    model: Model, config: TreesConfig, schema: Schema, ids: Renumbering, negative_rate: float
) -> TreeModel:
    assert isinstance(model, TreeModel)
    features = TreeFeatures(config, schema)
    booster = _renumbered_booster(model.booster, model.features, features, ids)
    return TreeModel(booster, features, model.regression, negative_rate, model.position_effects)


def _renumbered_booster(
    booster: xgboost.Booster, old: TreeFeatures, new: TreeFeatures, ids: Renumbering
) -> xgboost.Booster:
    document = json.loads(booster.save_raw("json"))
    learner, columns = document["learner"], new.columns()
    learner["feature_types"] = ["c" if column.kind == "id" else "q" for column in columns]
    learner["learner_model_param"]["num_feature"] = str(len(columns))
    categories = [
        _former_categories(old, new, ids, number) for number, one in enumerate(columns) if one.kind == "id"
    ]
    places = {column: place for place, column in enumerate(columns)}
    moved = [  # None where a value has dropped out of its sequence's commonest
        places.get(
            one._replace(value=int(ids.old_to_new[one.vocabulary][one.value])) if one.kind == "count" else one
        )
        for one in old.columns()
    ]
    for tree in learner["gradient_booster"]["model"]["trees"]:
        tree["tree_param"]["num_feature"] = str(len(columns))
        _rewrite_categories(tree, categories)
        for node, column in enumerate(tree["split_indices"]):
            if tree["left_children"][node] >= 0:
                if (place := moved[column]) is None:  # every row goes the way of those without that value
                    place = places[old.columns()[column]._replace(kind="length", value=0)]
                    tree["split_conditions"][node] = _ABOVE_ALL_COUNTS
                tree["split_indices"][node] = place
    return xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))


def _former_categories(old: TreeFeatures, new: TreeFeatures, ids: Renumbering, column: int) -> NDArray[Any]:
    """For each of the column's categories, the one that the trees knew its value as."""
    former = ids.new_to_old[new.schema.categorical[column].vocabulary][
        : min(new.limits[column], new.max_categories)
    ]
    return former * (former < old.limits[column])


def _rewrite_categories(tree: dict[str, Any], former: list[NDArray[Any]]) -> None:
    """A split lists the categories that go right."""
    listed: list[int] = []
    for split, node in enumerate(tree["categories_nodes"]):
        start, own = tree["categories_segments"][split], former[tree["split_indices"][node]]
        before = tree["categories"][start : start + tree["categories_sizes"][split]]
        after = np.flatnonzero(np.isin(own, before)).tolist() or [len(own)]  # a list may not be empty
        tree["categories_segments"][split], tree["categories_sizes"][split] = len(listed), len(after)
        listed += after
    tree["categories"] = listed
