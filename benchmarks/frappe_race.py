"""`dcn_v2` on Frappe: the time from the files to a test AUC against FuxiCTR, and bf16 against float32.

python -m benchmarks.frappe_race ORIGINALS [--part race|precision]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import autoctr
from autoctr.config.document import dump_yaml
from benchmarks.frappe import row
from benchmarks.peers.environments import peer_python
from benchmarks.tables import frappe

# Of four settings tried, the first to reach 0.983 on validation rows.
QUICK = {"dim": 32, "cross_depth": 1, "width": 64, "depth": 1, "dropout": 0.2}
QUICK |= {"learning_rate": 4e-3, "l2": 2e-3, "batch_size": 1024, "epochs": 16}
_PEER = Path(__file__).parent / "peers" / "fuxictr_frappe.py"


def quick_config(data: dict[str, Any], **train: Any) -> dict[str, Any]:
    towers = {
        "explicit": {"depth": QUICK["cross_depth"]},
        "implicit": {key: QUICK[key] for key in ("width", "depth", "dropout")},
    }
    model = {"preset": "dcn_v2", "embedding": {"dim": QUICK["dim"], "init_std": 1e-4}, "towers": towers}
    train |= {key: QUICK[key] for key in ("learning_rate", "batch_size", "epochs")}
    return {
        "data": data,
        "model": model,
        "train": train | {"embedding_l2": QUICK["l2"], "average": 1, "unknown_rate": 0},
    }


def timed(command: list[Any], folder: Path) -> tuple[float, str]:
    environment, started = os.environ | {"AUTOCTR_CACHE": str(folder / "cache")}, time.perf_counter()
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return time.perf_counter() - started, done.stdout


def race(data: dict[str, Any]) -> None:
    python = peer_python("fuxictr")
    autoctr.train(
        quick_config(data) | {"train": {"epochs": 1}}
    )  # a new installation compiles its kernels once
    row("contender", "seconds", "test AUC")
    row("---", "---:", "---:")
    for precision in ("auto", "float32"):
        with tempfile.TemporaryDirectory() as name:
            config, output = Path(name, "config.yaml"), Path(name, "model")
            config.write_text(dump_yaml(quick_config(data, precision=precision)))
            seconds, _ = timed([sys.executable, "-m", "autoctr", "train", config, "-o", output], Path(name))
            bundle = autoctr.load(output)
        row(
            f"autoctr, {bundle.config.train.precision}",
            f"{seconds:.0f}",
            f"{bundle.metrics['test']['auc']:.4f}",
        )
    for label, settings in (("published settings", {}), ("autoctr's settings", QUICK)):
        seconds, printed = timed([python, _PEER, json.dumps(data), json.dumps(settings)], Path())
        row(f"FuxiCTR, {label}", f"{seconds:.0f}", f"{float(printed.split()[-1]):.4f}")


def precisions(data: dict[str, Any], seeds: int) -> None:
    aucs: dict[str, list[float]] = {}
    for precision in ("float32", "bf16"):
        bundles = [autoctr.train(quick_config(data, precision=precision, seed=seed)) for seed in range(seeds)]
        if bundles[0].config.train.precision != precision:
            sys.exit("This comparison needs a processor with native bf16.")
        aucs[precision] = [bundle.metrics["test"]["auc"] for bundle in bundles]
    gaps = np.subtract(aucs["bf16"], aucs["float32"])
    margin = stats.t.ppf(0.975, seeds - 1) * stats.sem(gaps)
    means = ", ".join(f"{name} {np.mean(values):.4f}" for name, values in aucs.items())
    print(f"\nMean test AUC over {seeds} seeds: {means}. bf16 gains {gaps.mean():+.4f} ± {margin:.4f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("originals", type=Path, help="the folder that holds frappe.csv")
    parser.add_argument("--part", choices=["race", "precision"])
    parser.add_argument("--seeds", type=int, default=5, help="for the comparison of precisions")
    arguments = parser.parse_args()
    data = frappe(arguments.originals)
    if arguments.part != "precision":
        race(data)
    if arguments.part != "race":
        precisions(data, arguments.seeds)


if __name__ == "__main__":
    main()
