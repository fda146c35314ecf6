"""`autoctr search --time T` beside its peers, on the same cores, rows and time limit.

    python -m benchmarks.yardstick SAMPLES ORIGINALS

Each run's test scores are kept in benchmarks/work/yardstick/, so the benchmark can be run in parts and
resumed. Delete a run's folder to make it again. `benchmarks.standings` reports on the runs that are there.
"""

import argparse
import json
import os
import shutil
import sys
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoctr.config.document import dump_yaml, read_document
from autoctr.study.storage.folder import StudyFolder
from benchmarks.large_tables import REQUEST
from benchmarks.peers.environments import compile_kernels, last_release, peer_python
from benchmarks.processes import measured, megabytes
from benchmarks.splits import LONG_LOGS, SMALL_TABLES, SPLITS, TABLES, split_table
from benchmarks.tables import WORK

ROOT = Path(__file__).resolve().parents[1]
_LIVE = ["data.recency.delay=10m"]
SEARCHES: dict[str, list[str]] = {  # with their settings. Those named `release` run the last release
    "autoctr": [],
    "autoctr_plain": [],  # without derived inputs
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
    "vowpalwabbit": ("online.py", "vowpalwabbit"),
    "hashed_regression": ("online.py", "vowpalwabbit"),
}
CONTENDERS = (*SEARCHES, *PEERS)
RIVALS = {  # the peers of the standings, with their titles
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "autogluon_v150": "AutoGluon",
    "fuxictr": "FuxiCTR",
    "vowpalwabbit": "Vowpal Wabbit",
}
_DERIVED = {"statistics", "raw_ids", "cooccurrence", "trends", "recency", "columns"}
LIMITS = (15, 60, 240)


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


def _without_inputs(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_without_inputs, node))
    if isinstance(node, dict):
        return {key: _without_inputs(value) for key, value in node.items() if key not in _DERIVED}
    return node


def _space_of(contender: str) -> dict[str, Any]:
    if contender != "autoctr_plain":
        return {"extends": "auto"}
    space = read_document(ROOT / "search_spaces" / "auto.yaml").without("define")
    starts = [one for one in space["search"]["start_from"] if "recency" not in next(iter(one))]
    return _without_inputs(space | {"search": space["search"] | {"start_from": starts}})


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
        (folder / "space.yaml").write_text(dump_yaml(_space_of(contender) | {"data": section}))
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
                (folder / "failed").touch()
                return
        on_disk = (f"{name} {megabytes(folder / name):,.0f} MB" for name in ("cache", "study", "study/best"))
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
        trials=0 if contender in PEERS else len(StudyFolder.open(folder / "study").trials()),
        **requests,
    )
    print(f"{folder.name}: {used[0].seconds:.0f} of {seconds} s", file=sys.stderr)


def stored(seconds: int, table: str, split: int, contender: str) -> Run | None:
    """The run with that limit, or else one that was allowed more and did not need it."""
    for limit in (one for one in limits_run() if one >= seconds):
        if (file := folder_of(limit, table, split, contender) / "run.npz").exists():
            found = Run(**np.load(file))
            if limit == seconds or found.seconds <= seconds:
                return found
    return None


def has_failed(seconds: int, table: str, split: int, contender: str) -> bool:
    return (folder_of(seconds, table, split, contender) / "failed").exists()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with criteo/, avazu/ and bank/")
    parser.add_argument("originals", type=Path, help="the folder with frappe.csv and ml-100k.*")
    parser.add_argument("--seconds", nargs="+", type=int, default=LIMITS)
    parser.add_argument("--tables", nargs="+", choices=(*TABLES, *LONG_LOGS), default=TABLES)
    parser.add_argument("--splits", nargs="+", type=int, choices=range(SPLITS), default=range(SPLITS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=("autoctr", *RIVALS))
    arguments = parser.parse_args()
    if any(name.startswith("autoctr") for name in arguments.contenders):
        compile_kernels(ROOT)
    limits = sorted(arguments.seconds, reverse=True)  # a quick contender then runs only once
    for split, seconds, table, contender in product(
        arguments.splits, limits, arguments.tables, arguments.contenders
    ):
        place = seconds, table, split, contender
        if (split == 0 or table in SMALL_TABLES) and not (stored(*place) or has_failed(*place)):
            section = section_of(table, arguments.samples, arguments.originals, split)
            run(contender, section, seconds, folder_of(*place))


if __name__ == "__main__":
    main()
