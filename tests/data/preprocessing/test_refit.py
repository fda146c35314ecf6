import numpy as np
import pandas as pd
import pytest

import autoctr


def new_kinds_log(rows, seed):
    random = np.random.default_rng(seed)
    vectors, weights = random.normal(5, 0.01, size=(rows, 4)), random.random((rows, 2))
    logits = 150 * (vectors[:, 0] - vectors[:, 1]) + 6 * (weights[:, 0] - weights[:, 1])
    tags = [f"up:{up:.3f}|down:{down:.3f}" for up, down in weights]
    return pd.DataFrame({"x": list(vectors), "tags": tags, "click": random.logistic(size=rows) < logits})


@pytest.mark.slow
@pytest.mark.parametrize("ignored", ["x", "tags"])
@pytest.mark.parametrize(
    "config",
    [
        {"model": "lr", "train": {"batch_size": 64, "learning_rate": 0.1}},
        {"model": {"kind": "gbdt", "rounds": 40}},
    ],
)
def test_vectors_and_weighted_lists_are_learnt_from_and_can_be_warm_started(config, ignored):
    bundle = autoctr.train(config | {"data": {"ignore": ignored}}, new_kinds_log(2000, 0))
    continued = autoctr.train(data=new_kinds_log(1000, 1), start_from=bundle)
    assert continued.evaluate(new_kinds_log(2000, 2)).metrics["auc"] > 0.72
