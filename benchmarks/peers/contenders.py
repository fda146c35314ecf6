"""One peer on one split. `yardstick.py` runs this in the peer's own environment.

Usage: contenders.py PEER DATA_SECTION.json SECONDS OUTPUT.npy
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
                times = pd.to_datetime(raw[name], format="%y%m%d%H").dt
                columns |= {"hour_of_day": times.hour.astype(float), "weekday": times.dayofweek.astype(float)}
            else:
                flags = raw[name].str.get_dummies(kind["separator"])
                columns |= {f"{name}_{''.join(filter(str.isalnum, value))}": flags[value] for value in flags}
        frames.append(pd.DataFrame(columns))
    train, valid, test = (frame.reindex(columns=frames[0].columns, fill_value=0) for frame in frames)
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
    from catboost import CatBoostClassifier

    train, valid, test = frames
    deadline = time.monotonic() + seconds

    class InTime:
        def after_iteration(self, _: object) -> bool:
            return time.monotonic() < deadline

    model = CatBoostClassifier(
        eval_metric="AUC",
        early_stopping_rounds=100,
        thread_count=CORES,
        verbose=100,
        allow_writing_files=False,
    )
    model.fit(
        train.drop(columns="label"),
        train["label"],
        cat_features=ids_of(train),
        eval_set=(valid.drop(columns="label"), valid["label"]),
        callbacks=[InTime()],
    )
    return model.predict_proba(test)[:, 1]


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


def autogluon(frames: Frames, seconds: float) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    train, valid, test = as_categories(frames)
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("label", eval_metric="roc_auc", path=folder)
        predictor.fit(train, tuning_data=valid, time_limit=seconds, num_cpus=CORES)
        return predictor.predict_proba(test, as_multiclass=False).to_numpy()


def fuxictr(frames: Frames, seconds: float) -> np.ndarray:
    from fuxictr_dcn import best_dcn

    return best_dcn(frames, ids_of(frames[0]), seconds)


if __name__ == "__main__":
    peer, section_file, limit, output = sys.argv[1:]
    run = {"catboost": catboost, "flaml": flaml, "autogluon": autogluon, "fuxictr": fuxictr}[peer]
    np.save(output, run(read(json.loads(Path(section_file).read_text())), float(limit)))
