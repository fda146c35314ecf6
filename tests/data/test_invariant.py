"""A row's score depends on the bundle and the row alone, whatever scores it and whatever surrounds it."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from random import Random
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import autoctr
from autoctr import Scorer
from autoctr.bundle.bundle import encoder_of
from autoctr.cli import main
from autoctr.data.joins import source as joined_source
from autoctr.data.readers import cell_lists, records, typed
from autoctr.data.readers.formats import csv, parquet
from autoctr.serving.request import encode_candidates
from tests.data.logs import assert_same_rows, read_all

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.errors.AutoCTRWarning")

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_without_torch.py"
DATA = {
    "label": "click",
    "split": "random",
    "columns": {
        "price": "numeric",
        "bid": "categorical",
        "query": {"kind": "categorical", "hash_buckets": 20},
        "visited": {"kind": "history", "target": "device", "length": 2},
    },
    "crosses": {"site_by_hour": ["site", "time.hour"], "device_by_bid": ["device", "bid"]},
    "histories": {"seen": {"user": "user", "item": "site", "length": 3}},
}
MODELS = {
    "network": {
        "model": {"preset": "fm", "statistics": {"pairs": 2}},
        "train": {"epochs": 2, "learning_rate": 0.02},
    },
    "trees": {
        "model": {"kind": "gbdt", "rounds": 15, "learning_rate": 0.3, "min_child_weight": 0.1, "min_count": 1}
    },
}
ONE_FOR_EACH_READER = ("rows.csv", "rows.parquet", "rows.feather", "mixed.jsonl", "dicts")
SCHEMA = pa.schema(
    {
        "time": pa.timestamp("ms", "UTC"),
        "user": pa.int64(),
        "site": pa.string(),
        "query": pa.string(),
        "device": pa.uuid(),
        "token": pa.binary(),
        "bid": pa.decimal128(9, 2),
        "price": pa.float64(),
        "views": pa.int32(),
        "rank": pa.int16(),
        "flag": pa.bool_(),
        "genres": pa.list_(pa.string()),
        "visited": pa.list_(pa.string()),
        "interests": pa.map_(pa.string(), pa.float32()),
        "embedding": pa.list_(pa.float32()),
        "click": pa.int8(),
    }
)


def mixed_rows(count, seed):
    """Simulated rows of every kind of column, with gaps. Later seeds bring unseen values."""
    random = np.random.default_rng(seed)

    def row():
        price, vector = round(random.lognormal(1, 1), 3), random.normal(size=3).round(3).tolist()
        site, tags = random.integers(4), random.choice(8 + seed, random.integers(5), replace=False).tolist()
        cells = {
            "time": datetime(2024, 5, 8, tzinfo=UTC) + timedelta(seconds=int(random.integers(9 * 86_400))),
            "user": int(random.integers(30 + seed)),
            "site": ["Total", "007", "a, b", 'say "hi"'][site],
            "query": f"q{random.integers(99)}",
            "device": UUID(int=7 ** int(random.integers(38, 45))),
            "token": [b"word", b"\xff\xfe", b"\x00\x05"][random.integers(3)],
            "bid": Decimal(int(random.integers(1, 6)) * 25).scaleb(-2),
            "price": price * 1000 // 1 if site == 0 else price,
            "views": int(random.integers(900, 4000)),
            "rank": int(random.zipf(1.5) % 60),
            "flag": bool(random.integers(2)),
            "genres": [f"g{tag}" for tag in tags],
            "visited": [str(UUID(int=7 ** (44 - tag))) for tag in tags],
            "interests": {f"t{tag}": round(random.random(), 2) for tag in tags},
            "embedding": vector,
        }
        click = int(random.logistic() < site % 2 + np.log(price) + vector[0] - 2)
        gaps = {name: None for name in cells if random.random() < 0.05}
        return cells | gaps | {"click": click}

    return [row() for _ in range(count)]


def spelt(cell):
    if isinstance(cell, bytes):
        return cell.decode() if cell.isalpha() else cell.hex()
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)


def as_text(rows, decimal):
    """With a decimal comma, dates have the day first and a zone's name."""

    def spell(name, cell):
        if cell is None:
            return ""
        if isinstance(cell, dict):
            return "|".join(f"{tag}:{weight}" for tag, weight in cell.items())
        if isinstance(cell, list):
            return json.dumps(cell) if name == "embedding" else "|".join(cell)
        if decimal == "," and name in ("price", "views"):
            return f"{cell:,}".removesuffix(".0").translate(str.maketrans(",.", ".,"))
        if decimal == "," and name == "time":
            return f"{cell + timedelta(hours=2):%d.%m.%Y %H:%M:%S} CEST"
        return spelt(cell)

    return pd.DataFrame([{name: spell(name, cell) for name, cell in row.items()} for row in rows])


def as_table(rows):
    return pa.Table.from_pylist(
        [row | {"device": row["device"] and row["device"].bytes} for row in rows], SCHEMA
    )


