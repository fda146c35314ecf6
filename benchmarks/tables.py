"""The benchmark tables. Frappe and MovieLens-100K are built from originals, which may not be redistributed.

Each function writes any files it needs into benchmarks/work/ once, and returns a `data:` section.
"""

import csv
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from autoctr.files import replacing

WORK = Path(__file__).resolve().parent / "work"

_FRAPPE_CONTEXT = ("daytime", "weekday", "isweekend", "homework", "cost", "weather", "country", "city")
_FRAPPE_COLUMNS = ("user", "item", *_FRAPPE_CONTEXT)
_NEGATIVES_PER_ROW = 2


def frappe(originals: Path, split: int = 0) -> dict[str, Any]:
    """App usage in context (Baltrunas et al. 2015), from `frappe.csv`, shuffled and split 70/20/10."""
    train, valid, test = (WORK / f"frappe_{split}_{part}.csv" for part in ("train", "valid", "test"))
    if not (train.exists() and valid.exists() and test.exists()):
        rows = _with_sampled_negatives(_read(originals / "frappe.csv"), split)
        first, second = len(rows) * 7 // 10, len(rows) * 9 // 10
        for path, part in ((train, rows[:first]), (valid, rows[first:second]), (test, rows[second:])):
            _write(path, ("label", *_FRAPPE_COLUMNS), part)
    return {
        "path": str(train),
        "valid": str(valid),
        "test": str(test),
        "label": "label",
        "columns": dict.fromkeys(_FRAPPE_COLUMNS, "categorical"),
        "min_count": 1,
    }


def movielens(originals: Path) -> dict[str, Any]:
    """GroupLens's ratings, from RecBole's `ml-100k.{inter,user,item}`, split 80/10/10 at random.

    Ratings 4 and 5 are clicks, 1 and 2 are not, and 3 is dropped.
    """
    path = WORK / "movielens.csv"
    categorical = ("user_id", "item_id", "gender", "occupation", "zip_code", "release_year")
    if not path.exists():
        users = {row["user_id"]: row for row in _read(originals / "ml-100k.user")}
        items = {
            row["item_id"]: row | {"genres": row["class"].replace(" ", "|")}
            for row in _read(originals / "ml-100k.item")
        }
        ratings = _read(originals / "ml-100k.inter")
        joined = (row | users[row["user_id"]] | items[row["item_id"]] for row in ratings)
        _write(path, ("rating", *categorical, "age", "genres", "timestamp"), joined)
    return {
        "path": str(path),
        "label": "rating",
        "positive_from": 4,
        "negative_up_to": 2,
        "columns": dict.fromkeys(categorical, "categorical")
        | {"age": "numeric", "genres": {"kind": "multi", "separator": "|"}},
        "time": "timestamp",
        "split": "random",
    }


def _with_sampled_negatives(positives: list[dict[str, str]], seed: int) -> list[dict[str, str]]:
    """Each row, and copies of it with an item that its user never used in its context, shuffled."""

    def situation(row: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(row[name] for name in ("user", *_FRAPPE_CONTEXT))

    used = defaultdict(set)
    for row in positives:
        used[situation(row)].add(row["item"])
    items = sorted({row["item"] for row in positives})
    draws = random.Random(seed)
    rows = []
    for row in positives:
        rows.append(row | {"label": "1"})
        for _ in range(_NEGATIVES_PER_ROW):
            while (item := draws.choice(items)) in used[situation(row)]:
                pass
            rows.append(row | {"label": "0", "item": item})
    draws.shuffle(rows)
    return rows


def _read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    names = [name.partition(":")[0] for name in header]  # RecBole writes name:type
    return [dict(zip(names, line, strict=True)) for line in lines]


def _write(path: Path, columns: tuple[str, ...], rows: Iterable[Mapping[str, str]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
