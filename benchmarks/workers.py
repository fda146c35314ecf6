"""Trials an hour with each number of workers, on the same configs from the default space.

python -m benchmarks.workers SAMPLES ORIGINALS [--table criteo] [--workers 1 2 4]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any

from optuna.trial import FrozenTrial

import autoctr
from autoctr.learners.hardware import thread_count
from autoctr.space.load import load_space
from benchmarks.frappe import row
from benchmarks.splits import TABLES, split_table

TRIALS_ONLY = {"baselines": [], "seeds": 1, "ensemble": False, "pruner": "none"}


def drawn_starts(count: int) -> list[dict[str, Any]]:
    """Given as starts and never pruned, they are the same work for every number of workers."""
    space, random = replace(load_space("auto"), idle=frozenset({"model.recency"})), Random(0)
    documents = (space.sample(random).config.to_document() for _ in range(count))
    return [{f"draw {n}": {key: one[key] for key in ("model", "train")}} for n, one in enumerate(documents)]


def loaded_seconds(trials: list[FrozenTrial], workers: int) -> float:
    """The time that they would take inside a long search, where no core waits for the last trials to end."""
    enough = min(workers, thread_count())  # running trials that fill the machine
    changes = [(one.datetime_start, 1) for one in trials] + [(one.datetime_complete, -1) for one in trials]
    seconds = running = 0
    for (moment, change), (following, _) in pairwise(sorted(changes)):
        running += change
        seconds += (following - moment).total_seconds() * min(running / enough, 1)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    parser.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    parser.add_argument("--table", choices=TABLES, default="criteo")
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2, 4])
    parser.add_argument("--trials", type=int, default=16)
    arguments = parser.parse_args()
    data = split_table(arguments.table, arguments.samples, arguments.originals, 0)
    starts = drawn_starts(arguments.trials)
    for start in starts:  # caches the statistics and compiles the kernels, for all runs alike
        (config,) = start.values()
        is_network = config["model"]["kind"] == "network"
        brief = {"train.epochs": 0.01, "train.validate_every": 500} if is_network else {"model.rounds": 1}
        autoctr.train(config | {"data": data}, overrides=brief)
    space = {"extends": "auto", "data": data, "search": TRIALS_ONLY | {"start_from": starts}}
    row("workers", "whole search, s", "mean trial, s", "trials an hour", "ratio", "best validation AUC")
    row(*["---:"] * 6)
    rates = []
    for workers in arguments.workers:
        with tempfile.TemporaryDirectory() as study:
            started = time.monotonic()
            result = autoctr.search(space, study=study, trials=len(starts), workers=workers)
            seconds, trials = time.monotonic() - started, result.study.trials
        assert all(entry.name.startswith("draw") for entry in result.trials)
        busy = sum(trial.duration.total_seconds() for trial in trials)
        rates.append(3600 * len(trials) / loaded_seconds(trials, workers))
        cells = (
            f"{seconds:.0f}",
            f"{busy / len(trials):.1f}",
            f"{rates[-1]:,.0f}",
            f"{rates[-1] / rates[0]:.2f}",
        )
        row(workers, *cells, f"{result.winner.valid['auc']:.4f}")


if __name__ == "__main__":
    main()
