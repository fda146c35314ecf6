"""A row's score depends on the bundle and the row alone, whatever scores it and whatever surrounds it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import autoctr
from autoctr.cli import main
from autoctr.data.sources import delimited
from autoctr.serving.scorer import Scorer

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.errors.AutoCTRWarning")

DATA = {
    "label": "click",
    "split": "random",
    "columns": {"price": "numeric", "query": {"kind": "categorical", "hash_buckets": 20}},
    "crosses": {"site_by_hour": ["site", "time.hour"]},
    "histories": {"seen": {"user": "user", "item": "site", "length": 3}},
}
MODELS = {
    "network": {
        "model": {"preset": "fm", "statistics": {"pairs": 2}},
        "train": {"epochs": 2, "learning_rate": 0.02},
    },
    "trees": {"model": {"kind": "gbdt", "rounds": 15, "min_child_weight": 0.1, "min_count": 1}},
}


def mixed_rows(count, seed):
    """Simulated rows of every kind of column, with gaps. Later seeds bring unseen values."""
    random = np.random.default_rng(seed)

    def row():
        price, vector = round(random.lognormal(1, 1), 3), random.normal(size=3).round(3).tolist()
        site, tags = random.integers(4), random.choice(8 + seed, random.integers(4), replace=False)
        cells = {
            "time": str(np.datetime64("2024-05-01T00:00:00") + random.integers(9 * 86_400)),
            "user": int(random.integers(30 + seed)),
            "site": ["Total", "007", "a, b", 'say "hi"'][site],
            "query": f"q{random.integers(99)}",
            "price": price,
            "views": int(random.integers(900, 4000)),
            "rank": int(random.zipf(1.5) % 60),
            "flag": bool(random.integers(2)),
            "genres": [f"g{tag}" for tag in tags],
            "interests": [f"t{tag}:{random.random():.2f}" for tag in tags],
            "embedding": vector,
        }
        click = int(random.logistic() < site % 2 + np.log(price) + vector[0] - 2)
        return {name: None if random.random() < 0.05 else cell for name, cell in cells.items()} | {
            "click": click
        }

    return [row() for _ in range(count)]


def as_text(rows, decimal="."):
    def spell(name, cell):
        if isinstance(cell, list):
            return json.dumps(cell) if name == "embedding" else "|".join(cell)
        if decimal == "," and name in ("price", "views") and cell is not None:
            return f"{cell:,}".translate(str.maketrans(",.", ".,"))
        return "" if cell is None else str(cell)

    return pd.DataFrame([{name: spell(name, cell) for name, cell in row.items()} for row in rows])


def forms(rows, decimal, folder):
    text, table = as_text(rows, decimal), pa.Table.from_pylist(rows)
    text.to_csv(folder / "rows.csv", sep=";", index=False)
    text[text.columns[::-1]].to_csv(folder / "reversed.tsv", sep="\t", index=False)
    pq.write_table(table, folder / "rows.parquet")
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = [folder / name for name in ("rows.csv", "reversed.tsv", "rows.parquet", "rows.jsonl")]
    return [*files, rows, text, table, table.to_pandas(), pl.from_arrow(table)]


@pytest.mark.parametrize(
    ("model", "trained_on", "seed"),
    [("network", ",", 0), ("trees", ",", 1), ("trees", ".", 2), ("trees", "typed", 3)],
)
def test_every_path_gives_each_row_the_same_score(model, trained_on, seed, tmp_path, monkeypatch):
    training, decimal = mixed_rows(900, seed), "," if trained_on == "," else "."
    log = pa.Table.from_pylist(training) if trained_on == "typed" else as_text(training, decimal)
    bundle = autoctr.train({"data": DATA, **MODELS[model]}, log, output=tmp_path / "model")
    schema = bundle._encoder.schema
    assert len(schema.vectors) == 1 and [bool(one.weight_unit) for one in schema.sequences] == [0, 1, 0]
    autoctr.export_onnx(bundle, tmp_path / "export")
    scorer, rows = Scorer(tmp_path / "export"), mixed_rows(40, seed + 5)
    expected = bundle.predict(rows)
    assert len(expected) == len(rows) and expected.std() > 0.02

    def check(scores, places=slice(None)):
        np.testing.assert_allclose(scores, expected[places], rtol=0, atol=1e-5)

    for form in forms(rows, decimal, tmp_path):
        check(bundle.predict(form))
    check(scorer.score(rows))
    check(scorer.score(tmp_path / "rows.csv"))
    random = np.random.default_rng(seed)
    for size in (1, 1, 1, 2):
        places = random.choice(len(rows), size)
        for form in forms([rows[place] for place in places], decimal, tmp_path):
            check(bundle.predict(form), places)
    forms(rows, decimal, tmp_path)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 7)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(tmp_path / "model"), str(tmp_path / "rows.csv"), "-o", str(tmp_path / "out.csv")]
        )
    check(pd.read_csv(tmp_path / "out.csv")["probability"])
