"""`autoctr search --time T` beside its peers, on the same cores, rows and time limit.

    python -m benchmarks.yardstick SAMPLES ORIGINALS

Each run's test scores are kept in benchmarks/work/yardstick/, so the benchmark can be run in parts and
resumed. The report covers every run that is there. Delete a run's folder to make it again.
"""

import argparse
import json
import os
import re
import shutil
import sys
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
from benchmarks.processes import measured
from benchmarks.splits import LONG_LOGS, SPLITS, TABLES, split_table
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
PEERS = {  # with their script in peers/, and their environment
    "catboost": ("contenders.py", "catboost"),
    "autogluon_v150": ("contenders.py", "autogluon"),
    "fuxictr": ("contenders.py", "fuxictr"),
    "lightgbm": ("contenders.py", "lightgbm"),
    "flaml": ("contenders.py", "flaml"),
    "vowpalwabbit": ("online.py", "vowpalwabbit"),
    "hashed_regression": ("online.py", "vowpalwabbit"),
}
CONTENDERS = (*SEARCHES, *PEERS)


class Run(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    seconds: float
    peak_gb: float
    trials: int
    requests: np.ndarray | None = None


def section_of(table: str, samples: Path, originals: Path, split: int) -> dict[str, Any]:
    """Kept beside the split's files, since a long log takes a while to build."""
    file = WORK / f"{table}_{split}.json"
    if not file.exists():
        file.write_text(json.dumps(split_table(table, samples, originals, split)))
    return json.loads(file.read_text())


def folder_of(seconds: int, table: str, split: int, contender: str) -> Path:
    return WORK / "yardstick" / f"{seconds}s" / f"{table}-{split}-{contender}"


def limits_run() -> list[int]:
    return sorted(int(folder.name.removesuffix("s")) for folder in (WORK / "yardstick").glob("*s"))


def environment_of(contender: str) -> dict[str, str]:
    """Both versions keep their bytecode, as installed packages do."""
    source = last_release() if "release" in contender else ROOT
    return os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}


def run(contender: str, section: dict[str, Any], seconds: int, folder: Path) -> None:
    """The time runs from the start of the process to its exit, with nothing encoded beforehand."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    test = pd.read_csv(section["test"], usecols=lambda name: name in ("label", REQUEST))
    environment = environment_of(contender) | {"AUTOCTR_CACHE": str(folder / "cache")}
    commands: list[list[object]]
    if contender in PEERS:
        (folder / "data.json").write_text(json.dumps(section))
        script, python = ROOT / "benchmarks" / "peers" / PEERS[contender][0], peer_python(PEERS[contender][1])
        commands = [[python, script, contender, "data.json", seconds, "scores.csv"]]
    else:
        section = section | ({"ignore": [REQUEST]} if "release" in contender and REQUEST in test else {})
        (folder / "space.yaml").write_text(dump_yaml({"extends": "auto", "data": section}))
        search = ["search", "--space", "space.yaml", "--study", "study", "--time", seconds]
        search += [f"--set={setting}" for setting in SEARCHES[contender]]
        predict = ["predict", "study/best", section["test"], "-o", "scores.csv"]
        predict += ["--events", section["valid"], "--events", section["test"]] if "live" in contender else []
        commands = [[sys.executable, "-m", "autoctr", *words] for words in (search, predict)]
    used = []
    with (folder / "log.txt").open("w") as log:
        for command in commands:
            used.append(measured(command, cwd=folder, env=environment, stdout=log, stderr=log))
            if used[-1].status:
                print(f"{folder.name} failed; see {folder / 'log.txt'}", file=sys.stderr)
                return
        on_disk = (f"{name} {_megabytes(folder / name):,.0f} MB" for name in ("cache", "study", "study/best"))
        print(f"The last command took {used[-1].seconds:.1f} s. On disk:", ", ".join(on_disk), file=log)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    scores = pd.read_csv(folder / "scores.csv")["probability"].to_numpy()
    requests = {"requests": test[REQUEST].to_numpy()} if REQUEST in test else {}
    np.savez(
        folder / "run.npz",
        labels=test["label"].to_numpy(),
        probabilities=scores,
        seconds=used[0].seconds,
        peak_gb=used[0].peak_gb,
        trials=len(
            re.findall(r"(?m)^trial \d+ +(finished|pruned|cut short)", (folder / "log.txt").read_text())
        ),
        **requests,
    )
    print(f"{folder.name}: {used[0].seconds:.0f} s", file=sys.stderr)


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def stored(seconds: int, table: str, contender: str) -> dict[int, Run]:
    files = {split: folder_of(seconds, table, split, contender) / "run.npz" for split in range(SPLITS)}
    return {split: Run(**np.load(file)) for split, file in files.items() if file.exists()}


def logits_of(one: Run) -> np.ndarray:
    return logit(one.probabilities.astype(float).clip(1e-7, 1 - 1e-7))


def rows_of(one: Run) -> Rows:
    nothing = np.empty((len(one.labels), 0), np.int32)
    return Rows(nothing, nothing.astype(float), nothing, one.labels.astype(np.uint8), groups=one.requests)


def scores_of(one: Run) -> list[float]:
    """In the order of the report's columns."""
    within = np.nan if one.requests is None else measure_rows(logits_of(one), rows_of(one))["group_auc"]
    auc, loss = roc_auc_score(one.labels, one.probabilities), log_loss(one.labels, expit(logits_of(one)))
    return [
        one.seconds,
        one.peak_gb,
        one.trials or np.nan,
        auc,
        loss,
        one.probabilities.sum() / one.labels.sum(),
        within,
    ]


