"""The default search against random search, and against the best possible AUC on the simulated log.

python -m benchmarks.searches random SAMPLES ORIGINALS
python -m benchmarks.searches simulated
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import autoctr
from autoctr.config.config import load_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.learners.fit import fit
from autoctr.study.search import SearchResult
from benchmarks.frappe import row
from benchmarks.splits import TABLES, split_table

TRIALS_ONLY = {"baselines": [], "seeds": 1, "ensemble": False}
RANDOM = {"sampler": "random", "pruner": "none", "start_from": []}
_HANDICAP = 3  # the random search gets so many times as long


def searched(data: dict[str, Any], seconds: float, **settings: Any) -> SearchResult:
    with tempfile.TemporaryDirectory() as study:
        return autoctr.search(
            {"extends": "auto", "data": data, "search": settings}, study=study, time=seconds
        )


def against_random(arguments: argparse.Namespace) -> None:
    seconds = arguments.seconds
    print("The best single trial's validation AUC, and the number of trials.\n")
    row("table", f"default, {seconds:g} s", f"random, {_HANDICAP * seconds:g} s", "difference")
    row("---", *["---:"] * 3)
    for table in arguments.tables:
        data = split_table(table, arguments.samples, arguments.originals, 0)
        fit(load_config("lr").with_training(epochs=1), load_dataset(DataConfig(**data)).training)  # warms up
        # The default goes first, so any cached statistics help only the random search.
        both = (
            searched(data, seconds, **TRIALS_ONLY),
            searched(data, _HANDICAP * seconds, **TRIALS_ONLY, **RANDOM),
        )
        aucs = [result.winner.valid["auc"] for result in both]
        cells = [f"{auc:.4f} ({len(result.trials)})" for auc, result in zip(aucs, both, strict=True)]
        row(table, *cells, f"{aucs[0] - aucs[1]:+.4f}")


def against_ceiling(arguments: argparse.Namespace) -> None:
    print(f"Test AUC on the simulated log, after a search of {arguments.seconds:g} s.\n")
    row("rows", "`lr`", "single winner", "`best/`", "best possible", "gap closed")
    row(*["---:"] * 6)
    for rows in arguments.rows:
        data = {"simulated_rows": rows}
        ceiling = load_dataset(DataConfig(**data)).best_possible_auc
        assert ceiling is not None
        result = searched(data, arguments.seconds)
        bundles = autoctr.train({"model": "lr", "data": data}), result.single, result.best
        linear, _, best = aucs = [bundle.metrics["test"]["auc"] for bundle in bundles]
        closed = (best - linear) / (ceiling - linear)
        row(f"{rows:,}", *(f"{auc:.4f}" for auc in (*aucs, ceiling)), f"{closed:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(required=True)
    random = parts.add_parser("random")
    random.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    random.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    random.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    random.add_argument("--seconds", type=float, default=40, help="for the default search")
    random.set_defaults(run=against_random)
    simulated = parts.add_parser("simulated")
    simulated.add_argument("--rows", nargs="+", type=int, default=[DataConfig().simulated_rows])
    simulated.add_argument("--seconds", type=float, default=120)
    simulated.set_defaults(run=against_ceiling)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
