"""Trees as an XGBoost model whose margin is the final logit."""

import json

import numpy as np
import xgboost

from autoctr.learners.trees import TreeModel

_LEAF = -1  # in place of a child


def final_booster(model: TreeModel, correction: float) -> xgboost.Booster:
    """A regression on leaves is a sum of leaf values too, so its weights replace the trees' own."""
    document = json.loads(model.booster.save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    regression = model.regression
    shift = correction + (0 if regression is None else regression["intercept"].item())
    for number, tree in enumerate(trees):
        leaves = tree["split_conditions"]  # where XGBoost keeps a leaf's value
        for node in np.flatnonzero(np.array(tree["left_children"]) == _LEAF):
            value = leaves[node] if regression is None else regression["leaf_weights"][number, node]
            leaves[node] = float(value + (0 if number else shift))
    booster = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    if regression is not None:
        booster.set_param({"base_score": 0.5})  # a margin of 0
    return booster
