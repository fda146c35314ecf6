"""What must stay cheap around the training step, each as a ratio. The logs are simulated.

python -m benchmarks.costs [--parts tables late search predict]
"""

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch

import autoctr
from autoctr.bundle.bundle import encoder_of, model_of
from autoctr.learners.neural.trainer import NetworkTrainer
from autoctr.learners.trees.learner import TreeLearner
from benchmarks.criteo_shaped import write_log
from benchmarks.frappe import row
from benchmarks.speed import ours
from benchmarks.speed.cases import Case
from benchmarks.tables import WORK

_LOG_ROWS, _STEPS, _LATE_EPOCHS, _SEARCH_SECONDS = 200_000, 10, 200, 60


def quickest(*calls: Callable[[], object], rounds: int = 4, repeats: int = 1) -> list[float]:
    """The seconds of each call. They take turns."""
    times = [[timeit.timeit(call, number=repeats) / repeats for call in calls] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def header(*names: str) -> None:
    print()
    row(*names)
    row("---", *["---:"] * (len(names) - 1))


def tables() -> None:
    header("lazy update, ms a step", "1M ids", "20M ids", "ratio")
    for model in ("fm", "deepfm"):
        cases = (Case("criteo", model, _STEPS, ids=ids) for ids in (1_000_000, 20_000_000))
        small, large = quickest(*(ours.trainer(case, embedding_update="lazy").epoch for case in cases))
        row(f"`{model}`", *(f"{1000 * one / _STEPS:.1f}" for one in (small, large)), f"{large / small:.2f}×")


def late() -> None:
    """A run that is old takes turns with a new one, since the machine's own speed drifts."""
    header("L2 0.05, ms a step", "new", f"after {_STEPS * _LATE_EPOCHS:,} steps", "ratio")
    for model in ("fm", "deepfm"):
        new, old = (ours.trainer(Case("frappe", model, _STEPS, ids=200_000), embedding_l2=0.05) for _ in "ab")
        for _ in range(_LATE_EPOCHS):
            old.epoch()
        first, last = quickest(new.epoch, old.epoch)
        row(f"`{model}`", *(f"{1000 * one / _STEPS:.1f}" for one in (first, last)), f"{last / first:.2f}×")


def search() -> None:
    spent: list[float] = []

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            started = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                spent.append(time.perf_counter() - started)

        return timed

    header("space", "trials", "seconds", "not training or validating")
    for space in ("dcn_family", "auto"):
        spent.clear()
        with (
            patch.object(NetworkTrainer, "run", counted(NetworkTrainer.run)),
            patch.object(TreeLearner, "fit", counted(TreeLearner.fit)),
            tempfile.TemporaryDirectory() as study,
        ):
            started = time.perf_counter()
            trials = autoctr.search(space, study=study, time=_SEARCH_SECONDS, workers=1).trials
            seconds = time.perf_counter() - started
        row(f"`{space}`", len(trials), f"{seconds:.0f}", f"{1 - sum(spent) / seconds:.1%}")


def predict() -> None:
    log = WORK / f"criteo_shaped_{_LOG_ROWS}.csv"
    if not log.exists():
        write_log(log, _LOG_ROWS)
    header("model", "file, rows/s", "bare, rows/s", "share", "one row, ms", "bare, ms", "ratio")
    for model in ("dcn_v2", "deepfm", "fm"):
        _predict(model, log)


def _predict(model: str, log: Path) -> None:
    bundle = autoctr.train({"model": model, "train": {"epochs": 1, "sample_rows": 5000}}, log, label="label")
    network, size = model_of(bundle).network.eval(), model_of(bundle).batch_size
    chunks = [
        map(torch.from_numpy, network.layout.lookup(chunk.rows)) for chunk in encoder_of(bundle).read(log)
    ]
    ids, scales = map(torch.cat, zip(*chunks, strict=True))
    batches = list(zip(ids.split(size), scales.split(size), strict=True))
    # From one row alone, pandas takes an id like 6e487512 for a number.
    frame = pd.read_csv(log, nrows=1000).head(1)
    first = ids[:1], scales[:1]
    with torch.no_grad():
        whole, bare = quickest(
            lambda: bundle.predict_to_file(log, WORK / "scores.csv"),
            lambda: [network(*batch) for batch in batches],
            rounds=2,
        )
        one, bare_one = quickest(lambda: bundle.predict(frame), lambda: network(*first), repeats=100)
    speeds = (f"{_LOG_ROWS / seconds:,.0f}" for seconds in (whole, bare))
    row(
        f"`{model}`",
        *speeds,
        f"{bare / whole:.0%}",
        f"{1000 * one:.2f}",
        f"{1000 * bare_one:.2f}",
        f"{one / bare_one:.1f}×",
    )


def main() -> None:
    parts = {part.__name__: part for part in (tables, late, search, predict)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    for name in arguments.parts:
        parts[name]()


if __name__ == "__main__":
    main()
