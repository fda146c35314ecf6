"""Searches against random search, the simulated log's best possible AUC and published scores.

python -m benchmarks.searches random SAMPLES ORIGINALS
python -m benchmarks.searches simulated
python -m benchmarks.searches raw-ids ORIGINALS
python -m benchmarks.searches dcn-family SAMPLES ORIGINALS
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import autoctr
from autoctr.config.config import load_config
from autoctr.config.data import DataConfig
from autoctr.config.document import dump_yaml
from autoctr.data.dataset import load_dataset
from autoctr.learners.fit import fit
from autoctr.study.result import SearchResult
from benchmarks.markdown import row
from benchmarks.splits import TABLES, split_table
from benchmarks.tables import WORK, frappe

TRIALS_ONLY = {"baselines": [], "seeds": 1, "ensemble": False}
RANDOM = {"sampler": "random", "pruner": "none", "start_from": []}
RAW_ID_NETWORKS = {"one_of": {"shallow": {}, "deep": {}, "dcn_v3": {}}, "statistics": None}
_HANDICAP = 3  # the random search gets so many times as long


def searched(
    data: dict[str, Any], seconds: float, model: dict[str, Any] | None = None, **settings: Any
) -> SearchResult:
    space = {"extends": "auto", "data": data, "model": model or {}, "search": settings}
    with tempfile.TemporaryDirectory() as study:
        return autoctr.search(space, study=study, time=seconds, workers=1)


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


def on_raw_ids(arguments: argparse.Namespace) -> None:
    data = frappe(arguments.originals)
    result = searched(data, arguments.seconds, RAW_ID_NETWORKS, baselines=[], ensemble=False)
    print(f"One network on Frappe's raw ids, after {len(result.trials)} trials in {arguments.seconds:g} s.\n")
    row("winner", "validation AUC", "test AUC")
    row("---", "---:", "---:")
    row(result.winner.name, *(f"{result.best.metrics[part]['auc']:.4f}" for part in ("valid", "test")))
    print(f"\n{dump_yaml(result.winner.config)}")


def within_dcn_family(arguments: argparse.Namespace) -> None:
    data = split_table("movielens_1m", arguments.samples, arguments.originals, 0)
    space = {"extends": "dcn_family", "data": data, "search": {"ensemble": False, "finish": "refit"}}
    study = WORK / f"dcn-family-{arguments.seconds:g}s"
    result = autoctr.search(space, study=study, time=arguments.seconds)
    print(f"One network on MovieLens-1M, after {len(result.trials)} trials in {arguments.seconds:g} s.\n")
    row("winner", "validation AUC", "test AUC", "test AUC, refitted")
    row("---", *["---:"] * 3)
    scores = (result.single.metrics["valid"], result.single.metrics["test"], result.best.metrics["test"])
    row(result.winner.name, *(f"{one['auc']:.4f}" for one in scores))
    print(f"\n{dump_yaml(result.winner.config)}")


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
    raw_ids = parts.add_parser("raw-ids")
    raw_ids.add_argument("originals", type=Path, help="the folder with frappe.csv")
    raw_ids.add_argument("--seconds", type=float, default=1800)
    raw_ids.set_defaults(run=on_raw_ids)
    family = parts.add_parser("dcn-family", help="a second run searches on; delete its study to start again")
    family.add_argument("samples", type=Path, help="the folder with ml1m/")
    family.add_argument("originals", type=Path, help="the folder with MovieLens-1M's files")
    family.add_argument("--seconds", type=float, default=1800)
    family.set_defaults(run=within_dcn_family)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
