"""Joining simulated tables, held to pandas' merge."""

import numpy as np
import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import (
    assert_same_dataset,
    decoded,
    kinds,
    load,
    load_whole,
    read_all,
    save,
    warnings,
    with_label,
)


def join(folder, content, key="user", name="users.csv", **settings):
    return {"path": save(folder, content, name), "key": key, **settings}


def test_the_dataset_is_that_of_the_table_joined_beforehand(tmp_path):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            name: random.integers(size, size=500)
            for name, size in {"user": 40, "item": 30, "shop": 2, "click": 2}.items()
        }
    )
    users = pd.DataFrame({"id": random.permutation(36), "age": random.integers(18, 70, 36)})
    items = pd.DataFrame(
        {"item": range(30), "maker": random.integers(6, size=30), "tags": ["a|b", "b|c|d", "e"] * 10}
    )
    makers = pd.DataFrame({"maker": range(5), "land": list("xyzxy")})
    stock = (
        log[["shop", "item"]]
        .drop_duplicates()[3:]
        .assign(price=lambda rows: random.random(len(rows)).round(2))
    )
    users.to_csv(tmp_path / "users.csv.gz")  # with its index
    items.to_parquet(tmp_path / "items.parquet")
    makers.to_json(tmp_path / "makers.jsonl", orient="records", lines=True)
    stock.to_csv(tmp_path / "stock.csv", sep=";", decimal=",", index=False)
    log.to_csv(tmp_path / "log.csv", index=False)
    joins = ["users.csv.gz:user=id", "items.parquet:Item", "makers.jsonl:maker", "stock.csv:shop,item"]
    joined = load_dataset(DataConfig(path=tmp_path / "log.csv", joins=[f"{tmp_path}/{one}" for one in joins]))
    whole = log
    for table in (users.rename(columns={"id": "user"}), items, makers, stock):
        whole = whole.merge(table, how="left")
    assert_same_dataset(joined, load_dataset(DataConfig(), table=whole.convert_dtypes()))
    shares = whole[["age", "tags", "land", "price"]].isna().mean()
    assert joined.summary.unmatched == dict(zip(["user", "item", "maker", "shop,item"], shares, strict=True))
    line = int(whole["age"].isna().argmax())
    assert f"in the table for 'user', such as '{log['user'][line]}' at line {line + 2}." in warnings(joined)


def test_keys_match_as_ids_do(tmp_path):
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    users = ["user,plan", "7.0,a", "007,b", f"{uuid.upper()},c", "cafe\u0301,d", ",e", "NA,f", "NULL,g"]
    log = with_label(user=["7", " 7 ", "007", "07", uuid, "café", "", "NA"])
    dataset = load_whole(tmp_path, log, joins=[join(tmp_path, users)])
    assert decoded(dataset, "plan") == ["a", "a", "b", "", "c", "d", "", "f"]
    assert "Rows without a key are left out: 2 (first at line 6)" in warnings(dataset)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (
            ["A title", "user,a", "1,x", ",x", "7,y", "7.0,z", "1,x"],
            {},
            "line 6: the key '7' of 'user' is already at line 5, and 1 more",
        ),
        (["id,a", "1,x"], {}, "no column 'user'.*user=NAME"),
        (["user", "1"], {}, "no column besides its key"),
        (["user,a"], {}, "has no rows"),
        (["user,a", "1,x", "2,x,y", "3,z"], {}, r"line 3.*data\.joins\.0\.skip_bad_rows"),
        ("user,a\n1,é\n".encode("cp1252"), {}, r"data\.joins\.0\.encoding"),
        (["user,sold", "1,1", "2,0"], {"label": "sold"}, "cannot be the label"),
    ],
)
def test_refusals(tmp_path, table, settings, message):
    with pytest.raises(AutoCTRError, match=message):
        load(tmp_path, with_label(user=[1, 2] * 20), joins=[join(tmp_path, table)], **settings)


