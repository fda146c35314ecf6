"""Mean pooling, DIN and DIEN on MovieLens-100K, with each user's earlier liked films as the history.

python -m benchmarks.histories ORIGINALS
"""

import argparse
from pathlib import Path

from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.learners.fit import fit
from benchmarks.tables import movielens

PRESETS = {"mean pooling (`dnn`)": "dnn", "`din`": "din", "`dien`": "dien"}
HISTORY = {"user": "user_id", "item": "item_id", "length": 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", type=Path, help="the folder with ml-100k.inter, .user and .item")
    parser.add_argument("--seeds", type=int, default=3, help="how many training seeds to average")
    arguments = parser.parse_args()
    dataset = load_dataset(DataConfig(**movielens(arguments.originals), histories={"liked": HISTORY}))
    assert dataset.test is not None
    data = dataset.training

    print(f"Mean of {arguments.seeds} seeds (lowest to highest), with each preset's defaults.\n")
    print("| model | validation AUC | test AUC | parameters |\n|---|---|---|---|")
    for name, preset in PRESETS.items():
        config = build_config({"model": preset, "train": {"threads": 1}})
        fits = [fit(config.with_training(seed=seed), data) for seed in range(arguments.seeds)]
        valid = _spread([result.valid["auc"] for result in fits])
        test = _spread([result.model.evaluate(dataset.test)["auc"] for result in fits])
        print(f"| {name} | {valid} | {test} | {fits[0].model.parameter_count:,} |", flush=True)


def _spread(aucs: list[float]) -> str:
    return f"{sum(aucs) / len(aucs):.4f} ({min(aucs):.4f} to {max(aucs):.4f})"


if __name__ == "__main__":
    main()
