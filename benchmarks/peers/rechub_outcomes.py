"""torch-rechub's MMoE or PLE under its own trainer. `outcomes.py` runs this in that peer's environment.

Usage: rechub_outcomes.py mmoe|ple DATA_SECTION.json SECONDS OUTPUT.npy

It has no search, so its defaults come first and then random settings. The epoch with the best mean
validation AUC of them all scores the test rows.
"""

import json
import sys
import time
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from random import Random
from typing import Any

STARTED = time.monotonic()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import torch  # noqa: E402
from sklearn.metrics import roc_auc_score  # noqa: E402
from torch_rechub.basic.features import SequenceFeature, SparseFeature  # noqa: E402
from torch_rechub.models.multi_task import MMOE, PLE  # noqa: E402
from torch_rechub.trainers import MTLTrainer  # noqa: E402

Part = tuple[dict[str, torch.Tensor], torch.Tensor]
DEFAULTS = {"dim": 16, "width": 64, "dropout": 0.0, "lr": 1e-3, "weight_decay": 1e-5, "batch": 1024}
CHOICES = {
    "dim": [4, 8, 16],
    "width": [32, 64, 128],
    "dropout": [0.0, 0.1, 0.3],
    "lr": [1e-3, 3e-3, 1e-2],
    "weight_decay": [1e-6, 1e-5, 1e-4, 1e-3],
    "batch": [1024, 2048],
}
_FEWEST_ROWS, _BUCKETS, _LIST_LENGTH, _PATIENCE = 5, 16, 3, 2


def read(section: dict[str, Any]) -> tuple[list[Part], dict[str, int]]:
    """Every column as ids, with 0 for a rare value. Numbers go by quantile and times by their hour."""
    frames = [
        pd.read_csv(section[key], dtype=str, keep_default_na=False) for key in ("path", "valid", "test")
    ]
    frame, count, columns, sizes = pd.concat(frames, ignore_index=True), len(frames[0]), {}, {}
    for name, kind in section["columns"].items():
        cells = frame[[name]].to_numpy(object)
        if kind == "numeric":
            numbers = pd.to_numeric(frame[name], errors="coerce").to_numpy(float)
            edges = np.nanquantile(numbers[:count], np.linspace(0, 1, _BUCKETS + 1)[1:-1])
            cells = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))[:, None]
        elif kind == "time":
            cells = pd.to_datetime(frame[name].astype("int64"), unit="ms").dt.hour.to_numpy()[:, None]
        elif kind != "categorical":
            cells = frame[name].str.split(kind["separator"], expand=True).to_numpy(object)[:, :_LIST_LENGTH]
        counts = pd.Series(cells[:count].ravel()).value_counts()
        known = counts.index[counts >= _FEWEST_ROWS]
        ids = torch.from_numpy(known.get_indexer(cells.ravel()).reshape(cells.shape) + 1)
        columns[name], sizes[name] = ids if isinstance(kind, dict) else ids[:, 0], len(known) + 1
    labels = torch.from_numpy(frame[section["label"]].to_numpy(np.float32))
    spans = torch.arange(len(frame)).split([len(one) for one in frames])
    return [({name: ids[rows] for name, ids in columns.items()}, labels[rows]) for rows in spans], sizes


def build(kind: str, part: Part, sizes: dict[str, int], settings: dict[str, Any]) -> MTLTrainer:
    features = [
        SparseFeature(name, size, settings["dim"])
        if part[0][name].ndim == 1
        else SequenceFeature(name, size, settings["dim"], padding_idx=0)
        for name, size in sizes.items()
    ]
    tasks = ["classification"] * part[1].shape[1]
    expert, tower = ({"dims": [width], "dropout": settings["dropout"]} for width in (settings["width"], 32))
    towers = [tower] * len(tasks)
    model = (
        MMOE(features, tasks, 4, expert, towers)
        if kind == "mmoe"
        else PLE(features, tasks, 1, 1, 2, expert, towers)
    )
    return MTLTrainer(model, tasks, optimizer_params={key: settings[key] for key in ("lr", "weight_decay")})


def batches(part: Part, size: int, deadline: float) -> Iterator[Part]:
    order = torch.randperm(len(part[1]))
    for rows in order.tensor_split(max(1, len(order) // size)):
        yield {name: ids[rows] for name, ids in part[0].items()}, part[1][rows]
        if time.monotonic() > deadline:
            return


@torch.no_grad()
def predict(model: torch.nn.Module, part: Part) -> np.ndarray:
    return model.eval()(part[0]).numpy()


def main() -> None:
    kind, section, seconds, output = sys.argv[1:]
    (train, valid, test), sizes = read(json.loads(Path(section).read_text()))
    deadline, random, settings = STARTED + float(seconds), Random(0), DEFAULTS
    torch.manual_seed(0)
    best, best_score = None, -1.0
    while best is None or time.monotonic() < deadline:
        trainer, scores = build(kind, train, sizes, settings), []
        while not scores or (len(scores) - np.argmax(scores) <= _PATIENCE and time.monotonic() < deadline):
            trainer.train_one_epoch(batches(train, settings["batch"], deadline))
            scores.append(roc_auc_score(valid[1].numpy(), predict(trainer.model, valid)))
            if scores[-1] > best_score:
                best, best_score = deepcopy(trainer.model), scores[-1]
        print(settings, np.round(scores, 4))
        settings = {key: random.choice(values) for key, values in CHOICES.items()}
    np.save(output, predict(best, test))


if __name__ == "__main__":
    main()
