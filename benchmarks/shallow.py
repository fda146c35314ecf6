"""`lr` and `fm` under AdaGrad beside Vowpal Wabbit, on MovieLens-1M's encoded rows.

    python -m benchmarks.shallow SAMPLES ORIGINALS

Vowpal Wabbit reads its own cache, and its setting is the quickest within 0.0005 of its best validation AUC.
Ours is the quickest that reaches that setting's validation AUC. Our seconds include validating.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.learners.fit import fit
from autoctr.metrics.auc import auc
from benchmarks.markdown import row
from benchmarks.peers.environments import peer_python
from benchmarks.splits import split_table
from benchmarks.tables import WORK

_FOLDER = WORK / "shallow"
_AS_GOOD = 0.0005
THEIRS = {
    "lr": [f"--passes {passes} -l {rate}" for passes in (1, 3) for rate in (0.1, 0.3, 1, 3)],
    "fm": [  # namespace a is the user, and b the movie
        f"--passes {passes} -l {rate} --lrq ab{rank} {more}"
        for passes, rate, rank, more in [
            (2, 1, 16, "--lrqdropout"),
            (4, 0.1, 16, ""),
            (4, 0.3, 8, "--l2 1e-6"),
            (8, 0.1, 8, "--l2 1e-6"),
            (8, 0.3, 16, "--lrqdropout"),
        ]
    ],
}
OURS = {
    "lr": [({}, 0.3, 1e-4, n) for n in (1, 2, 4)],
    "fm": [({"dim": 16}, 0.2, 0.02, n) for n in (1, 2, 4, 8)],
}


class Run(NamedTuple):
    setting: str
    seconds: float
    valid: float
    test: float


def theirs(options: str, dataset: Dataset) -> Run:
    file = _FOLDER / f"{options}.json"
    if not file.exists():
        command = [
            peer_python("vowpalwabbit"),
            Path(__file__).parent / "peers" / "vowpal.py",
            _FOLDER,
            options,
        ]
        seconds = float(subprocess.check_output(command))
        parts = {"valid": dataset.valid, "test": dataset.test}
        aucs = [auc(np.loadtxt(_FOLDER / f"{name}.txt"), rows.clicks) for name, rows in parts.items()]
        file.write_text(json.dumps([seconds, *aucs]))
    return Run(f"`{options.strip()}`", *json.loads(file.read_text()))


def ours(model: str, setting: tuple[dict[str, Any], float, float, int], dataset: Dataset) -> Run:
    embedding, rate, l2, epochs = setting
    optimizer = {"kind": "adagrad", "learning_rate": rate, "occurrence_l2": l2}
    train = {"optimizer": optimizer, "anneal_epochs": epochs, "threads": 1}
    config = build_config({"model": {"preset": model, "embedding": embedding or None}, "train": train})
    result = fit(config, dataset.training)
    return Run(
        f"{epochs} epochs", result.seconds, result.valid["auc"], result.model.evaluate(dataset.test)["auc"]
    )


def write_rows(dataset: Dataset) -> None:
    _FOLDER.mkdir(parents=True, exist_ok=True)
    order = np.random.default_rng(0).permutation(len(dataset.train))
    for name, rows in (("train", dataset.train[order]), ("valid", dataset.valid), ("test", dataset.test)):
        lines = (
            f"{2 * click - 1} "
            + " ".join(f"|{space} {one}" for space, one in zip("abcdefg", ids, strict=True))
            for click, ids in zip(rows.clicks.tolist(), rows.ids.tolist(), strict=True)
        )
        (_FOLDER / f"{name}.vw").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="as for benchmarks.yardstick")
    parser.add_argument("originals", type=Path)
    arguments = parser.parse_args()
    dataset = load_dataset(
        DataConfig(**split_table("movielens_1m", arguments.samples, arguments.originals, 0))
    )
    write_rows(dataset)
    ours("fm", OURS["fm"][0], dataset)  # compiles, outside any timing
    row("model", "trained by", "setting", "seconds", "test AUC")
    row(*["---"] * 3, "---:", "---:")
    for model, settings in THEIRS.items():
        their_runs = [theirs(options, dataset) for options in settings]
        good = max(one.valid for one in their_runs) - _AS_GOOD
        peer = min((one for one in their_runs if one.valid >= good), key=lambda one: one.seconds)
        our_runs = [ours(model, setting, dataset) for setting in OURS[model]]
        level = next((one for one in our_runs if one.valid >= peer.valid), our_runs[-1])
        for name, one in (("Vowpal Wabbit", peer), ("autoctr", level), ("autoctr", our_runs[-1])):
            row(f"`{model}`", name, one.setting, f"{one.seconds:.1f}", f"{one.test:.4f}")


if __name__ == "__main__":
    main()
