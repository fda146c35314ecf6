"""The recipes in docs/data.md, run on a few simulated rows in each data set's layout."""

import re
from pathlib import Path

import duckdb
import pytest
from ruamel.yaml import YAML

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import kinds, save, with_label

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "data.md").read_text(encoding="utf-8")
ROWS = range(120)


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_every_key_is_documented_and_every_example_is_valid():
    pages = PAGE + (DOCS / "features.md").read_text(encoding="utf-8")
    text = pages + (DOCS / "production.md").read_text(encoding="utf-8")
    assert not [key for key in DataConfig.model_fields if not re.search(rf"(`|`data\.|\n  ){key}[`:.]", text)]
    assert all(DataConfig(**YAML().load(block)["data"]).path for block in blocks("yaml", pages))


MEMBER = "msno,city,bd,gender,registered_via,registration_init_time,expiration_date"
SONG = "song_id,song_length,genre_ids,artist_name,composer,lyricist,language"
RECIPES = {
    "Criteo": {
        "train.txt": ["\t".join(map(str, [n % 2, *[n % 7] * 13, *[f"{n % 3:08x}"] * 26])) for n in ROWS]
    },
    "Avazu": {"train.gz": with_label(id=ROWS, hour=[14102100 + n % 24 for n in ROWS])},
    "MovieLens-1M": {
        "ratings.dat": [f"{n % 4}::{n % 3}::{1 + n % 5}::{978300760 + 9999 * n}" for n in ROWS],
        "users.dat": [f"{n}::{'FM'[n % 2]}::{18 + n}::{n}::0{n}460" for n in range(4)],
        "movies.dat": "0::Cité: Un (1995)::Drama|War\n1::B (1996)::War\n2::C, The (1997)::Drama\n".encode(
            "latin-1"
        ),
    },
    "KDD12": {"training.txt": ["\t".join(map(str, [n % 3, *[n % 7] * 11])) for n in ROWS]},
    "iPinYou": {
        name: [f"{n % 2} {n % 3}:1 {5 + n % 4}:1" for n in ROWS] for name in ("train.fm.txt", "test.fm.txt")
    },
    "KKBox": {
        "train.csv": ["msno,song_id,target", *(f"m{n % 3},s{n % 5},{n % 2}" for n in ROWS)],
        "songs.csv": [SONG, *(f"s{n},9{n},{n}|465,A| B{n},c,l,{n}.0" for n in range(4))],
        "members.csv": [MEMBER, *(f"m{n},{n},2{n},,{n},20110820,20170920" for n in range(3))],
    },
    "MIND": {
        "behaviors.tsv": [
            f"{n}\tU{n % 7}\t11/{1 + n // 6}/2019 8:36:57 PM\t{'N1 N2' * (n % 2)}\tN{n % 5}-0 N7-1 N8-0"
            for n in ROWS
        ]
    },
    "PaddleRec": {"slots.txt": [f"click:{n % 2} dense:0.{n} dense:2 1:{n % 5} 2:{n % 3}" for n in ROWS]},
}


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.slow
def test_recipes_run(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for file, content in RECIPES[name].items():
        save(tmp_path, content, file)
    section = PAGE.partition(f"\n**{name}")[2].partition("\n**")[0]
    for statements in blocks("sql", section):
        duckdb.connect().execute(statements)
    config = DataConfig(**YAML().load(blocks("yaml", section)[0])["data"])
    dataset = load_dataset(config)
    assert ("'shown_at'" if name == "MIND" else "at random") in dataset.summary.split
    assert {column: kinds(dataset)[column] for column in config.columns} == {
        column: settings.kind for column, settings in config.columns.items()
    }
