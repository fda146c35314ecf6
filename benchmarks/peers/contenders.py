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
                columns |= {
                    "hour_of_day": times.hour.astype(float),
                    "weekday": times.day_of_week.astype(float),
                }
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
    """It is told how many rounds fit into the time, and picks its learning rate to suit them.

    With time for many, it stops early and is then refitted. With few, it learns all rows at once.
    """
    from catboost import CatBoostClassifier, Pool

    deadline, ticks = time.monotonic() + seconds, []
    # Counting earlier rows suits a log in time, but on a short one several random orders did better.
    keeps_order = frames[0].attrs["is_in_time"] and len(frames[0]) > 100_000

    def pool(rows: pd.DataFrame) -> Any:
        return Pool(rows.drop(columns="label"), rows["label"], cat_features=ids_of(rows))

    class InTime:
        def after_iteration(self, _: object) -> bool:
            ticks.append(time.monotonic())
            return ticks[-1] < deadline

    def fitted(rows: Any, rounds: int, rate: float | None = None, **watching: Any) -> Any:
        # Its default on a CPU gives a run of under 200 rounds no combinations of categories.
        settings = {"eval_metric": "AUC", "thread_count": CORES, "allow_writing_files": False, "verbose": 100}
        model = CatBoostClassifier(rounds, rate, max_ctr_complexity=4, has_time=keeps_order, **settings)
        return model.fit(rows, callbacks=[InTime()], **watching)

    both = pool(pd.concat(frames[:2]))
    fitted(both, 4)
    affordable = int((deadline - time.monotonic()) / np.diff(ticks).mean()) if ticks[1:] else 0
    if affordable < 1000:
        return fitted(both, max(affordable, 4)).predict_proba(frames[2])[:, 1]
    rounds = min(affordable // 2, 1500)
    model = fitted(pool(frames[0]), rounds, eval_set=pool(frames[1]), early_stopping_rounds=100)
    return fitted(both, model.tree_count_, model.learning_rate_).predict_proba(frames[2])[:, 1]


def lightgbm(frames: Frames, seconds: float) -> np.ndarray:
    from afternoon import boosted_on_statistics

    return boosted_on_statistics(frames, ids_of(frames[0]), seconds)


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
    run = {one.__name__: one for one in (catboost, lightgbm, autogluon_v150, fuxictr)}[peer]
    scores = run(read(json.loads(Path(section_file).read_text())), float(limit))
    pd.DataFrame({"probability": scores}).to_csv(output, index=False)