def lead(pairs: list[tuple[Run, Run]], metric: Metric) -> str:
    """The mean over splits, whose test rows differ, with its 95% interval. A request is one sampling unit."""
    each = [
        paired_interval(logits_of(ours), logits_of(theirs), rows_of(ours), metric) for ours, theirs in pairs
    ]
    gains, margins = np.transpose(each)
    return f"{gains.mean():+.4f} ± {np.linalg.norm(margins) / len(pairs):.4f}"


def report(seconds: int) -> None:
    print(f"Time limit {seconds} s. Leads are autoctr's, on the splits that both ran, with 95% intervals.\n")
    scores = (
        "seconds",
        "peak GB",
        "trials",
        "test AUC",
        "logloss",
        "predicted/observed",
        "AUC within requests",
    )
    row("table", "contender", "splits", *scores, "lead in AUC", "lead in logloss")
    row("---", "---", *["---:"] * 10)
    for table, contender in product((*TABLES, *LONG_LOGS), CONTENDERS):
        if not (runs := stored(seconds, table, contender)):
            continue
        means = np.mean([scores_of(one) for one in runs.values()], axis=0)
        cells = [
            "" if np.isnan(x) else f"{x:.{n}f}" for x, n in zip(means, (0, 1, 0, 4, 4, 3, 4), strict=True)
        ]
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
    parser.add_argument("--tables", nargs="+", choices=(*TABLES, *LONG_LOGS), default=TABLES)
    parser.add_argument("--splits", nargs="+", type=int, choices=range(SPLITS), default=range(SPLITS))
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=("autoctr", "release", *PEERS))
    parser.add_argument("--no-report", action="store_true")
    arguments = parser.parse_args()
    if any(name.startswith("autoctr") for name in arguments.contenders):
        compile_kernels(ROOT)
    for split, table, contender in product(arguments.splits, arguments.tables, arguments.contenders):
        folder = folder_of(arguments.seconds, table, split, contender)
        if not (folder / "run.npz").exists():
            run(
                contender,
                section_of(table, arguments.samples, arguments.originals, split),
                arguments.seconds,
                folder,
            )
    if not arguments.no_report:
        report(arguments.seconds)


if __name__ == "__main__":
    main()
