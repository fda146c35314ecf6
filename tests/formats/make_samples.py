"""Writes a sample of each stored format, from simulated rows: `python -m tests.formats.make_samples`.

Run it once for each new format version. The samples of a released version never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import autoctr
from autoctr.config.config import FORMAT_VERSION, build_config
from tests.api.train.days import DATA, QUICK, RECIPES, TREES, config, day

SPACE = (
    f"version: {FORMAT_VERSION}\n"
    + """\
model:
  preset: dcn_v2
  embedding: {dim: {choice: [2, 4]}}
  towers:
    explicit: {depth: {int: [1, 3]}}
    implicit: {width: 8, depth: 1}
train:
  epochs: 1
  learning_rate: {float: [1e-3, 0.05], log: true}
search: {baselines: []}
"""
)
SMALL = {
    "gbdt": {"model.rounds": 4},
    "gbdt_lr": {"model.rounds": 4},
    "ensemble": {"model.members.1.model.rounds": 4},
}
_TREES = {"kind": "gbdt"} | TREES | {"rounds": 4}
_OUTCOMES = DATA | {
    "label": ["click", "bought"],
    "outcomes": {"bought": {"follows": "click"}},
    "position": "slot",
}
_RULED = DATA | {"offset": "served", "monotone": {"price": "increasing"}}
_EXPERTS = {"preset": "mmoe", "embedding": {"dim": 2}, "outcomes": {"chained": True}}
# What version 1 could not store. Each of these also has a side table.
WITH_SIDE_TABLE = {
    "outcomes": {"data": _OUTCOMES, "model": _EXPERTS, "train": QUICK},
    "trees_by_label": {"data": _OUTCOMES, "model": _TREES},
    "recency": {
        "data": DATA | {"recency": {"delay": "1m"}},
        "model": _TREES | {"recency": {}},
        "finish": "refit",
    },
    "inputs": {
        "data": DATA,
        "model": _TREES
        | {"columns": {"share": 0.8}, "statistics": {}, "trends": {}, "cooccurrence": {"rank": 2}},
        "finish": "refit",
    },
    "rules": {
        "data": _RULED,
        "model": {"preset": "lr", "crosses": {"pairs": 2}},
        "train": {"optimizer": "adagrad", "epochs": 4},
    },
    "trees_with_rules": {"data": _RULED, "model": _TREES},
    "quadratic": {"data": DATA, "model": {"preset": "qnn_alpha", "embedding": {"dim": 2}}, "train": QUICK},
    "bag": {
        "data": {"columns": DATA["columns"], "split": "random"},
        "model": {"preset": "fm", "embedding": {"dim": 2}},
        "train": {"optimizer": "adagrad", "epochs": 4},
        "finish": {"kind": "bag", "folds": 2},
    },
}
ITEMS = pd.DataFrame({"item": [f"i{n}" for n in range(60)], "brand": [f"b{n % 4}" for n in range(60)]})
_EXPORTED = ("outcomes", "recency", "inputs", "rules", "trees_with_rules")
EXPORTS = {"export": "ensemble"} | {f"export_{kind}": kind for kind in _EXPORTED}


def _with_base_score(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(served=0.3 + 0.2 * (log.item.str[1:].astype(int) % 4 == 1))


def log_for(kind: str, number: int, rows: int) -> pd.DataFrame:
    log, data = day(number, rows), WITH_SIDE_TABLE.get(kind, {}).get("data")
    if data != _OUTCOMES:
        return _with_base_score(log) if data == _RULED else log
    return log.assign(bought=log.click * (log.price > 0), slot=np.arange(rows) % 3 + 1)


def main(folder: Path) -> None:
    folder.mkdir()
    (folder / ".gitattributes").write_bytes((Path(__file__).parent / "v1" / ".gitattributes").read_bytes())
    (folder / "space.yaml").write_text(SPACE)
    (folder / "config.yaml").write_text(build_config(config("network") | {"model": "me_dcn"}).to_yaml())
    rows = _with_base_score(pd.concat([day(0, 12), day(1, 12)], ignore_index=True))
    rows.loc[::5, ["price", "tags", "site"]] = None
    rows.to_csv(folder / "rows.csv", index=False)
    scores = {}
    for kind, recipe in ({kind: config(kind) for kind in RECIPES} | WITH_SIDE_TABLE).items():
        bundle = autoctr.train(
            recipe,
            log_for(kind, 0, 400),
            joins={"item": ITEMS} if kind in WITH_SIDE_TABLE else None,
            output=folder / "bundles" / kind,
            overrides=SMALL.get(kind, {}),
        )
        scores[kind] = bundle.predict(folder / "rows.csv", all_labels=True).round(7).tolist()
    for name, kind in EXPORTS.items():
        autoctr.export_onnx(folder / "bundles" / kind, folder / name)
    (folder / "scores.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    main(Path(__file__).parent / f"v{FORMAT_VERSION}")
