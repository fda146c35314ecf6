"""What `--refit` and `--from` gain on later rows, as Markdown.

    python -m benchmarks.updating SAMPLES ORIGINALS [--tables avazu movielens] [--seeds 3]

Each log is cut by time into a past (55%), two days (15% each) and the rows that all models are scored on.
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

import autoctr
from benchmarks.frappe import row
from benchmarks.splits import whole_table

CLOCKS = {"avazu": "hour", "movielens": "timestamp"}
MODELS = {"dcn_v2": "dcn_v2", "gbdt with statistics": {"kind": "gbdt", "statistics": {"pairs": 8}}}
WAYS = (
    "the past alone",
    "continued twice",
    "continued twice, `--refit`",
    "all afresh",
    "all afresh, `--refit`",
)


def aucs(config: dict[str, Any], log: pd.DataFrame, seed: int) -> list[float]:
    first, second, last = (int(len(log) * share) for share in (0.55, 0.7, 0.85))
    bundles = [past := autoctr.train(config, log[:first], refit=True, seed=seed)]
    for refit in (False, True):
        bundle = past
        for day in (log[first:second], log[second:last]):
            bundle = autoctr.train(data=day, start_from=bundle, refit=refit)
        bundles.append(bundle)
    bundles += [autoctr.train(config, log[:last], refit=refit, seed=seed) for refit in (False, True)]
    return [bundle.evaluate(log[last:]).metrics["auc"] for bundle in bundles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder that holds avazu/avazu_pooled.csv.gz")
    parser.add_argument("originals", type=Path, help="the folder that holds ml-100k.inter")
    parser.add_argument("--tables", nargs="+", choices=list(CLOCKS), default=list(CLOCKS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    row("log", "model", *WAYS)
    row("---", "---", *["---:"] * len(WAYS))
    for table, (name, model) in product(arguments.tables, MODELS.items()):
        log, kinds = whole_table(table, arguments.samples, arguments.originals)
        log = log.sort_values(CLOCKS[table], kind="stable")
        columns = {column: kinds.get(column, "categorical") for column in log if column != "label"}
        config = {"data": {"columns": columns | {CLOCKS[table]: "time"}}, "model": model}
        runs = [aucs(config, log, seed) for seed in range(arguments.seeds)]
        row(table, name, *(f"{fmean(way):.4f}" for way in zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
