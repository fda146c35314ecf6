"""Search a small space on a pandas DataFrame of simulated rows, then score new rows with the winner."""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import autoctr

random = np.random.default_rng(0)
site, ad = random.integers(20, size=(2, 6000))
suits = (site + ad) % 2 == 0  # neither column says anything alone
log = pd.DataFrame(
    {
        "site": [f"site_{number}" for number in site],
        "ad": [f"ad_{number}" for number in ad],
        "click": random.random(6000) < np.where(suits, 0.4, 0.1),
    }
)

space = {
    "model": {"preset": {"choice": ["fm", "dcn_v2"]}, "embedding": {"dim": {"choice": [4, 8]}}},
    "train": {"learning_rate": {"float": [3e-3, 3e-2], "log": True}},
    "search": {"baselines": ["lr"]},
}
with TemporaryDirectory() as folder:
    result = autoctr.search(space, log, label="click", study=folder, trials=4)

print(f"Validation AUC on simulated rows: lr {result.baselines[0].valid['auc']:.3f}", end=", ")
print(f"{result.winner.name} {result.winner.valid['auc']:.3f}")
print(result.best.predict(pd.DataFrame({"site": ["site_1", "site_1"], "ad": ["ad_3", "ad_4"]})))
