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
from scipy.special import logit
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from autoctr.config.document import dump_yaml
from benchmarks.peers.environments import first_release, peer_python
from benchmarks.splits import SPLITS, TABLES, split_table
from benchmarks.tables import WORK

CONTENDERS = ("autoctr", "first_release", "fuxictr", "catboost", "flaml", "autogluon", "autogluon_bagged")
_RESAMPLES = 300


class Run(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    seconds: float


def folder_of(seconds: int, table: str, split: int, contender: str) -> Path:
    return WORK / "yardstick" / f"{seconds}s" / f"{table}-{split}-{contender}"


def limits_run() -> list[int]:
    return sorted(int(folder.name.removesuffix("s")) for folder in (WORK / "yardstick").glob("*s"))


def run(contender: str, section: dict[str, Any], seconds: int, folder: Path) -> None:
    """The time runs from the start of the process to its exit, with nothing encoded beforehand."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command: list[object]
    environment = os.environ | {"AUTOCTR_CACHE": str(folder / "cache")}
    if contender == "first_release":
        environment["PYTHONPATH"] = str(first_release())
    if is_ours := contender in ("autoctr", "first_release"):
        (folder / "space.yaml").write_text(dump_yaml({"extends": "auto", "data": section}))
        command = [sys.executable, "-m", "autoctr", "search", "--space", "space.yaml", "--study", "study"]
        command += ["--time", seconds]
    else:
        (folder / "data.json").write_text(json.dumps(section))
        script = Path(__file__).resolve().parent / "peers" / "contenders.py"
        command = [peer_python(contender.removesuffix("_bagged")), script, contender, "data.json", seconds]
        command.append("scores.npy")
    with (folder / "log.txt").open("w") as log:
        started = time.monotonic()
        status = subprocess.call(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log)
        spent = time.monotonic() - started
    shutil.rmtree(folder / "cache", ignore_errors=True)
    if status:
        print(f"{folder.name} failed; see {folder / 'log.txt'}", file=sys.stderr)
        return
    if is_ours:
        np.save(folder / "scores.npy", autoctr.load(folder / "study" / "best").predict(section["test"]))
    labels = pd.read_csv(section["test"], usecols=["label"])["label"].to_numpy()
    np.savez(folder / "run.npz", labels=labels, probabilities=np.load(folder / "scores.npy"), seconds=spent)
    print(f"{folder.name}: {spent:.0f} s", file=sys.stderr)


def stored(seconds: int, table: str, contender: str) -> dict[int, Run]:
    files = {split: folder_of(seconds, table, split, contender) / "run.npz" for split in range(SPLITS)}
    return {split: Run(**np.load(file)) for split, file in files.items() if file.exists()}


def leads(ours: Run, theirs: Run, random: np.random.Generator) -> np.ndarray:
    """[1+resamples,2]: our lead in AUC and logloss, on the test rows and then on their bootstrap samples."""
    labels, count = ours.labels, len(ours.labels)
    losses = [np.logaddexp(0, (1 - 2 * labels) * logit(_inside(one))) for one in (ours, theirs)]
    samples = [np.arange(count), *(random.integers(count, size=count) for _ in range(_RESAMPLES))]
    return np.array(
        [
            (
                roc_auc_score(labels[rows], ours.probabilities[rows])
                - roc_auc_score(labels[rows], theirs.probabilities[rows]),
                (losses[1] - losses[0])[rows].mean(),
            )
            for rows in samples
        ]
    )


def _inside(one: Run) -> np.ndarray:
    return one.probabilities.astype(float).clip(1e-7, 1 - 1e-7)


def report(seconds: int) -> None:
    print(f"Time limit {seconds} s. Leads are autoctr's, on the splits that both ran, with 95% intervals.\n")
    print("| table | contender | splits | seconds | test AUC | logloss | lead in AUC | lead in logloss |")
    print("|---|---|" + "---:|" * 6)
    for table, contender in product(TABLES, CONTENDERS):
        if not (runs := stored(seconds, table, contender)):
            continue
        scores = [
            (one.seconds, roc_auc_score(one.labels, one.probabilities), log_loss(one.labels, _inside(one)))
            for one in runs.values()
        ]
        spent, auc, logloss = np.mean(scores, axis=0)
        ours, paired = stored(seconds, table, "autoctr"), ["", ""]
        if contender != "autoctr" and (both := sorted(runs.keys() & ours.keys())):
            random = np.random.default_rng(0)
            means = np.mean([leads(ours[split], runs[split], random) for split in both], axis=0)
            paired = [f"{lead[0]:+.4f} ± {1.96 * lead[1:].std():.4f}" for lead in means.T]
        cells = [table, contender, len(runs), f"{spent:.0f}", f"{auc:.4f}", f"{logloss:.4f}", *paired]
        print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    parser.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--splits", nargs="+", type=int, choices=range(SPLITS), default=range(SPLITS))
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--no-report", action="store_true")
    arguments = parser.parse_args()
    for split, table, contender in product(arguments.splits, arguments.tables, arguments.contenders):
        folder = folder_of(arguments.seconds, table, split, contender)
        if not (folder / "run.npz").exists():
            section = split_table(table, arguments.samples, arguments.originals, split)
            run(contender, section, arguments.seconds, folder)
    if not arguments.no_report:
        report(arguments.seconds)


if __name__ == "__main__":
    main()