def test_a_taken_name_gets_the_key_in_front(tmp_path):
    log = with_label(user=[1, 2, 1, 2], friend=[2, 2, 1, 1], land=list("abba"))
    users = ["user,Land,plan", "1,x,free", "2,y,paid"]
    dataset = load_whole(tmp_path, log, joins=[join(tmp_path, users), join(tmp_path, users, "friend=user")])
    found = {name: "".join(one[0] for one in decoded(dataset, name)) for name in list(kinds(dataset))[4:]}
    assert found == {"user.Land": "xyxy", "plan": "fpfp", "friend.Land": "yyxx", "friend.plan": "ppff"}
    assert decoded(dataset, "land") == list("abba")
    assert "'Land' is called 'user.Land'" in "".join(dataset.summary.notes)


def test_a_table_keeps_its_own_decimal_mark_and_date_order(tmp_path):
    users = ["user;spent;since", "1;1.234;03/13/2024", "2;2,5;03/04/2024", "3;7;03/09/2024"]
    log = with_label(user=[1, 2, 3] * 2, bid=["1.234", "1.5"] * 3)
    columns = {"spent": "numeric", "since": "time"}
    dataset = load_whole(tmp_path, log, joins=[join(tmp_path, users)], decimal=".", columns=columns)
    assert decoded(dataset, "spent")[:3] == [1234, 2.5, 7] and decoded(dataset, "bid")[0] == 1.234
    rows = read_all(
        dataset.encoder, tmp_path / "log.csv", overrides={"decimal": ".", "date_format": "day_first"}
    )
    np.testing.assert_array_equal(rows.values, dataset.train.values)
    np.testing.assert_array_equal(rows.ids, dataset.train.ids)


def test_only_the_columns_in_use_are_read_and_stored(tmp_path):
    users = ["user,plan,same,essay", f"1,a,x,{'z' * 100_001}", "2,b,x,z"]
    joins = [join(tmp_path, users), join(tmp_path, ["shop,size", "1,x"], "shop", "shops.csv")]
    log = with_label(user=[1, 2, 2, 1], shop=[1] * 4)
    dataset = load_whole(tmp_path, log, joins=joins, ignore=["essay", "user"])
    assert [table.to_arrow().to_pydict() for table in dataset.encoder.side_tables] == [
        {"user": ["1", "2"], "plan": ["a", "b"]},
        {"shop": []},
    ]
    assert decoded(dataset, "plan", read_all(dataset.encoder, [{"user": 2}, {"user": 1}])) == ["b", "a"]


def test_the_fingerprint_follows_a_table_s_content_and_not_its_path(tmp_path):
    def fingerprint(content, name):
        joins = [join(tmp_path, ["user,a", "1,x", content], name=name)]
        return load_whole(tmp_path, with_label(user=[1, 2, 2, 1]), joins=joins).fingerprint

    assert fingerprint("2,y", "a.csv") == fingerprint("2,y", "b.csv") != fingerprint("2,z", "b.csv")


def test_the_logs_own_day_orders_the_rows_though_a_tables_date_has_more_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    days = pd.date_range("2024-03-01", periods=20).repeat(25)
    log = pd.DataFrame({"day": days, "user": random.integers(200, size=500), "click": np.arange(500) % 2})
    users = pd.DataFrame({"user": range(200), "signed_up": pd.date_range("2020-01-01", periods=200)})
    users.to_csv("users.csv", index=False)
    log.to_csv("log.csv", index=False)
    for named, expected in ((None, "day"), ("signed_up", "signed_up")):
        dataset = load_dataset(DataConfig(path="log.csv", joins=["users.csv:user"], time=named))
        assert f"'{expected}'" in dataset.summary.split


@pytest.mark.parametrize(("ours", "theirs"), [(["True", "False"], [1, 0]), ([1, 0], ["yes", "no"])])
def test_a_flag_in_a_key_matches_however_it_is_spelt(tmp_path, ours, theirs):
    table = {"site": list("aabb"), "mobile": theirs * 2, "floor": [0.5, 1.5, 2.5, 3.5]}
    log = with_label(site=list("aabb") * 2, mobile=ours * 4)
    dataset = load_whole(tmp_path, log, joins=[join(tmp_path, table, ["site", "mobile"])])
    assert list(decoded(dataset, "floor")) == table["floor"] * 2
