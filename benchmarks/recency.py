"""Features of recency on EB-NeRD, judged within each impression.

    python -m benchmarks.recency SAMPLES ORIGINALS

Finished runs are kept in benchmarks/work/recency/results.json. Delete that file to make them again.
"""

import argparse
import json
import os
import tempfile
import time
import timeit
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.encoding.event_reading import with_events
from autoctr.data.parsing.cells import Cells, texts
from benchmarks.tables import WORK

DELAYS = ("1m", "1h")
MODELS: dict[str, dict[str, Any]] = {
    "lr": {"model": {"preset": "lr"}, "train": {"optimizer": "adagrad", "anneal_epochs": 3}},
    "gbdt": {
        "model": {"kind": "gbdt", "statistics": {}, "raw_ids": False}
        | {"rounds": 150, "learning_rate": 0.15, "max_depth": 5, "bins": 64}
    },
    "dcn_v2": {
        "model": {"preset": "dcn_v2", "embedding": {"dim": 8}},
        "train": {"embedding_l2": 0.02, "anneal_epochs": 2},
    },
}
_CATEGORIES = ["user_id", "device_type", "gender", "age", "is_sso_user", "is_subscriber"]


def ebnerd_parts(originals: Path) -> dict[str, pd.DataFrame]:
    """Ekstra Bladet's news log (Kruse et al. 2024), a row for each article in view, cut 80/10/10 by time."""
    impressions = pd.concat(
        pd.read_parquet(originals / f"behaviors_{part}.parquet") for part in ("train", "val")
    )
    shown = impressions.sort_values("impression_time", kind="stable").explode("article_ids_inview")
    pairs = zip(shown["article_ids_inview"], shown["article_ids_clicked"], strict=True)
    log = shown[["impression_id", "impression_time", *_CATEGORIES]].assign(
        article_id=shown["article_ids_inview"].astype(int),
        label=[int(article in clicked) for article, clicked in pairs],
    )
    times = log["impression_time"]
    valid, test = (times >= times.iloc[int(share * len(log))] for share in (0.8, 0.9))
    return {"path": log[~valid], "valid": log[valid & ~test], "test": log[test]}


def section(files: dict[str, str]) -> dict[str, Any]:
    roles = {"label": "label", "group": "impression_id", "ignore": ["impression_id"]}
    return {**files, **roles, "columns": dict.fromkeys([*_CATEGORIES, "article_id"], "categorical")}


def costs(files: dict[str, str]) -> dict[str, float]:
    """Processor time, with an empty cache. A request is the first 100 test rows."""
    found: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, AUTOCTR_CACHE=cache):
        for name, recency in (("without", None), ("with", {"delay": DELAYS[0]})):
            started = time.process_time()
            dataset = load_dataset(DataConfig(**section(files), recency=recency))
            found[f"encoding {name} recency, s"] = time.process_time() - started
    log = with_events(dataset.encoder, files["valid"], None).event_log
    rows = pd.read_parquet(files["test"])[:100]
    keys = [Cells.of(texts(list(map(str, rows[name])))).keys for name in log.plan.columns]
    times = (rows["impression_time"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    timings = timeit.repeat(lambda: log.features(keys, times), timer=time.process_time, number=20)
    return found | {"the features of a request, ms": 1000 * min(timings) / 20}


def run(files: dict[str, str], name: str, delay: str | None) -> dict[str, Any]:
    data = section(files)
    config = MODELS[name] | {"data": data}
    config["train"] = config.get("train", {}) | {"stop_on": "group_auc"}
    if delay:
        data["recency"] = {"delay": delay}
        config["model"] = config["model"] | {"recency": {"columns": 2}}
    load_dataset(DataConfig(**data))
    started = time.monotonic()
    bundle = autoctr.train(config)
    found = {"model": name, "delay": delay or "no recency", "seconds": time.monotonic() - started}
    found |= {"valid group_auc": bundle.metrics["valid"]["group_auc"], **bundle.metrics["test"]}
    if delay:
        for column, events in (("with events", [files["valid"], files["test"]]), ("without events", None)):
            found[f"group_auc {column}"] = bundle.evaluate(files["test"], events=events).metrics["group_auc"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("originals", type=Path)
    originals, folder = parser.parse_args().originals, WORK / "recency"
    folder.mkdir(parents=True, exist_ok=True)
    files = {part: str(folder / f"{part}.parquet") for part in ("path", "valid", "test")}
    stored = folder / "results.json"
    if not stored.exists():
        for part, frame in ebnerd_parts(originals).items():
            frame.to_parquet(files[part], index=False)
    results = json.loads(stored.read_text()) if stored.exists() else {}
    warnings.simplefilter("ignore", autoctr.AutoCTRWarning)  # scoring without events warns, as it should
    for name in MODELS:
        for delay in (None, *DELAYS):
            if (key := f"{name} {delay}") not in results:
                results[key] = run(files, name, delay)
                stored.write_text(json.dumps(results))
    print(pd.DataFrame(results.values()).round(4).to_string(index=False))
    for name, cost in costs(files).items():
        print(f"{name}: {cost:.2f}")


if __name__ == "__main__":
    main()