def forms(rows, decimal, folder):
    text, table = as_text(rows, decimal), as_table(rows)
    mixed = [own if place % 2 else rows[place] for place, own in enumerate(text.to_dict("records"))]
    text.to_csv(folder / "rows.csv", sep=";", index=False)
    text[text.columns[::-1]].to_csv(folder / "reversed.tsv", sep="\t", index=False)
    pq.write_table(table, folder / "rows.parquet", row_group_size=9)
    pyarrow.feather.write_feather(table, folder / "rows.feather", chunksize=11)
    for name, dicts in {"rows.jsonl": rows, "mixed.jsonl": mixed}.items():
        lines = (json.dumps(dict(reversed(row.items())), default=spelt) for row in dicts)
        (folder / name).write_text("\n".join(lines))
    files = ("rows.csv", "reversed.tsv", "rows.parquet", "rows.feather", "rows.jsonl", "mixed.jsonl")
    return {name: folder / name for name in files} | {
        "dicts": rows,
        "dicts without their gaps": [{key: row[key] for key in row if row[key] is not None} for row in rows],
        "dicts of text and objects": mixed,
        "pandas of text": text,
        "pandas of objects": pd.DataFrame(rows),
        "pandas from Arrow": table.to_pandas(),
        "Arrow": table.select(table.column_names[::-1]),
        "Polars": pl.from_arrow(table),
    }


def without_cache(encoder, rows):
    """A reading key, even one at its default, sends rows in memory the way of a file."""
    return read_all(encoder, rows, overrides={"skip_bad_rows": False})


def messy(rows, decimal, seed):
    """The same rows with each cell in any one of its spellings, and some unseen values that are alike."""
    random = Random(seed)

    def spellings(name, cell, text):
        if cell is None:
            return [None, "", "NULL", float("nan"), pd.NA]
        match name:
            case "user" | "rank":
                return [cell, text, f" {text} ", f"{cell}.0", float(cell), np.int64(cell), Decimal(cell)]
            case "price" | "views":
                return [cell, text, np.float64(cell), Decimal(str(cell)), f"${text}"]
            case "flag":
                return [cell, text, text.upper(), text.lower(), np.bool_(cell), int(cell), float(cell)]
            case "time":
                elsewhere = cell.astimezone(timezone(timedelta(hours=-3.5)))
                return [
                    cell,
                    text,
                    elsewhere,
                    elsewhere.isoformat(),
                    int(cell.timestamp()),
                    pd.Timestamp(cell),
                ]
            case "device":
                return [cell, text, text.upper(), cell.hex]
            case "genres" | "visited" | "embedding":
                return [cell, text, tuple(cell), np.array(cell), json.dumps(cell)]
            case "site" | "query":
                return [cell, f"{cell}\u00a0", np.str_(cell), cell.swapcase()]
        return [cell, text]

    pairs = zip(rows, as_text(rows, decimal).to_dict("records"), strict=True)
    return [
        {name: random.choice(spellings(name, row[name], text[name])) for name in row} for row, text in pairs
    ]


def check_requests(bundle, scorer, rows, seed):
    """`rank`, `score` and `predict` against a file's way, with any of the fields in the context."""
    random, encoder = Random(seed), encoder_of(bundle)
    for _ in range(8):
        shared = random.sample(scorer.fields, random.randrange(len(scorer.fields)))
        context = {name: cell for name, cell in random.choice(rows).items() if name in shared}
        picked = random.choices(rows, k=random.choice([1, 2, 25]))
        candidates = [{name: row[name] for name in row if name not in shared} for row in picked]
        whole = [context | candidate for candidate in candidates]
        encoded = without_cache(encoder, whole)
        for _ in ("partly cached", "cached"):
            (request,) = encode_candidates(scorer._encoder, context, candidates)
            assert_same_rows(request.encoded, encoded)
        assert_same_rows(encoder.read(whole).encoded, encoded)
        expected = bundle.predict(whole, reading={"skip_bad_rows": False})
        for scores in (scorer.rank(context, candidates), scorer.score(whole), bundle.predict(whole)):
            np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "trained_on", "seed"),
    [("network", ",", 0), ("trees", "typed", 2)],
)
def test_every_path_gives_each_row_the_same_score(model, trained_on, seed, tmp_path, monkeypatch):
    training, decimal = mixed_rows(900, seed), "," if trained_on == "," else "."
    log = as_table(training) if trained_on == "typed" else as_text(training, decimal)
    if trained_on == ",":  # one mark in training; the scored files have a point in this column
        log["bid"] = [row["bid"] for row in training]
    bundle = autoctr.train({"data": DATA, **MODELS[model]}, log, output=tmp_path / "model")
    encoder = encoder_of(bundle)
    assert encoder.plan.feature_columns == SCHEMA.names[:-1] and len(encoder.schema.vectors) == 1
    assert [one.name for one in encoder.schema.sequences if one.weight_unit] == ["interests"]
    autoctr.export_onnx(bundle, tmp_path / "export")
    scorer, rows = Scorer(tmp_path / "export"), mixed_rows(40, seed + 5)
    rows[3] = dict.fromkeys(rows[3]) | {"site": "007"}
    expected, encoded = bundle.predict(rows), without_cache(encoder, rows)
    assert len(expected) == len(rows) and expected.std() > 0.02

    def check(scores, places=slice(None), name=""):
        assert len(scores) == len(expected[places]), name
        np.testing.assert_allclose(scores, expected[places], rtol=0, atol=1e-5, err_msg=name)

    # Each case scores another row alone. Row 3 has gaps in nearly every column.
    for places in ([3 + 7 * seed], np.random.default_rng(seed).permutation(len(rows))):
        for name, form in forms([rows[place] for place in places], decimal, tmp_path).items():
            # A model may not use every column, so the encodings are compared too.
            assert_same_rows(read_all(scorer._encoder, form), encoded[np.asarray(places)])
            if name in ONE_FOR_EACH_READER:
                check(bundle.predict(form), places, name)

    check_requests(bundle, scorer, messy(rows, decimal, seed) + messy(rows, decimal, seed + 1), seed)
    monkeypatch.setattr(cell_lists, "BATCH_ROWS", 13)
    monkeypatch.setattr(csv, "BATCH_ROWS", 17)
    for module in (typed, parquet):
        monkeypatch.setattr(module, "batch_rows", lambda rows, size: 23)
    monkeypatch.setattr(records, "BATCH_CELLS", 500)
    for name, form in forms(rows, decimal, tmp_path).items():
        if name in ONE_FOR_EACH_READER:
            check(scorer.score(form), name=name)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(tmp_path / "model"), str(tmp_path / "rows.csv"), "-o", str(tmp_path / "out.csv")]
        )
    check(pd.read_csv(tmp_path / "out.csv")["probability"])
    if seed == 2:
        command = [sys.executable, EXAMPLE, tmp_path / "export", tmp_path / "rows.parquet"]
        check(np.array(subprocess.check_output(command, text=True).split()[1:], float))


