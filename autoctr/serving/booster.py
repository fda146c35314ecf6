"""Trees as an XGBoost model whose margin is the final logit."""

import json

import numpy as np
import xgboost
from scipy.special import logit

from autoctr.learners.calibration import Calibrator
from autoctr.learners.trees.boosting import TreeModel, base_score
from autoctr.learners.trees.serialisation import booster_to_bytes
from autoctr.learners.trees.threads import tree_threads

_LEAF = -1  # the child index of a leaf


@tree_threads()
def final_booster(model: TreeModel, calibrator: Calibrator) -> bytes:
    """The trees as XGBoost's bytes. For `gbdt_lr`, the regression's weights replace the leaf values.

    Every constant goes into the first tree. The base score becomes 0.5, a margin of 0, so that the
    result is the same whether or not a runtime applies it.
    """
    document = json.loads(model.booster.save_raw("json"))
    settings, regression = document["learner"]["learner_model_param"], model.regression
    settings["base_score"] = "5E-1"
    slope = calibrator.slope
    assert isinstance(slope, float)
    constant = logit(base_score(model.booster)) if regression is None else regression["intercept"].item()
    shift = calibrator(constant + (0 if model.position_effects is None else model.position_effects[0]))
    for number, tree in enumerate(document["learner"]["gradient_booster"]["model"]["trees"]):
        leaves = tree["split_conditions"]  # where XGBoost keeps a leaf's value
        for node in np.flatnonzero(np.array(tree["left_children"]) == _LEAF):
            value = leaves[node] if regression is None else regression["leaf_weights"][number, node]
            leaves[node] = float(slope * value + (0 if number else shift))
    return booster_to_bytes(xgboost.Booster(model_file=bytearray(json.dumps(document).encode())))
