"""Small simulated logs and quick settings for tests of whole commands."""

import numpy as np
import pandas as pd

TINY_MODEL = {"embedding": {"dim": 4}, "towers": {"implicit": {"block": "mlp", "width": 16, "depth": 1}}}
QUICK = {"epochs": 3, "batch_size": 128, "learning_rate": 0.02}
TINY_CONFIG = {"model": TINY_MODEL, "train": QUICK}


def simulated_frame(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    site, device, price = (
        random.integers(8, size=rows),
        random.integers(3, size=rows),
        random.normal(size=rows),
    )
    logit = 1.5 * (site % 2 * 2 - 1) + price - 0.5
    return pd.DataFrame(
        {
            "site": [f"s{value}" for value in site],
            "device": np.array(["phone", "tablet", "desk"])[device],
            "price": price.round(3),
            "click": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )


def tiny_space(**sections):
    train = QUICK | {"learning_rate": {"float": [1e-3, 0.05], "log": True}}
    return {"model": TINY_MODEL, "train": train, "search": {"baselines": []}} | sections
