"""A simulated log with every kind of column, as the text that a server would be given."""

import numpy as np
import pandas as pd

DATA = {
    "label": "click",
    "split": "random",
    "negative_rate": 0.5,
    "columns": {
        "user": "categorical",
        "item": "categorical",
        "query": {"kind": "categorical", "hash_buckets": 50},
        "price": "numeric",
        "visits": "numeric",
        "tags": {"kind": "multi", "separator": "|", "length": 3},
        "viewed": {"kind": "history", "separator": "|", "length": 4, "target": "item"},
    },
    "crosses": {"site_by_hour": ["site", "time.hour"]},
    "histories": {"clicked": {"user": "user", "item": "item", "length": 3}},
}


def raw_log(rows, seed=0, items=12):
    random = np.random.default_rng(seed)

    def names(prefix, count, size=rows):
        return [f"{prefix}{n}" for n in (count * random.random(size) ** 2).astype(int)]

    def lists(prefix, count):
        return ["|".join(names(prefix, count, length)) for length in random.integers(6, size=rows)]

    def with_gaps(numbers):
        return np.where(random.random(rows) < 0.1, "", numbers.astype(str))

    site, price = random.integers(4, size=rows), random.normal(size=rows) * (1 + seed)
    times = np.datetime64("2024-05-01T00:00:00") + random.integers(14 * 86_400, size=rows)
    return pd.DataFrame(
        {
            "time": times.astype(str),
            "user": names("u", 3 * items),
            "item": names("i", items),
            "site": np.array(["café", "新闻", "007", "7"])[site],
            "query": names("q", 500),
            "price": with_gaps((8 * price).round(3)),
            "visits": with_gaps(random.geometric(0.2 / (1 + seed), rows) - 1),
            "tags": lists("t", items),
            "viewed": lists("i", items),
            "click": (random.logistic(size=rows) < site % 2 * 2 + price - 1.5).astype(int),
        }
    )
