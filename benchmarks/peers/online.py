"""The peers that learn from a stream. `yardstick.py` runs this as it does `contenders.py`.

Each scores the validation rows just before it learns them, and is judged on those scores.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from string import ascii_letters
from typing import Any

import numpy as np
import pyarrow.csv

_PARTS = ("path", "valid", "test")
_BITS = 24


def _labels(path: str) -> np.ndarray:
    only = pyarrow.csv.ConvertOptions(include_columns=["label"])
    return pyarrow.csv.read_csv(path, convert_options=only)["label"].to_numpy()


def _as_token(name: str, kind: Any) -> str:
    """SQL for a cell's text. Numbers are bucketed by their logarithm, as is usual for Criteo."""
    cell = f'"{name}"'
    if kind == "numeric":
        return f"(sign({cell}::DOUBLE) * 3 * ln(1 + abs({cell}::DOUBLE)))::INT::TEXT"
    if kind == "time":
        spelt = f"WHEN 8 THEN {cell}[7:] WHEN 13 THEN hour(epoch_ms({cell}::BIGINT))::TEXT ELSE {cell}[12:13]"
        return f"CASE length({cell}) {spelt} END"
    return cell


def _selected(section: dict[str, Any], part: str, cells: str) -> Any:
    import duckdb

    return duckdb.read_csv(section[part], all_varchar=True).select(cells)


def _vowpal_settings(ids: str) -> Iterator[str]:
    """One pass first, the quick before the slow. `ids` are the namespaces of the ids, most varied first."""
    yield from ("-l 0.3", "-l 0.15 -q ::", "-l 0.15", "-l 0.6", "-l 0.05", "-l 0.05 -q ::", "-l 0.4 -q ::")
    yield "--ftrl_alpha 0.02 --ftrl --l1 1 -q ::"
    yield from (f"-l {rate} --passes 3" for rate in (0.1, 0.5))
    yield f"-l 0.3 --passes 8 --lrq {ids[:2]}16 --lrqdropout"


def vowpalwabbit(section: dict[str, Any], seconds: float) -> np.ndarray:
    """Prints each setting's validation AUC, and its seconds from the raw file to a model."""
    from sklearn.metrics import roc_auc_score
    from vowpal import run

    started, columns = time.monotonic(), section["columns"]
    spaces = dict(zip(columns, ascii_letters, strict=False))
    head = _selected(section, "path", "*").limit(10_000).df()
    ids = sorted((name for name in columns if columns[name] == "categorical"), key=head.nunique().get)[::-1]
    cells = ["CASE label WHEN '1' THEN '1' ELSE '-1' END"]
    for name, kind in columns.items():
        token = _as_token(name, kind)
        if head[name].str.contains("[ |:]").any():
            token = f"translate({token}, ' |:', '_ _')"
        if isinstance(kind, dict):
            token = f"replace({token}, '{kind['separator']}', ' ')"
        cells.append(f"' |{spaces[name]} ', coalesce({token}, 'none')")
    for part in _PARTS:
        lines = _selected(section, part, f"concat({', '.join(cells)})")
        lines.write_csv(f"{part}.vw", header=False, quotechar="", sep="\t")
        if part == "valid":
            converting = time.monotonic() - started
    print(f"converting took {converting:.1f} s", flush=True)

    labels, best, took = _labels(section["valid"]), 0.0, {}
    for setting in _vowpal_settings("".join(spaces[name] for name in ids)):
        kind, begun = "-q" in setting, time.monotonic()
        unknown = took.get(False, 0) * (1 + len(columns) / 4)  # of all pairs, before one such run
        if best and begun - started + took.get(kind, unknown) * (8 if "passes" in setting else 1) > seconds:
            continue
        run(f"-d path.vw -c --holdout_off --loss_function logistic -b {_BITS} {setting} -f half.model")
        rate = " ".join(setting.split()[:2])  # a model file keeps all else
        run(f"-d valid.vw -i half.model --loss_function logistic {rate} -p valid.txt -f whole.model")
        took[kind] = time.monotonic() - begun
        auc = roc_auc_score(labels, np.loadtxt("valid.txt"))
        print(f"{setting}: validation AUC {auc:.4f} after {converting + took[kind]:.1f} s", flush=True)
        if auc > best:
            best = auc
            Path("whole.model").replace("best.model")
    run("-t -i best.model -d test.vw -p test.txt")
    scores = 1 / (1 + np.exp(-np.loadtxt("test.txt")))
    for file in (file for pattern in ("*.vw*", "*.model", "[tv]*.txt") for file in Path().glob(pattern)):
        file.unlink()
    return scores


def hashed_regression(section: dict[str, Any], _: float) -> np.ndarray:
    """One pass of AdaGrad over hashed cells, with no tuning."""
    import numba

    weights, squares = np.zeros(2**_BITS, np.float32), np.ones(2**_BITS, np.float32)

    @numba.njit
    def passed(slots: Any, labels: Any, weights: Any, squares: Any, rate: float) -> Any:
        scores = np.empty(len(slots))
        for row, own in enumerate(slots):
            scores[row] = 1 / (1 + np.exp(-weights[own].sum()))
            error = scores[row] - labels[row]
            for slot in own:
                squares[slot] += error * error
                weights[slot] -= rate * error / np.sqrt(squares[slot])
        return scores

    kinds = section["columns"].items()
    cells = [f"(hash({_as_token(*one)}, {place}) % {2**_BITS})::INT" for place, one in enumerate(kinds)]
    for part in _PARTS:
        scores = []
        for batch in _selected(section, part, ", ".join(["label::INT", *cells])).to_arrow_reader(100_000):
            rows = np.column_stack([column.to_numpy() for column in batch.columns])
            scores.append(passed(rows[:, 1:], rows[:, 0], weights, squares, 0.05 * (part != "test")))
    return np.concatenate(scores)


if __name__ == "__main__":
    peer, section_file, limit, output = sys.argv[1:]
    learn = {one.__name__: one for one in (vowpalwabbit, hashed_regression)}[peer]
    probabilities = learn(json.loads(Path(section_file).read_text()), float(limit))
    pyarrow.csv.write_csv(pyarrow.table({"probability": probabilities}), output)
