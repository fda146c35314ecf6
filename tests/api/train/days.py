"""A simulated log, a day at a time, with every kind of column. Each day brings items and tags of its own."""

import numpy as np
import pandas as pd

from tests.logs import TINY_MODEL

ITEMS_PER_DAY, NEW_ITEMS_PER_DAY = 30, 15
DATA = {
    "columns": {"tags": "multi", "query": {"kind": "categorical", "hash_buckets": 7}},
    "crosses": {"site_by_hour": ["site", "shown.hour"]},
    "histories": {"seen": {"user": "user", "item": "item", "length": 3}},
}
QUICK = {"epochs": 4, "batch_size": 128, "learning_rate": 0.02, "threads": 1, "device": "cpu"}
TREES = {"rounds": 25, "learning_rate": 0.3, "max_depth": 3, "min_count": 5, "min_child_weight": 1}
RECIPES = {
    "network": {"model": TINY_MODEL | {"features": {"min_count": 5}}, "train": QUICK},
    "gbdt": {"model": {"kind": "gbdt"} | TREES},
    "gbdt_lr": {"model": {"kind": "gbdt_lr", "lr_c": 0.1} | TREES},
    "statistics": {
        "model": {"preset": "fm", "embedding": {"dim": 2}, "statistics": {"pairs": 2}},
        "train": QUICK,
    },
}
RECIPES["ensemble"] = {
    "model": {
        "kind": "ensemble",
        "members": [
            RECIPES["network"] | {"weight": 2},
            {
                "model": {
                    "kind": "gbdt",
                    "statistics": {"pairs": 1},
                    "raw_ids": False,
                    "rounds": 25,
                    "max_depth": 2,
                }
            },
        ],
    }
}


def config(kind, **data):
    return RECIPES[kind] | {"data": DATA | data}


def day(number, rows=1500):
    """Odd items click far more often than even ones."""
    random = np.random.default_rng(number)
    item = number * NEW_ITEMS_PER_DAY + random.integers(ITEMS_PER_DAY, size=rows)
    tags, price = number * 4 + random.integers(8, size=(rows, 2)), random.normal(size=rows)
    logit = 3 * (item % 2 - 0.5) + 1.5 * ((tags == 5).any(1) - 0.3) + 0.5 * price
    start = pd.Timestamp("2024-03-04") + pd.Timedelta(days=number)
    return pd.DataFrame(
        {
            "shown": start + pd.to_timedelta(np.arange(rows) * (86_400 // rows), "s"),
            "user": [f"u{one}" for one in number * 5 + random.integers(40, size=rows)],
            "item": [f"i{one}" for one in item],
            "site": random.choice(["north", "south"], rows),
            "query": [f"q{one}" for one in random.integers(20, size=rows)],
            "tags": [f"t{first}|t{second}" for first, second in tags],
            "price": price.round(2),
            "click": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )
