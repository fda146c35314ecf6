"""Side tables through the commands, on simulated users, items and events."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::autoctr.errors.AutoCTRWarning")]

JOINS = "--join users.csv:user=id --join items.csv:item --join stock.csv:item"


@pytest.fixture
def tables(command):
    random = np.random.default_rng(0)
    users = pd.DataFrame({"id": range(50), "plan": ["free", "paid"] * 25})
    items = pd.DataFrame({"item": range(40), "colour": random.choice(["red", "blé"], 40)})
    stock = pd.DataFrame({"item": range(40), "price": random.normal(size=40).round(2)})
    events = pd.DataFrame({"user": random.integers(52, size=1400), "item": random.integers(40, size=1400)})
    logit = events["user"] % 2 * 2 + 2 * stock["price"][events["item"]].to_numpy() - 1
    events["click"] = (random.logistic(size=1400) < logit).astype(int)
    tables = {
        "users": users,
        "items": items,
        "stock": stock,
        "events": events[:900],
        "a": events[:400],
        "b": events[400:900],
        "later": events[900:],
    }
    for name, table in (tables | {"newer": stock.assign(price=-stock["price"])}).items():
        table.to_csv(f"{name}.csv", index=False)
    Path("joined.yaml").write_text(
        "{data: {ignore: [user, item]}, model: {kind: gbdt, rounds: 5, min_child_weight: 1}}"
    )
    return tables


def test_a_bundle_keeps_its_tables_and_takes_newer_ones(command, tables):
    command(f"train joined.yaml --data a.csv --data b.csv {JOINS} -o model --refit")
    in_memory = [
        {"path": tables["users"].set_index("id"), "key": "user=id"},
        "items.csv:item",
        {"path": tables["stock"], "key": "item"},
    ]
    expected = autoctr.train("joined.yaml", tables["events"], joins=in_memory, refit=True).predict(
        "events.csv"
    )
    for name in ("users", "items", "stock"):
        Path(f"{name}.csv").unlink()
    scored = command("predict model events.csv -o scores.csv --keep plan --json").json
    assert scored["unmatched"] == {"user": (tables["events"]["user"] >= 50).mean(), "item": 0, "item (2)": 0}
    assert "no match in the table for 'user'" in scored["warnings"][0]
    np.testing.assert_allclose(pd.read_csv("scores.csv")["probability"], expected, atol=1e-6)

    def auc(bundle, more=""):
        return command(f"evaluate {bundle} events.csv --include-learnt --json {more}").json["test"]["auc"]

    assert auc("model") > 0.8 > 0.6 > auc("model", "--join newer.csv:item")
    tables["items"].to_csv("old.csv", index=False, encoding="cp1252")
    assert "data.joins.0.encoding" in command("evaluate model events.csv --join old.csv:item", 1).err
    assert auc("model", "--join old.csv:item --set data.joins.0.encoding=cp1252") == auc("model")
    assert "joins no table by 'shop'" in command("evaluate model events.csv --join newer.csv:shop", 1).err
    tables["users"].rename(columns={"plan": "tier"}).to_csv("users.csv", index=False)
    assert "lacks the column 'plan'" in command("evaluate model events.csv --join users.csv:user", 1).err

    command("train --from model --data later.csv --join newer.csv:item -o next --refit")
    assert auc("next") == auc("next", "--join newer.csv:item")
    tables["stock"].to_csv("stock.csv", index=False)
    assert auc("next") != auc("next", "--join stock.csv:item")
    assert "names no file for the key 'user'" in command("train next/config.yaml -o again", 1).err


def test_a_study_and_its_exported_config(command, tables, monkeypatch):
    assert command(f"inspect events.csv {JOINS} --json").json["unmatched"]["user"] > 0
    search = f"search --space space.yaml --data events.csv {JOINS} --study joined --trials 2 --json"
    found = command(search).json
    command("export joined -o best.yaml")
    assert "price" in str(command("ablate best.yaml --switch data.ignore=price --seeds 2 --json").json)
    assert "is the input" in command("predict joined/best a.csv --join newer.csv:item -o newer.csv", 1).err
    Path("parts/users.csv").write_bytes(Path("users.csv").read_bytes())
    refused = command("train trees.yaml --data a.csv --join parts:user=id -o parts/model", 1)
    assert "lies among the files" in refused.err
    with monkeypatch.context() as patch:
        patch.chdir("parts")
        trained = command("train ../best.yaml -o ../model --json").json
    assert trained["valid"] == found["winner"]["valid"] and "fingerprint" not in str(trained["warnings"])
    Path("stock.csv").write_bytes(Path("newer.csv").read_bytes())
    assert "other data" in command(search, 1).err
