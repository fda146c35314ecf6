"""What each pruner saves and loses, replayed on the full learning curves of sampled networks.

    python -m benchmarks.pruning SAMPLES ORIGINALS

Each core records one table at a time, and cost is CPU time.
Curves are kept in benchmarks/work/curves/, so a stopped run goes on. Only validation rows are scored.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import optuna

from autoctr.config.config import Config, load_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.errors import DivergedError, UnsuitableModelError
from autoctr.files import replacing
from autoctr.learners.base import Evaluation, Monitor
from autoctr.learners.fit import fit
from autoctr.space.load import load_space
from autoctr.space.space import Space
from autoctr.study.pruner import make_pruner
from benchmarks.splits import TABLES, split_table
from benchmarks.tables import WORK

PRUNERS: dict[str, dict[str, Any]] = {
    "default": {},
    "`prune_below: 25`": {"prune_below": 25},
    "`prune_below: 45`": {"prune_below": 45},
    "`prune_from: 3`": {"prune_from": 3},
    "`median`": {"pruner": "median"},
    "`halving`": {"pruner": "halving"},
    "`hyperband`": {"pruner": "hyperband"},
}
_ORDERS = 20


class Point(NamedTuple):
    rows: int
    auc: float
    seconds: float  # since training began


class Curve(NamedTuple):
    labels: dict[str, Any]  # the user attributes that the pruner reads
    points: list[Point]


def sampled_networks(name: str, dataset: Dataset) -> Iterator[tuple[str, Config]]:
    space = load_space(name).for_data(dataset.schema)
    drawn = (space.sample(Random(seed)) for seed in count())
    return ((space.family(params), config) for params, config in drawn if config.model.kind == "network")


def record(config: Config, dataset: Dataset) -> list[Point]:
    curve, started = list[Point](), time.process_time()

    def note(evaluation: Evaluation) -> None:
        curve.append(Point(evaluation.rows_seen, evaluation.valid["auc"], time.process_time() - started))

    with suppress(DivergedError, UnsuitableModelError):
        fit(config.with_training(threads=1), dataset.training, Monitor(note))
    return curve


def curves_of(table: str, arguments: argparse.Namespace) -> list[Curve]:
    file = WORK / "curves" / f"{arguments.space}-{table}.json"
    curves = json.loads(file.read_text()) if file.exists() else []
    if len(curves) < arguments.configs:
        dataset = load_dataset(DataConfig(**split_table(table, arguments.samples, arguments.originals, 0)))
        record(load_config("lr").with_training(epochs=1), dataset)  # loads kernels, outside any timing
        for family, config in islice(
            sampled_networks(arguments.space, dataset), len(curves), arguments.configs
        ):
            curves.append(({"family": family, "config": config.to_document()}, record(config, dataset)))
            with replacing(file) as partial:
                partial.write_text(json.dumps(curves))
    return [Curve(labels, [Point(*point) for point in points]) for labels, points in curves if points]


def replay(recorded: list[Curve], space: Space, order: int) -> tuple[float, float, float]:
    """The share of the unpruned time used, the share of the best three pruned, and the AUC lost."""
    labels, curves = zip(*Random(order).sample(recorded, len(recorded)), strict=True)
    settings, pruner = space.search, make_pruner(space, curves[0][0].rows, 1)
    study = optuna.create_study(study_name=str(order), direction="maximize", pruner=pruner)
    finals = np.array([max(point.auc for point in curve) for curve in curves])
    seconds, survives = 0.0, np.ones(len(curves), bool)
    for number, curve in enumerate(curves):
        trial = study.ask()
        for key, value in labels[number].items():
            trial.set_user_attr(key, value)
        for done, point in enumerate(curve, 1):
            trial.report(point.auc, point.rows)
            if done >= settings.prune_from and trial.should_prune():
                survives[number] = False
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, finals[number])
        seconds += point.seconds
    return (
        seconds / sum(curve[-1].seconds for curve in curves),
        1 - survives[np.argsort(finals)[-3:]].mean(),
        finals.max() - finals[survives].max(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    parser.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--space", choices=["auto", "dcn_family"], default="auto")
    parser.add_argument("--configs", type=int, default=40)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        largest_first = {table: pool.submit(curves_of, table, arguments) for table in arguments.tables[::-1]}
    curves = {table: largest_first[table].result() for table in arguments.tables}
    print(f"Time used; best three pruned; validation AUC lost. Means over {_ORDERS} orders of the trials.\n")
    print("| pruner |", " | ".join(curves), "|\n|---|" + "---|" * len(curves))
    for name, keys in PRUNERS.items():
        space = load_space({"model": "lr", "search": keys})
        means = [
            np.mean([replay(own, space, order) for order in range(_ORDERS)], axis=0)
            for own in curves.values()
        ]
        cells = [f"{used:.0%}; {pruned:.0%}; {lost:.4f}" for used, pruned, lost in means]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
