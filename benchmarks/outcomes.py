"""One search for three of KuaiRand's labels, beside its peers, on the same cores, rows and time limit.

    python -m benchmarks.outcomes SAMPLES ORIGINALS

`separate` is a search of `auto` for each label, with a third of the time each. `mmoe` and `ple` are
torch-rechub's, with settings drawn at random until the time is up. Each run's test scores are kept in
benchmarks/work/outcomes/, so the benchmark can be resumed. Delete a run's folder to make it again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import autoctr
from autoctr.config.document import dump_yaml
from autoctr.files import replacing
from autoctr.metrics.auc import auc_with_influence
from benchmarks.large_tables import kuairand
from benchmarks.peers.environments import peer_python
from benchmarks.splits import SPLITS, by_time
from benchmarks.tables import WORK

LABELS = ["is_click", "long_view", "is_like"]
CONTENDERS = ("multi_task", "separate", "mmoe", "ple", "auto")


def section_of(arguments: argparse.Namespace, home: Path) -> dict[str, Any]:
    """A `data:` section. The log is cut 80/10/10 by time."""
    if not (stored := home / "data.json").exists():
        frame, kinds = kuairand(arguments.samples, arguments.originals, LABELS[1:])
        frame = frame.rename(columns={"label": LABELS[0]})[: arguments.rows]
        paths = {key: str(home / f"{key}.csv") for key in ("path", "valid", "test")}
        for path, part in zip(paths.values(), by_time(frame, "time_ms", 0.1, arguments.split), strict=True):
            with replacing(Path(path)) as partial:
                part.to_csv(partial, index=False)
        columns = {name: kinds.get(name, "categorical") for name in frame if name not in LABELS}
        stored.write_text(json.dumps(paths | {"label": LABELS, "columns": columns}))
    return json.loads(stored.read_text())


def commands_of(contender: str, section: dict[str, Any], seconds: int, folder: Path) -> dict[str, list[Any]]:
    """By the name of what each one writes in `folder`."""
    if contender in ("mmoe", "ple"):
        (folder / "data.json").write_text(json.dumps(section))
        script = Path(__file__).resolve().parent / "peers" / "rechub_outcomes.py"
        return {"scores.npy": [peer_python("rechub"), script, contender, "data.json", seconds, "scores.npy"]}
    spaces = {"study": {"extends": contender, "data": section | {"metric_weights": "equal"}}}
    if contender == "separate":
        spaces = {
            label: {
                "extends": "auto",
                "data": section | {"label": label, "ignore": sorted({*LABELS} - {label})},
            }
            for label in LABELS
        }
    commands = {}
    for name, space in spaces.items():
        (folder / f"{name}.yaml").write_text(dump_yaml(space))
        search = [sys.executable, "-m", "autoctr", "search", "--space", f"{name}.yaml", "--study", name]
        commands[name] = [*search, "--time", seconds // len(spaces)]
    return commands


def run(contender: str, section: dict[str, Any], seconds: int, folder: Path) -> None:
    """The time runs from the start of the first process to the last exit, with nothing encoded beforehand."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    commands = commands_of(contender, section, seconds, folder)
    environment = os.environ | {"AUTOCTR_CACHE": str(folder / "cache")}
    with (folder / "log.txt").open("w") as log:
        started = time.monotonic()
        has_failed = any(
            subprocess.call(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log)
            for command in commands.values()
        )
        spent = time.monotonic() - started
    shutil.rmtree(folder / "cache", ignore_errors=True)
    if has_failed:
        print(f"{contender} failed; see {folder / 'log.txt'}", file=sys.stderr)
        return
    scores = [
        np.load(folder / name)
        if name.endswith(".npy")
        else autoctr.load(folder / name / "best").predict(section["test"], all_labels=True)
        for name in commands
    ]
    np.savez(folder / "run.npz", probabilities=np.hstack(scores), seconds=spent)


def report(folder: Path, section: dict[str, Any]) -> None:
    labels = pd.read_csv(section["test"], usecols=LABELS)[LABELS].to_numpy()
    print(f"Test AUC on {len(labels):,} rows. The lead is {CONTENDERS[0]}'s, with a paired 95% interval.\n")
    print(f"| contender | seconds | {' | '.join(LABELS)} | mean | lead |\n|---|" + "---:|" * 6)
    ours = None
    for contender in (one for one in CONTENDERS if (folder / one / "run.npz").exists()):
        stored, weights, lead = np.load(folder / contender / "run.npz"), np.ones(len(labels)), ""
        pairs = zip(stored["probabilities"].T, labels.T, strict=True)
        aucs, terms = zip(*(auc_with_influence(*pair, weights) for pair in pairs), strict=True)
        mean, influence = np.mean(aucs), np.mean(terms, axis=0)
        if contender == CONTENDERS[0]:
            ours = mean, influence
        elif ours:
            lead = f"{ours[0] - mean:+.4f} ± {1.96 * np.linalg.norm(ours[1] - influence):.4f}"
        cells = [contender, f"{stored['seconds']:.0f}", *(f"{one:.4f}" for one in (*aucs, mean)), lead]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with kuairand/")
    parser.add_argument("originals", type=Path)
    parser.add_argument("--seconds", type=int, default=180)
    parser.add_argument("--split", type=int, choices=range(SPLITS), default=0)
    parser.add_argument("--rows", type=int, help="only the log's first rows, for a quick try")
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS[:4])
    arguments = parser.parse_args()
    home = WORK / "outcomes" / f"{arguments.rows or 'all'}-rows-{arguments.split}"
    section, folder = section_of(arguments, home), home / f"{arguments.seconds}s"
    for contender in arguments.contenders:
        if not (folder / contender / "run.npz").exists():
            run(contender, section, arguments.seconds, folder / contender)
    report(folder, section)


if __name__ == "__main__":
    main()
