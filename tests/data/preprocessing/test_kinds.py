"""Vectors, weighted lists, and numbers that may be ids."""

import json

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import decoded, kinds, load, load_whole, read_all, save, warnings, with_label

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(40, 3)).astype(np.float32)
VECTOR_SPELLINGS = {
    "json": lambda row: json.dumps(row.tolist()),
    "numpy": lambda row: np.array2string(row, formatter={"float": "{: .8e}".format}),
    "tuple": lambda row: str(tuple(row.tolist())),
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: ",".join(map(str, row)),
    "bars and decimal commas": lambda row: "|".join(map(str, row)).replace(".", ","),
}


@pytest.mark.parametrize("spelling", VECTOR_SPELLINGS)
def test_vectors_as_text(spelling, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=["", *map(VECTOR_SPELLINGS[spelling], VECTORS[1:])]))
    assert kinds(dataset)["x"] == "vector" and np.isnan(dataset.train.vectors[0]).all()
    np.testing.assert_allclose(dataset.train.vectors[1:], VECTORS[1:], rtol=1e-6)
    np.testing.assert_allclose(dataset.schema.vectors[0].spreads, VECTORS[1:].std(0), rtol=1e-5)


def test_a_vector_of_another_size_is_missing_with_a_warning():
    encoder = load_dataset(DataConfig(), table=pd.DataFrame(with_label(x=list(VECTORS)))).encoder
    stream = encoder.read(pd.DataFrame({"x": [[1.5, 2.5], [1.0, None, 3.0]]}))
    np.testing.assert_array_equal(next(iter(list(stream))).rows.vectors, [[np.nan] * 3, [1, np.nan, 3]])
    assert "'x' is not a vector of 3 numbers in 1 row" in stream.warnings[0]


def test_lists_of_ids_stay_lists_and_ragged_numbers_are_warned_of():
    columns = {
        "ids": RANDOM.integers(9, size=(40, 3)).tolist(),
        "ragged": [row[: 1 + n % 3] for n, row in enumerate(VECTORS)],
    }
    dataset = load_dataset(DataConfig(), table=pd.DataFrame(with_label(**columns)))
    assert kinds(dataset)["ids"] == "multi" and "'ragged' holds lists of numbers" in warnings(dataset)


@pytest.mark.parametrize(
    "cells",
    [
        ["a:0.5|b:2", "b:1.5|c:0|d", ""],
        ["a:0.5 b:2", "b:1.5 c:0 d:1", ""],
        ['{"a": 0.5, "b": 2}', "{'b': 1.5, 'c': 0, 'd': 1}", "{}"],
        ['["a:0.5", "b:2"]', '["b:1.5", "d:1e0"]', "[]"],
        ["a=0,5;b=2", "b=1,5;d=1", ""],
    ],
)
@pytest.mark.parametrize("declared", [{}, {"x": "multi"}])
def test_weighted_entries(cells, declared, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=cells * 2), columns=declared)
    assert decoded(dataset, "x")[:3] == [["a", "b"], ["b", "d"], []]
    assert dataset.train.entry_weights[:3].tolist() == [[0.5, 2], [1.5, 1], [0, 0]]


@pytest.mark.parametrize(
    "cells",
    [["genre:12|genre:5", "genre:5"], ["colour:3|size:5", "colour:4|size:5"], ["12:30|13:05", "9:15"]],
)
def test_ids_after_a_colon_are_no_weights(cells, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=cells * 2), columns={"x": "multi"})
    assert decoded(dataset, "x")[0] == cells[0].split("|") and dataset.train.entry_weights is None


def new_kinds_log(rows, seed):
    random = np.random.default_rng(seed)
    vectors, weights = random.normal(5, 0.01, size=(rows, 4)), random.random((rows, 2))
    logits = 150 * (vectors[:, 0] - vectors[:, 1]) + 6 * (weights[:, 0] - weights[:, 1])
    tags = [f"up:{up:.3f}|down:{down:.3f}" for up, down in weights]
    return pd.DataFrame({"x": list(vectors), "tags": tags, "click": random.logistic(size=rows) < logits})


