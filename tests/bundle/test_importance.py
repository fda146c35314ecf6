"""Permutation importance, against shuffling the log itself."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.bundle.bundle import encoder_of
from autoctr.bundle.importance import RowSample, derived_cells, permutation_importance
from autoctr.cli import main
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.stream import EncodedChunk
from tests.formats.test_samples import SCORES, V1
from tests.nn.helpers import make_schema, random_rows


def log(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.choice(list("abcde"), rows) for name in ("user", "item", "noise")})
    frame["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.sort(random.integers(10**6, size=rows)), "s"
    )
    frame["price"] = random.normal(size=rows)
    logits = frame["price"] + (frame["item"] == "a") + (frame["at"].dt.hour < 12)
    return frame.assign(click=(random.random(rows) < expit(logits - 1)).astype(int))


@pytest.mark.slow
def test_evaluate_gives_the_loss_from_shuffling_a_column_of_the_log(tmp_path, capsys):
    autoctr.train("lr", log(4000, 0), label="click").save(tmp_path / "model")
    bundle, fresh = autoctr.load(tmp_path / "model"), log(3000, 1)
    found, intact = bundle.evaluate(fresh, importance=True).importance, bundle.evaluate(fresh).metrics["auc"]
    order = np.random.default_rng(0).permutation(3000)
    assert next(iter(found.losses)) == "price" and set(found.losses) == set(fresh) - {"click"}
    for column, loss in found.losses.items():
        shuffled = fresh.assign(**{column: fresh[column].to_numpy()[order]})
        assert loss.loss == pytest.approx(
            intact - roc_auc_score(fresh.click, bundle.predict(shuffled)), abs=1e-6
        )

    fresh.to_parquet(tmp_path / "fresh.parquet")
    for flags in ([], ["--json"]):
        with pytest.raises(SystemExit):
            main(
                ["evaluate", str(tmp_path / "model"), str(tmp_path / "fresh.parquet"), "--importance", *flags]
            )
    *text, last = capsys.readouterr().out.splitlines()
    assert any(line.split()[:2] == ["price", f"{found.losses['price'].loss:+.4f}"] for line in text)
    assert json.loads(last)["importance"]["losses"]["price"] == pytest.approx(
        dict(zip(("loss", "low", "high"), found.losses["price"], strict=True))
    )


@pytest.mark.slow
def test_crosses_histories_and_joined_columns_move_with_their_columns(tmp_path):
    pd.DataFrame({"item": list("abcde"), "brand": list("xxyyz")}).to_csv(tmp_path / "items.csv", index=False)
    data = {
        "crosses": {"pair": ["user", "noise"]},
        "histories": {"seen": {"user": "user", "item": "item", "length": 2}},
        "joins": [{"path": str(tmp_path / "items.csv"), "key": "item"}],
    }
    plan = encoder_of(autoctr.train({"data": data, "model": "lr"}, log(500, 0), label="click")).plan
    ids = {field.name: ("ids", place) for place, field in enumerate(plan.fields.categorical)}
    (cross,) = (ids[field.name] for field in plan.fields.categorical if field.is_cross)
    cells, history = derived_cells(plan), {("sequences", 0), ("sequences", 1)}
    assert set(cells) == {"user", "item", "noise", "at", "price", "brand"}
    assert cells["noise"] == {ids["noise"], cross} and cells["user"] == {ids["user"], cross, *history}
    assert cells["item"] == {ids["item"], ids["brand"], *history} and history < cells["at"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCORES)
def test_every_kind_of_stored_bundle_has_importances(kind):
    bundle = autoctr.load(V1 / "bundles" / kind)
    found = bundle.evaluate(V1 / "rows.csv", importance=True).importance
    assert set(found.losses) == set(encoder_of(bundle).plan.feature_columns)
    assert any(loss.loss for loss in found.losses.values())


def test_importance_weighs_sampled_non_clicks_as_the_metrics_do():
    config = {"model": {"kind": "gbdt", "rounds": 20, "learning_rate": 0.3}, "train": {"stop_on": "logloss"}}
    bundle, fresh = autoctr.train(config, log(600, 0)), log(4000, 1)
    whole = pd.concat([fresh, *[fresh[fresh.click == 0]] * 9])
    sampled = bundle.evaluate(fresh, reading={"source_negative_rate": 0.1}, importance=True)
    expected = bundle.evaluate(whole, importance=True).importance.losses["price"].loss
    assert sampled.importance.losses["price"].loss == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_a_log_of_counts_has_the_importance_of_its_impressions():
    random = np.random.default_rng(0)
    is_top = random.random(1000) < 0.5  # half of the lines, but few of the impressions
    shown = np.where(is_top, 1, 40)
    clicks = random.binomial(shown, np.where(is_top, 0.6, 0.05))
    counts = pd.DataFrame({"slot": np.where(is_top, "top", "side"), "shown": shown, "click": clicks})
    config = {"model": {"kind": "gbdt", "rounds": 20, "learning_rate": 0.3}, "train": {"stop_on": "logloss"}}
    bundle = autoctr.train(config | {"data": {"impressions": "shown"}}, counts, label="click")
    found = bundle.evaluate(counts, importance=True, include_learnt=True)
    chances, rate = bundle.predict(counts), clicks.sum() / shown.sum()
    shuffled = np.average(-rate * np.log(chances) - (1 - rate) * np.log1p(-chances), weights=shown)
    _, low, high = found.importance.losses["slot"]
    assert 0 < low < shuffled - found.metrics["logloss"] < high < 0.08
    assert found.importance.rows == found.rows == 1000


def test_columns_that_stand_in_for_each_other_are_not_all_droppable():
    schema, random = make_schema((), numeric=5), np.random.default_rng(0)
    values = random.normal(size=(5000, 5))
    values[:, :3] = values[:, :1]  # three copies, of which the model takes the median
    labels = (random.random(5000) < expit(values[:, 0] + values[:, 3])).astype(np.uint8)
    rows = replace(random_rows(make_schema((3,), numeric=5), 5000), values=values, labels=labels)
    model = SimpleNamespace(logits=lambda rows: np.median(rows.values[:, :3], 1) + rows.values[:, 3])
    plan = EncodingPlan.model_construct(fields=schema, inputs={}, histories={})
    found = permutation_importance(model, rows, plan, "auc")
    assert [name for name, loss in found.losses.items() if loss.loss] == ["n3"]
    assert found.droppable and len({"n0", "n1", "n2"} & set(found.droppable)) < 2
    shuffles = (
        replace(rows, values=np.c_[values[:, :3], random.permutation(values[:, 3])]) for _ in range(20)
    )
    shuffled = np.mean([roc_auc_score(labels, model.logits(one)) for one in shuffles])
    assert (
        found.losses["n3"].low
        < roc_auc_score(labels, model.logits(rows)) - shuffled
        < found.losses["n3"].high
    )


def test_columns_that_were_lucky_on_these_rows_are_not_called_droppable():
    weights, random = np.r_[1.5, np.full(80, 0.04)], np.random.default_rng(0)
    plan = EncodingPlan.model_construct(fields=make_schema((), numeric=81), inputs={}, histories={})
    model = SimpleNamespace(logits=lambda rows: rows.values @ weights)
    values = random.normal(size=(60_000, 81))
    chances = expit(values @ weights)

    def expected_auc(logits):
        return roc_auc_score(
            np.repeat([1, 0], 60_000), np.tile(logits, 2), sample_weight=np.r_[chances, 1 - chances]
        )

    noise = (values[::-1] - values)[:, 1:10] @ weights[1:10]
    assert expected_auc(chances) - expected_auc(values @ weights + noise) > 0.001, (
        "nine columns cost too much"
    )
    blank = random_rows(make_schema((3,), numeric=81), 1000)
    for part in np.arange(4000).reshape(4, -1):
        rows = replace(
            blank, values=values[part], labels=(random.random(1000) < chances[part]).astype(np.uint8)
        )
        assert len(permutation_importance(model, rows, plan, "auc").droppable) < 9


@pytest.mark.parametrize("metric", ["auc", "group_auc"])
def test_a_long_stream_is_sampled_evenly_and_in_whole_groups(metric):
    hashes = np.random.default_rng(0).integers(2**62, size=1000)
    rows = random_rows(make_schema((3,), numeric=1), 10_000)
    rows = replace(rows, values=np.arange(10_000.0)[:, None], groups=np.tile(hashes, 10))
    sample = RowSample(metric, 1000)
    chunks = (EncodedChunk(rows[at : at + 700], None) for at in range(0, 10_000, 700))
    assert sum(len(chunk.rows) for chunk in sample.watching(chunks)) == 10_000
    assert sample.source_rows.tolist() == sample.rows.values[:, 0].tolist()
    assert len(sample.rows) == 1000 and sample.rows.values.mean() == pytest.approx(5000, rel=0.06)
    assert (len(set(sample.rows.groups)) == 100) == (metric == "group_auc")