@pytest.mark.slow
def test_a_joined_row_scores_as_if_it_held_its_table_s_cells(tmp_path, monkeypatch):
    """Every kind of column comes from a side table, in every form. Rows 0 to 4 have no match."""
    items, random = mixed_rows(150, 1), np.random.default_rng(0)
    bare = [{"item": int(n), "click": items[n]["click"]} for n in random.integers(len(items), size=900)]
    tables = forms([row | {"click": None} for row in items[5:]], ".", tmp_path)
    keys = np.arange(5, len(items))

    def keyed(name):
        """The form with a key column, which each spells in its own way."""
        match name:
            case "rows.csv":
                frame = pd.read_csv(tables[name], sep=";", dtype=str, keep_default_na=False)
                frame.assign(item=keys * 1.0).to_csv(tmp_path / "items.csv", sep=";", index=False)
                return tmp_path / "items.csv"
            case "Arrow":
                return tables[name].append_column("item", pa.array(keys))
            case "dicts":
                return [row | {"item": str(key)} for row, key in zip(tables[name], keys, strict=True)]

    gaps = dict.fromkeys(items[0])
    whole = [(items[row["item"]] if row["item"] >= 5 else gaps) | row for row in bare]
    config = {"data": DATA | {"ignore": ["item"]}, **MODELS["trees"]}
    table = as_table(whole).append_column("item", pa.array([row["item"] for row in bare]))
    expected = autoctr.train(config, table).predict(whole[:60])
    assert expected.std() > 0.02 and min(row["item"] for row in bare[:60]) < 5
    side = keyed("Arrow").drop_columns("click").select([*SCHEMA.names[:-1], "item"])
    autoctr.train(config, bare, joins={"item": side}, output=tmp_path / "model")
    autoctr.export_onnx(tmp_path / "model", tmp_path / "export")
    bundle, scorer, rows = autoctr.load(tmp_path / "model"), Scorer(tmp_path / "export"), bare[:60]
    pd.DataFrame(rows).astype({"item": float}).to_csv(tmp_path / "bare.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(tmp_path / "model"), str(tmp_path / "bare.csv"), "-o", str(tmp_path / "out.csv")]
        )
    scores = {
        "the command": pd.read_csv(tmp_path / "out.csv")["probability"],
        "the export": scorer.score(rows),
        "bare keys": scorer.rank({}, [row["item"] for row in rows]),
        "a table of keys": scorer.rank({}, pd.DataFrame(rows).astype({"item": float})),
        "each row alone": np.concatenate([scorer.score([row]) for row in rows]),
        "reversed": bundle.predict(rows[::-1])[::-1],
        "with stale cells of their own": bundle.predict(
            [(items[0] if row["item"] >= 5 else gaps) | row for row in rows]
        ),
        "the export with a newer table": Scorer(tmp_path / "export", joins={"item": keyed("rows.csv")}).score(
            rows
        ),
    } | {name: bundle.predict(rows, joins={"item": keyed(name)}) for name in ("rows.csv", "Arrow", "dicts")}
    monkeypatch.setattr(joined_source, "batch_rows", lambda rows, size: 7)
    scores["in small batches"] = bundle.predict(rows)
    for name, own in scores.items():
        np.testing.assert_allclose(own, expected, rtol=0, atol=1e-5, err_msg=name)
