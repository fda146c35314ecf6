"""KuaiRand through `--join` against the table joined beforehand, and the time of a look-up, as Markdown.

    python -m benchmarks.joins SAMPLES

Both runs train `fm` with AdaGrad for one epoch. The bundle of the first then scores bare events.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd

import autoctr
from autoctr.config.config import build_config
from autoctr.data.dataset import load_dataset
from autoctr.data.joins.table import JoinPlan, SideTable
from autoctr.data.parsing.cells import texts
from benchmarks.markdown import row

TABLES = {"user_id": "user_features_pure.csv.gz", "video_id": "video_features_basic_pure.csv.gz"}
KNOWN_BEFOREHAND = ("user_id", "video_id", "time_ms", "duration_ms", "tab", "is_click")
RECIPE = {"model": "fm", "train": {"optimizer": "adagrad", "epochs": 1, "threads": 1}}


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def compare(folder: Path, work: Path) -> None:
    log, whole = folder / "log.csv.gz", read(folder / "log.csv.gz")
    data = {"label": "is_click", "ignore": [name for name in whole if name not in KNOWN_BEFOREHAND]}
    for key, name in TABLES.items():
        whole = whole.merge(read(folder / name), how="left", on=key, validate="many_to_one")
    whole.to_csv(work / "whole.csv", index=False)
    joins = [f"{folder / name}:{key}" for key, name in TABLES.items()]
    ways = {"`--join`": {"path": log, "joins": joins}, "joined beforehand": {"path": work / "whole.csv"}}
    row("input", "columns", "read and encode, s", "valid AUC", "test AUC", "test logloss", "bundle, MB")
    row("---", *["---:"] * 6)
    scores = []
    for name, files in ways.items():
        config, started = {"data": data | files, **RECIPE}, time.perf_counter()
        columns = len(load_dataset(build_config(config).data).summary.columns)
        seconds = time.perf_counter() - started
        metrics = autoctr.train(config, output=work / "model").metrics
        size = sum(path.stat().st_size for path in (work / "model").iterdir())
        figures = (metrics["valid"]["auc"], metrics["test"]["auc"], metrics["test"]["logloss"])
        row(name, columns, f"{seconds:.1f}", *(f"{one:.6f}" for one in figures), f"{size / 1e6:.1f}")
        scores.append(autoctr.load(work / "model").predict(files["path"]))
    print(
        f"\nLargest difference between the {len(whole):,} probabilities: {np.ptp(scores, axis=0).max():g}\n"
    )


def time_look_ups() -> None:
    plan = JoinPlan(name="id", key=("id",), table_key=("id",), columns={"a": "a"}, header=("id", "a"))
    row("rows of a simulated table", "100 keys, µs")
    row("---:", "---:")
    for size in (1000, 1_000_000):
        keys = texts([str(number) for number in range(size)])
        table, wanted = SideTable.of(plan, [keys], {"a": keys}), keys.take(np.arange(0, size, size // 100))
        seconds = repeat(lambda: table.cells("a", table.rows_of([wanted])), number=1, repeat=200)  # noqa: B023
        row(f"{size:,}", f"{np.median(seconds) * 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder that holds kuairand/log.csv.gz")
    arguments = parser.parse_args()
    with TemporaryDirectory() as work:
        os.environ["AUTOCTR_CACHE"] = str(Path(work, "cache"))  # empty, so that encoding is timed
        compare(arguments.samples / "kuairand", Path(work))
    time_look_ups()


if __name__ == "__main__":
    main()
