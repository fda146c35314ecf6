"""Writes a sample of each stored format, from simulated rows: `python -m tests.formats.make_samples FOLDER`.

Run it once for each new format version, into a new folder. The samples of a released version never change.
"""

import json
import sys
from pathlib import Path

import pandas as pd

import autoctr
from autoctr.config.config import build_config
from tests.api.train.days import RECIPES, config, day

SPACE = """\
version: 1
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
SMALL = {
    "gbdt": {"model.rounds": 4},
    "gbdt_lr": {"model.rounds": 4},
    "ensemble": {"model.members.1.model.rounds": 4},
}


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "space.yaml").write_text(SPACE)
    (folder / "config.yaml").write_text(build_config(config("network") | {"model": "me_dcn"}).to_yaml())
    rows = pd.concat([day(0, 12), day(1, 12)], ignore_index=True)
    rows.loc[::5, ["price", "tags", "site"]] = None
    rows.to_csv(folder / "rows.csv", index=False)
    scores = {}
    for kind in RECIPES:
        output = folder / "bundles" / kind
        bundle = autoctr.train(config(kind), day(0, 400), output=output, overrides=SMALL.get(kind, {}))
        scores[kind] = bundle.predict(folder / "rows.csv").round(7).tolist()
    autoctr.export_onnx(folder / "bundles" / "ensemble", folder / "export")
    (folder / "scores.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