@pytest.mark.parametrize("ignored", ["x", "tags"])
@pytest.mark.parametrize(
    "config",
    [
        {"model": "lr", "train": {"batch_size": 64, "learning_rate": 0.1}},
        {"model": {"kind": "gbdt", "rounds": 40}},
    ],
)
def test_networks_and_trees_learn_from_them_and_can_be_continued(config, ignored):
    bundle = autoctr.train(config | {"data": {"ignore": ignored}}, new_kinds_log(2000, 0))
    continued = autoctr.train(data=new_kinds_log(1000, 1), start_from=bundle)
    assert continued.evaluate(new_kinds_log(2000, 2)).metrics["auc"] > 0.72


def test_dotted_ids_and_versions_stay_apart(tmp_path):
    rows = [
        {
            "client": f"17245996{n % 9}1.1702895702",
            "build": ["2.1", "2.10", "2.2"][n % 3],
            "x": f"{n}.5",
            "click": n % 2,
        }
        for n in range(90)
    ]
    for content, name in (
        (list(map(json.dumps, rows)), "log.jsonl"),
        (pd.DataFrame(rows).to_dict("list"), "log.csv"),
    ):
        dataset = load_whole(tmp_path, content, name)
        assert kinds(dataset) == {
            "client": "categorical",
            "build": "categorical",
            "x": "numeric",
            "click": "label",
        }
        assert set(decoded(dataset, "build")) == {"2.1", "2.10", "2.2"}


def ranked_log(rows=6000):
    random = np.random.default_rng(0)
    popularity = 1 / np.arange(1, 101) ** 1.3
    return with_label(
        f1=random.choice(100, rows, p=popularity / popularity.sum()) + 1, f2=random.integers(300, size=rows)
    )


def test_whole_numbers_that_may_be_ids_or_amounts_are_read_as_both(tmp_path):
    dataset = load(tmp_path, ranked_log())
    assert kinds(dataset)["f1"] == "categorical"
    for fields in (dataset.schema.categorical, dataset.schema.numeric):
        assert [field.name for field in fields] == ["f1", "f2"]


def test_a_first_column_without_a_header_is_kept_unless_it_counts_the_rows(tmp_path):
    amounts = np.random.default_rng(0).choice(10**6, 100, replace=False)
    for first, kind in ((amounts, "numeric"), (range(100), "ignored")):
        lines = [f"{one},s{n % 3},{n % 2}" for n, one in enumerate(first)]
        assert kinds(load(tmp_path, lines, label="column3"))["column1"] == kind


def test_unreadable_numbers_are_missing_however_few_the_rows(tmp_path):
    encoder = load_whole(tmp_path, with_label(x=[1.5, 2.5, "unknown", 3.5]), columns={"x": "numeric"}).encoder
    stream = encoder.read(save(tmp_path, ["x", "unknown"], "one.csv"))
    (chunk,) = stream
    assert np.isnan(chunk.rows.values).all() and "'x' is not a number in 1 row" in stream.warnings[0]


def test_text_for_typed_lists_is_split_by_what_the_vocabulary_allows():
    dataset = load_dataset(DataConfig(), table=pd.DataFrame(with_label(x=[["a", "b;c"], ["a"], ["d"]] * 20)))
    for cells in (["a|b;c"], ["a|b;c", "x;y", "y;z"]):
        assert decoded(dataset, "x", read_all(dataset.encoder, pd.DataFrame({"x": cells})))[0] == ["a", "b;c"]


def test_another_letter_case_is_unseen_and_named(tmp_path):
    dataset = load_whole(
        tmp_path, with_label(city=["Paris", "Rome"], tags=["Red|Blue", "Red"]), columns={"tags": "multi"}
    )
    stream = dataset.encoder.read(pd.DataFrame({"city": ["PARIS", "Oslo"], "tags": ["Red|blue", "Green"]}))
    (chunk,) = stream
    assert chunk.rows.ids.tolist() == [[0], [0]]
    assert "'PARIS' where training had 'Paris'" in stream.warnings[0]
    assert "'blue' where training had 'Blue'" in stream.warnings[1]


def test_a_few_ids_numbered_from_one_by_frequency_are_categories_but_counts_are_not(tmp_path):
    ranks = [rank for rank in range(1, 9) for _ in range(2000 // rank)]
    found = kinds(load(tmp_path, with_label(f1=ranks, f2=[rank - 1 for rank in ranks])))
    assert (found["f1"], found["f2"]) == ("categorical", "numeric")
