"""The comparison tables as training, validation and test files, the same for every contender."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoctr.data.readers.dialect import CRITEO_COLUMNS
from autoctr.files import replacing
from benchmarks.criteo_shaped import write_log
from benchmarks.large_tables import REQUEST, ebnerd, globo, kuairand, movielens_1m
from benchmarks.tables import WORK, frappe, movielens

LARGE_TABLES = {"movielens_1m": movielens_1m, "kuairand": kuairand, "ebnerd": ebnerd}
SMALL_TABLES = ("criteo", "avazu", "bank", "movielens", "frappe")
TABLES = (*SMALL_TABLES, *LARGE_TABLES)
SIMULATED_ROWS = {f"simulated_{millions}m": millions * 1_000_000 for millions in (1, 10, 45)}
LONG_LOGS = ("globo", *SIMULATED_ROWS)  # too long for the peers that hold a table in memory
SPLITS = 3
TITLES = {
    "criteo": "Criteo",
    "avazu": "Avazu",
    "bank": "bank",
    "movielens": "MovieLens-100K",
    "frappe": "Frappe",
    "movielens_1m": "MovieLens-1M",
    "kuairand": "KuaiRand",
    "ebnerd": "EB-NeRD",
}
_PARTS = {"path": "train", "valid": "valid", "test": "test"}


def split_table(name: str, samples: Path, originals: Path, split: int) -> dict[str, Any]:
    """A `data:` section that names every column's kind. Each `split` has other test rows."""
    if name == "frappe":
        return frappe(originals, split)
    if name in SIMULATED_ROWS:
        return _simulated(name, split)
    share = 0.15 if name in ("criteo", "avazu", "bank") else 0.1
    return split_frame(name, *whole_table(name, samples, originals), share, split)


def _simulated(name: str, split: int) -> dict[str, Any]:
    """The last tenth of the log tests, and the tenth before it validates."""
    paths = _paths(name, split)
    for part, (path, span) in enumerate(zip(paths.values(), pairwise((0, 0.8, 0.9, 1)), strict=True)):
        if not path.exists():
            write_log(path, round(SIMULATED_ROWS[name] * (span[1] - span[0])), 3 * split + part, span)
    columns = {name: "numeric" if name.startswith("I") else "categorical" for name in CRITEO_COLUMNS[1:]}
    return {key: str(path) for key, path in paths.items()} | {"label": "label", "columns": columns}


def _paths(name: str, split: int) -> dict[str, Path]:
    return {key: WORK / f"{name}_{split}_{part}.csv" for key, part in _PARTS.items()}


def split_frame(
    name: str, frame: pd.DataFrame, kinds: dict[str, Any], share: float, split: int
) -> dict[str, Any]:
    """Write the three files, of which the validation and test files each get `share` of the rows."""
    clock = next((column for column, kind in kinds.items() if kind == "time"), None)
    parts = by_time(frame, clock, share, split) if clock else _at_random(frame, share, split)
    paths = _paths(name, split)
    for path, part in zip(paths.values(), parts, strict=True):
        if not path.exists():
            with replacing(path) as partial:
                part.to_csv(partial, index=False)
    columns = {
        column: kinds.get(column, "categorical") for column in frame if column not in ("label", REQUEST)
    }
    return {key: str(path) for key, path in paths.items()} | {"label": "label", "columns": columns}


def whole_table(name: str, samples: Path, originals: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows, with a 0/1 `label`, and the kinds of the columns that are not categorical."""

    def read(path: Path | str, separator: str = ",") -> pd.DataFrame:
        return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)

    if name in LARGE_TABLES:
        return LARGE_TABLES[name](samples, originals)
    if name == "globo":
        return globo(samples, originals)
    if name == "criteo":
        return read(samples / "criteo" / "criteo_pooled.csv.gz"), {f"I{n}": "numeric" for n in range(1, 14)}
    if name == "avazu":
        frame = read(samples / "avazu" / "avazu_pooled.csv.gz")
        return frame.rename(columns={"click": "label"}), {"hour": "time"}
    if name == "bank":  # a call's duration is known only after its outcome
        frame = read(samples / "bank" / "bank-additional-full.csv.gz", ";").drop(columns="duration")
        numbers = [column for column in frame if pd.to_numeric(frame[column], errors="coerce").notna().all()]
        return frame.assign(label=frame.pop("y").eq("yes").astype(int)), dict.fromkeys(numbers, "numeric")
    section = movielens(originals)
    frame = read(section["path"]).query("rating != '3'")
    label = frame.pop("rating").astype(float).ge(4).astype(int)
    return frame.assign(label=label), section["columns"] | {"timestamp": "numeric"}


def _at_random(frame: pd.DataFrame, share: float, split: int) -> list[pd.DataFrame]:
    """The rows of a request stay together."""
    units = pd.factorize(frame[REQUEST])[0] if REQUEST in frame else np.arange(len(frame))
    count = units.max() + 1
    held = int(count * share)
    places = np.argsort(np.roll(np.random.default_rng(0).permutation(count), -2 * held * split))[units]
    order = np.argsort(places, kind="stable")
    test, valid, train = np.split(order, np.searchsorted(places[order], [held, 2 * held]))
    return [frame.iloc[rows] for rows in (train, valid, test)]


def by_time(frame: pd.DataFrame, clock: str, share: float, split: int) -> list[pd.DataFrame]:
    """Rows of one moment stay together. Each further split ends the log before the last one's test rows."""
    times = frame[clock]
    for _ in range(split + 1):
        frame = frame.loc[times.index]
        valid_from, test_from = (times.iloc[int(len(times) * (1 - n * share))] for n in (2, 1))
        parts = [frame[rows] for rows in (times < valid_from, times.between(valid_from, test_from, "left"))]
        parts.append(frame[times >= test_from])
        times = times[times < test_from]
    return parts
