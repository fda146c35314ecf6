"""What a skilled engineer would write in an afternoon: LightGBM on click statistics of columns and pairs."""

import time
from itertools import combinations

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

_PAIRS, _FOLDS, _BLOCKS, _PRIOR_ROWS = 16, 5, 8, 20
_SETTINGS = [  # tried in this order while there is time
    {"learning_rate": 0.1, "num_leaves": 31},
    {"learning_rate": 0.03, "num_leaves": 15, "feature_fraction": 0.3, "lambda_l2": 30},
    {"learning_rate": 0.05, "num_leaves": 127, "feature_fraction": 0.5, "min_data_in_leaf": 100},
    {"learning_rate": 0.02, "num_leaves": 63, "feature_fraction": 0.3, "min_data_in_leaf": 200},
    {"learning_rate": 0.02, "num_leaves": 7, "feature_fraction": 0.5},
]


def _statistics(key: np.ndarray, clicks: np.ndarray, known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The smoothed click rate and the count among the `known` rows, for the `asked` rows: [asked, 2]."""
    counts, sums = (np.bincount(key[known], weights, key.max() + 1) for weights in (None, clicks[known]))
    prior = clicks[known].mean()
    return np.column_stack([(sums + _PRIOR_ROWS * prior) / (counts + _PRIOR_ROWS), counts])[key[asked]]


def _inputs(keys: list[np.ndarray], clicks: np.ndarray, learnt: int, is_in_time: bool) -> np.ndarray:
    """The first `learnt` rows count the other folds, or in time the earlier blocks. Later rows count all."""
    rows = np.arange(learnt)
    if is_in_time:
        parts = [(rows[: block[0]], block) for block in np.array_split(rows, _BLOCKS)[1:]]
    else:
        parts = [(rows[rows % _FOLDS != fold], rows[fold::_FOLDS]) for fold in range(_FOLDS)]
    parts.append((rows, np.arange(learnt, len(clicks))))
    inputs = np.full((len(clicks), 2 * len(keys)), np.nan, np.float32)
    for place, key in enumerate(keys):
        for known, asked in parts:
            inputs[asked, 2 * place : 2 * place + 2] = _statistics(key, clicks, known, asked)
    return inputs


def boosted_on_statistics(frames: tuple[pd.DataFrame, ...], ids: list[str], seconds: float) -> np.ndarray:
    """The best setting on the validation rows is then trained again with them."""
    started, train, valid = time.monotonic(), len(frames[0]), len(frames[0]) + len(frames[1])
    is_in_time, table = frames[0].attrs["is_in_time"], pd.concat(frames, ignore_index=True)
    clicks = table.pop("label").to_numpy()
    numbers = table.drop(columns=ids).to_numpy(np.float32)
    keys = [pd.factorize(table[name])[0] for name in ids]

    def worth(key: np.ndarray) -> float:
        rates = _statistics(key, clicks, np.arange(train), np.arange(train, valid))[:, 0]
        return roc_auc_score(clicks[train:valid], rates)

    strongest = sorted(keys, key=worth, reverse=True)[:8]
    pairs = [pd.factorize(one * (other.max() + 1) + other)[0] for one, other in combinations(strongest, 2)]
    keys += sorted(pairs, key=worth, reverse=True)[:_PAIRS]
    inputs = np.hstack([numbers, _inputs(keys, clicks, train, is_in_time)])
    preparing = time.monotonic() - started

    def stop_in_time(step: lightgbm.callback.CallbackEnv) -> None:
        now = time.monotonic()
        if now - started + preparing + 1.2 * max(longest, now - begun) > seconds and step.iteration >= 20:
            raise lightgbm.callback.EarlyStopException(step.iteration, step.evaluation_result_list)

    rows, fixed = lightgbm.Dataset(inputs[:train], clicks[:train]), {"objective": "binary", "verbose": -1}
    watched = [rows.create_valid(inputs[train:valid], clicks[train:valid])]
    runs, longest = [], 0.0
    for setting in _SETTINGS:
        begun, stops = time.monotonic(), [lightgbm.early_stopping(50, verbose=False), stop_in_time]
        trying = fixed | setting | {"metric": "auc", "feature_pre_filter": False}
        model = lightgbm.train(trying, rows, 3000, watched, callbacks=stops)
        runs.append((model.best_score["valid_0"]["auc"], model.best_iteration, setting))
        print(runs[-1], flush=True)
        longest = max(longest, time.monotonic() - begun)
        if time.monotonic() - started + preparing + 2 * longest > seconds:
            break
    _, rounds, setting = max(runs, key=lambda run: run[0])
    inputs = np.hstack([numbers, _inputs(keys, clicks, valid, is_in_time)])
    model = lightgbm.train(fixed | setting, lightgbm.Dataset(inputs[:valid], clicks[:valid]), rounds)
    return model.predict(inputs[valid:])
