"""Counts false alarms of drift on the clean later periods of real logs, and alarms on broken copies.

A small model is trained on the first periods. Each later period is then scored, whole and in short runs of
rows, and updates a copy of the model. The guard of `train --from` also sees it with 80% of its clicks lost,
and with half of those in its last fifth. A whole period counts any warning, and a run only those of drift.

With --cost it instead times `predict` with and without the check, on a KuaiRand model.
"""

import argparse
import gzip
import timeit
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import autoctr
from autoctr.api.drift_guard import log_shifts
from autoctr.api.warm_start import open_warm_start
from autoctr.bundle.drift import missing_clicks
from autoctr.data.dataset import load_dataset
from autoctr.inputs import gather_inputs
from benchmarks.splits import whole_table

LOGS = ("avazu", "kuairand", "ebnerd", "movielens", "obd", "ipinyou")
MODEL = {"kind": "gbdt", "rounds": 3, "max_depth": 3}
RUN_LENGTHS, RUNS = (5, 30, 300), 10
Periods = tuple[list[pd.DataFrame], dict[str, Any]]


def periods_of(name: str, samples: Path, originals: Path) -> Periods:
    """Days, or months for MovieLens, and the kinds of the columns that are not left to inference."""
    if name == "ipinyou":  # it has no times, so each file is cut in three, in its own order
        files = [_ipinyou(samples / "ipinyou" / f"{part}.fm.txt.gz") for part in ("train", "test")]
        parts = [one.iloc[rows] for one in files for rows in np.array_split(np.arange(len(one)), 3)]
        return parts, {column: "categorical" for column in files[0] if column != "label"}
    if name == "obd":
        frame = pd.read_csv(samples / "obd" / "bts_men.csv.gz", index_col=0).rename(
            columns={"click": "label"}
        )
        return [rows for _, rows in frame.groupby(frame["timestamp"].str[:10])], {}
    frame, kinds = whole_table(name, samples, originals)
    period = {
        "avazu": lambda: frame["hour"].str[:6],
        "kuairand": lambda: (frame["time_ms"].astype(int) // 3_600_000 + 8) // 24,  # days in China
        "ebnerd": lambda: (frame["impression_time"] - pd.Timedelta(hours=7)).dt.date,  # its days begin at 7
        "movielens": lambda: pd.to_datetime(frame["timestamp"].astype(float), unit="s").dt.to_period("M"),
    }[name]()
    if name == "movielens":
        frame = frame.sort_values("timestamp", kind="stable")
    return [rows for _, rows in frame.groupby(period)], kinds


def _ipinyou(path: Path) -> pd.DataFrame:
    with gzip.open(path, "rt") as file:
        frame = pd.DataFrame([line.replace(":1", "").split() for line in file]).add_prefix("field_")
    return frame.assign(label=frame.pop("field_0").astype(int))


def warnings_of(call: Callable[[Any], object], rows: pd.DataFrame) -> list[str]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(rows)
    return [str(one.message) for one in caught if one.category is autoctr.AutoCTRWarning]


def split_for(rows: pd.DataFrame) -> dict[str, float]:
    return {"data.test_share": 0, "data.valid_share": 0.3} if len(rows) < 2000 else {}


def update_says(folder: Path, rows: pd.DataFrame) -> list[str] | None:
    """Update the bundle in place. None if the rows cannot be split."""
    update = partial(autoctr.train, start_from=folder, output=folder, refit=True, overrides=split_for(rows))
    try:
        update(data=rows)
    except autoctr.AutoCTRError as error:
        return [str(error)] if "--accept-drift" in str(error) else None
    return []


def guard_says(folder: Path, rows: pd.DataFrame) -> list[str] | None:
    """None if `train` would refuse these rows anyway, as when a part of them has no click."""
    inputs = gather_inputs(rows, None, None, None, split_for(rows), None, ())
    start, config = open_warm_start(folder, None, inputs)
    try:
        dataset = load_dataset(config.data, start.base_encoder, **inputs.tables)
    except autoctr.AutoCTRError:
        return None
    return [*log_shifts(start, dataset), *missing_clicks(dataset, with_test_rows=False)]


def is_lost(rows: int, random: np.random.Generator) -> np.ndarray:
    return (np.arange(rows) >= 0.8 * rows) & (random.random(rows) < 0.5)


def check(name: str, periods: list[pd.DataFrame], kinds: dict[str, Any], folder: Path) -> Iterator[str]:
    first, random = 3 if name != "ipinyou" else 2, np.random.default_rng(0)
    config = {"data": {"label": "label", "columns": kinds}, "model": MODEL}
    bundle = autoctr.train(config, pd.concat(periods[:first]), output=folder)
    bundle.save(live := folder.with_name("live"))
    counts = defaultdict[str, list[bool]](list)
    for number, rows in enumerate(periods[first:], first + 1):
        found = warnings_of(bundle.predict, rows)
        counts["periods warned"].append(bool(found))
        for length in RUN_LENGTHS:
            for start in random.integers(max(len(rows) - length, 1), size=RUNS):
                own = warnings_of(bundle.predict, rows[start : start + length])
                found += (own := [f"({length} rows) {one}" for one in own if "may be wrong" in one])
                counts["runs warned"].append(bool(own))
        broken = rows.assign(label=rows["label"].astype(int) * (random.random(len(rows)) < 0.2))
        late = rows.assign(label=rows["label"].astype(int).mask(is_lost(len(rows), random), 0))
        for key, shifts in (
            ("stopped", update_says(live, rows)),
            ("stopped if broken", guard_says(folder, broken)),
            ("stopped if late", guard_says(folder, late)),
        ):
            if shifts is not None:
                counts[key].append(bool(shifts))
                found += shifts if key == "stopped" else []
        yield from (f"  period {number}: {one}" for one in found)
    yield f"{name}: " + ", ".join(f"{key} {sum(own)} of {len(own)}" for key, own in counts.items())


def cost(periods: list[pd.DataFrame], kinds: dict[str, Any], sizes: list[int]) -> Iterator[str]:
    bundle = autoctr.train({"data": {"label": "label", "columns": kinds}, "model": "dcn_v2"}, periods[0])
    provenance, log = bundle.provenance, pd.concat(periods)
    for size in sizes:
        rows, seconds = log[:size], {True: list[float](), False: list[float]()}
        for is_checked in (True, False) * 5:
            bundle.provenance = provenance if is_checked else None
            repeats = min(max(10_000 // size, 1), 20)
            seconds[is_checked].append(timeit.timeit(partial(bundle.predict, rows), number=repeats))
        yield f"{len(rows):,} rows: {min(seconds[True]) / min(seconds[False]):.2f} times as long if checked"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("originals", type=Path)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=LOGS)
    parser.add_argument("--cost", nargs="+", type=int, metavar="ROWS")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", autoctr.AutoCTRWarning)
    if arguments.cost:
        print(
            *cost(*periods_of("kuairand", arguments.samples, arguments.originals), arguments.cost), sep="\n"
        )
        return
    for name in arguments.logs:
        with TemporaryDirectory() as folder:
            for line in check(
                name, *periods_of(name, arguments.samples, arguments.originals), Path(folder, "first")
            ):
                print(line, flush=True)


if __name__ == "__main__":
    main()
