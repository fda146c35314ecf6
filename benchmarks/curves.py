"""Test AUC against time, from every run that `benchmarks.yardstick` has kept for the given tables.

python -m benchmarks.curves plot.svg --tables kuairand movielens_1m
"""

import argparse
import json
import subprocess
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.peers.environments import peer_python
from benchmarks.splits import TABLES
from benchmarks.yardstick import limits_run, stored

NAMES = {
    "autoctr": "autoctr",
    "release": "autoctr 0.2",
    "fuxictr": "FuxiCTR",
    "catboost": "CatBoost",
    "autogluon_v150": "AutoGluon",
    "lightgbm": "LightGBM on statistics",
    "vowpalwabbit": "Vowpal Wabbit",
}
TITLES = {
    "criteo": "Criteo sample",
    "avazu": "Avazu sample",
    "movielens": "MovieLens-100K",
    "frappe": "Frappe",
    "movielens_1m": "MovieLens-1M",
    "kuairand": "KuaiRand",
    "ebnerd": "EB-NeRD",
}


def curve(table: str, contender: str) -> list[tuple[float, float]]:
    """Seconds from start to exit, and the test AUC, for each time limit on the first split."""
    runs = (stored(limit, table, contender).get(0) for limit in limits_run())
    return [(float(run.seconds), roc_auc_score(run.labels, run.probabilities)) for run in runs if run]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path, help="an image file")
    parser.add_argument("--tables", nargs="+", choices=TABLES, required=True)
    arguments = parser.parse_args()
    panels = {
        TITLES.get(table, table): {name: curve(table, contender) for contender, name in NAMES.items()}
        for table in arguments.tables
    }
    for title, curves in panels.items():
        for name, points in curves.items():
            print(f"{title}, {name}:", "; ".join(f"{auc:.4f} in {seconds:.0f} s" for seconds, auc in points))
    command = [peer_python("matplotlib"), Path(__file__).with_name("curves_plot.py"), arguments.output]
    subprocess.run(command, input=json.dumps(panels), text=True, check=True)


if __name__ == "__main__":
    main()
