"""One peer on one split. `yardstick.py` runs this in the peer's own environment.

Usage: contenders.py PEER DATA_SECTION.json SECONDS OUTPUT.csv
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

CORES = len(os.sched_getaffinity(0))
Frames = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]


def as_times(cells: pd.Series) -> pd.Series:
    if not cells.iloc[0].isdigit():
        return pd.to_datetime(cells)
    if len(cells.iloc[0]) == len("YYMMDDHH"):
        return pd.to_datetime(cells, format="%y%m%d%H")
    return pd.to_datetime(cells.astype("int64"), unit="ms")


def read(section: dict[str, Any]) -> Frames:
    """Times become hour and weekday, and lists one 0/1 column for each value, as the peers have neither."""
    frames = []
    for key in ("path", "valid", "test"):
        raw = pd.read_csv(section[key], dtype=str, keep_default_na=False)
        columns = {"label": raw["label"].astype(int)}
        for name, kind in section["columns"].items():
            if kind == "categorical":
                columns[name] = raw[name].astype(object)
            elif kind == "numeric":
                columns[name] = pd.to_numeric(raw[name], errors="coerce").astype(float)
            elif kind == "time":
                times = as_times(raw[name]).dt
                columns |= {"hour_of_day": times.hour.astype(float), "weekday": times.weekday.astype(float)}
            else:
                flags = raw[name].str.get_dummies(kind["separator"])
                columns |= {f"{name}_{''.join(filter(str.isalnum, value))}": flags[value] for value in flags}
        frames.append(pd.DataFrame(columns))
    train, valid, test = (frame.reindex(columns=frames[0].columns, fill_value=0) for frame in frames)
    train.attrs["is_in_time"] = "time" in section["columns"].values()
    return train, valid, test.drop(columns="label")


def ids_of(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]


def as_categories(frames: Frames) -> list[pd.DataFrame]:
    levels = {name: pd.Index(frames[0][name].unique()) for name in ids_of(frames[0])}
    return [
        frame.assign(
            **{
                name: pd.Categorical.from_codes(known.get_indexer(frame[name]), known)
                for name, known in levels.items()
            }
        )
        for frame in frames
    ]


def catboost(frames: Frames, seconds: float) -> np.ndarray:
    """Early stopping, then the same rounds on training and validation rows if the time allows."""
    from catboost import CatBoostClassifier

    train, valid, test = frames
    started = time.monotonic()

    class InTime:
        def after_iteration(self, _: object) -> bool:
            return time.monotonic() - started < seconds

    def fitted(rows: pd.DataFrame, rounds: int, rate: float | None, **watching: Any) -> Any:
        model = CatBoostClassifier(
            rounds, rate, eval_metric="AUC", thread_count=CORES, verbose=100, allow_writing_files=False
        )
        features = rows.drop(columns="label")
        return model.fit(features, rows["label"], cat_features=ids_of(rows), callbacks=[InTime()], **watching)

    watched = valid.drop(columns="label"), valid["label"]
    model = fitted(train, 1000, None, eval_set=watched, early_stopping_rounds=100)
    spent, rounds_run = time.monotonic() - started, len(model.get_evals_result()["validation"]["AUC"])
    if spent * (1 + 1.3 * model.tree_count_ / rounds_run) < seconds:
        model = fitted(pd.concat([train, valid]), model.tree_count_, model.learning_rate_)
    return model.predict_proba(test)[:, 1]


def lightgbm(frames: Frames, seconds: float) -> np.ndarray:
    from afternoon import boosted_on_statistics

    return boosted_on_statistics(frames, ids_of(frames[0]), seconds)


def flaml(frames: Frames, seconds: float) -> np.ndarray:
    from flaml import AutoML

    train, valid, test = as_categories(frames)
    search = AutoML()
    search.fit(
        train.drop(columns="label"),
        train["label"],
        X_val=valid.drop(columns="label"),
        y_val=valid["label"],
        task="classification",
        metric="roc_auc",
        time_budget=seconds,
        n_jobs=CORES,
        estimator_list=["lgbm", "xgboost", "xgb_limitdepth", "catboost", "rf", "extra_tree"],
        model_history=True,  # keeps the best model, so that no time goes to training it again
    )
    return search.predict_proba(test)[:, 1]


def autogluon_v150(frames: Frames, seconds: float) -> np.ndarray:
    """Its best CPU preset, on training and validation rows. It does not stack in any case."""
    from autogluon.tabular import TabularPredictor

    train, _, test = as_categories((pd.concat(frames[:2], ignore_index=True), *frames[1:]))
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("label", eval_metric="roc_auc", path=folder)
        predictor.fit(
            train,
            presets="best_quality_v150",
            dynamic_stacking=False,
            time_limit=seconds,
            num_cpus=CORES,
        )
        return predictor.predict_proba(test, as_multiclass=False).to_numpy()


def fuxictr(frames: Frames, seconds: float) -> np.ndarray:
    from fuxictr_dcn import best_dcn

    return best_dcn(frames, ids_of(frames[0]), seconds)


if __name__ == "__main__":
    peer, section_file, limit, output = sys.argv[1:]
    run = {one.__name__: one for one in (catboost, lightgbm, flaml, autogluon_v150, fuxictr)}[peer]
    scores = run(read(json.loads(Path(section_file).read_text())), float(limit))
    pd.DataFrame({"probability": scores}).to_csv(output, index=False)
