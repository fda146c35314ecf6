"""`autoctr search --time T` beside its peers, on the same cores, rows and time limit.

    python -m benchmarks.yardstick SAMPLES ORIGINALS

Each run's test scores are kept in benchmarks/work/yardstick/, so the benchmark can be run in parts and
resumed. The report covers every run that is there. Delete a run's folder to make it again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from autoctr.config.document import dump_yaml
from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.paired import paired_interval
from autoctr.metrics.scores import measure_rows
from benchmarks.large_tables import REQUEST
from benchmarks.markdown import row
from benchmarks.peers.environments import compile_kernels, last_release, peer_python
from benchmarks.splits import SPLITS, TABLES, split_table
from benchmarks.tables import WORK

ROOT = Path(__file__).resolve().parents[1]
_LIVE = ["data.recency.delay=10m"]
SEARCHES: dict[str, list[str]] = {  # with their settings. Those named `release` run the last release
    "autoctr": [],
    "release": [],
    "autoctr_live": _LIVE,
    "release_live": _LIVE,
    "autoctr_live_by_request": [*_LIVE, "search.metric=group_auc"],
    **{f"autoctr_seed_{seed}": [f"search.seed={seed}", f"train.seed={seed}"] for seed in range(1, 5)},
}
PEERS = ("fuxictr", "catboost", "flaml", "autogluon", "autogluon_v150")
CONTENDERS = (*SEARCHES, *PEERS)


class Run(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    seconds: float
    requests: np.ndarray | None = None


def folder_of(seconds: int, table: str, split: int, contender: str) -> Path:
    return WORK / "yardstick" / f"{seconds}s" / f"{table}-{split}-{contender}"


def limits_run() -> list[int]:
    return sorted(int(folder.name.removesuffix("s")) for folder in (WORK / "yardstick").glob("*s"))


def environment_of(contender: str) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(last_release() if "release" in contender else ROOT)}


def run(contender: str, section: dict[str, Any], seconds: int, folder: Path) -> None:
    """The time runs from the start of the process to its exit, with nothing encoded beforehand."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    test = pd.read_csv(section["test"], usecols=lambda name: name in ("label", REQUEST))
    environment = environment_of(contender) | {"AUTOCTR_CACHE": str(folder / "cache")}
    commands: list[list[object]]
    if contender in PEERS:
        (folder / "data.json").write_text(json.dumps(section))
        script = ROOT / "benchmarks" / "peers" / "contenders.py"
        python = peer_python(contender.removesuffix("_v150"))
        commands = [[python, script, contender, "data.json", seconds, "scores.csv"]]
    else:
        section = section | ({"ignore": [REQUEST]} if "release" in contender and REQUEST in test else {})
        (folder / "space.yaml").write_text(dump_yaml({"extends": "auto", "data": section}))
        search = ["search", "--space", "space.yaml", "--study", "study", "--time", seconds]
        search += [f"--set={setting}" for setting in SEARCHES[contender]]
        predict = ["predict", "study/best", section["test"], "-o", "scores.csv"]
        predict += ["--events", section["valid"], "--events", section["test"]] if "live" in contender else []
        commands = [[sys.executable, "-m", "autoctr", *words] for words in (search, predict)]
    times = []
    with (folder / "log.txt").open("w") as log:
        for command in ([str(word) for word in words] for words in commands):
            started = time.monotonic()
            if subprocess.call(command, cwd=folder, env=environment, stdout=log, stderr=log):
                print(f"{folder.name} failed; see {folder / 'log.txt'}", file=sys.stderr)
                return
            times.append(time.monotonic() - started)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    scores = pd.read_csv(folder / "scores.csv")["probability"].to_numpy()
    requests = {"requests": test[REQUEST].to_numpy()} if REQUEST in test else {}
    np.savez(
        folder / "run.npz",
        labels=test["label"].to_numpy(),
        probabilities=scores,
        seconds=times[0],
        **requests,
    )
    print(f"{folder.name}: {times[0]:.0f} s", file=sys.stderr)


def stored(seconds: int, table: str, contender: str) -> dict[int, Run]:
    files = {split: folder_of(seconds, table, split, contender) / "run.npz" for split in range(SPLITS)}
    return {split: Run(**np.load(file)) for split, file in files.items() if file.exists()}


def logits_of(one: Run) -> np.ndarray:
    return logit(one.probabilities.astype(float).clip(1e-7, 1 - 1e-7))


def rows_of(one: Run) -> Rows:
    nothing = np.empty((len(one.labels), 0), np.int32)
    return Rows(nothing, nothing.astype(float), nothing, one.labels.astype(np.uint8), groups=one.requests)


def scores_of(one: Run) -> list[float]:
    """Seconds, AUC, logloss, predicted over observed clicks, and the mean AUC within requests."""
    within = np.nan if one.requests is None else measure_rows(logits_of(one), rows_of(one))["group_auc"]
    auc, loss = roc_auc_score(one.labels, one.probabilities), log_loss(one.labels, expit(logits_of(one)))
    return [one.seconds, auc, loss, one.probabilities.sum() / one.labels.sum(), within]


def lead(pairs: list[tuple[Run, Run]], metric: Metric) -> str:
    """The mean over splits, whose test rows differ, with its 95% interval. A request is one sampling unit."""
    each = [
        paired_interval(logits_of(ours), logits_of(theirs), rows_of(ours), metric) for ours, theirs in pairs
    ]
    gains, margins = np.transpose(each)
    return f"{gains.mean():+.4f} ± {np.linalg.norm(margins) / len(pairs):.4f}"


def report(seconds: int) -> None:
    print(f"Time limit {seconds} s. Leads are autoctr's, on the splits that both ran, with 95% intervals.\n")
    scores = ("seconds", "test AUC", "logloss", "predicted/observed", "AUC within requests")
    row("table", "contender", "splits", *scores, "lead in AUC", "lead in logloss")
    row("---", "---", *["---:"] * 8)
    for table, contender in product(TABLES, CONTENDERS):
        if not (runs := stored(seconds, table, contender)):
            continue
        means = np.mean([scores_of(one) for one in runs.values()], axis=0)
        cells = ["" if np.isnan(x) else f"{x:.{n}f}" for x, n in zip(means, (0, 4, 4, 3, 4), strict=True)]
        ours = stored(seconds, table, "autoctr_live" if "live" in contender else "autoctr")
        pairs = [(ours[split], runs[split]) for split in runs.keys() & ours.keys()]
        is_rival = pairs and not contender.startswith("autoctr")
        leads = [lead(pairs, metric) if is_rival else "" for metric in ("auc", "logloss")]
        row(table, contender, str(len(runs)), *cells, *leads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    parser.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--splits", nargs="+", type=int, choices=range(SPLITS), default=range(SPLITS))
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=("autoctr", "release", *PEERS))
    parser.add_argument("--no-report", action="store_true")
    arguments = parser.parse_args()
    if any(name.startswith("autoctr") for name in arguments.contenders):
        compile_kernels(ROOT)
    for split, table, contender in product(arguments.splits, arguments.tables, arguments.contenders):
        folder = folder_of(arguments.seconds, table, split, contender)
        if not (folder / "run.npz").exists():
            section = split_table(table, arguments.samples, arguments.originals, split)
            run(contender, section, arguments.seconds, folder)
    if not arguments.no_report:
        report(arguments.seconds)


if __name__ == "__main__":
    main()
