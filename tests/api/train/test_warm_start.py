from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import autoctr
from autoctr.api.warm_start import open_warm_start
from autoctr.bundle.bundle import encoder_of, model_of
from autoctr.config.document import dump_yaml
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from autoctr.inputs import gather_inputs
from autoctr.learners.calibration import NO_CHANGE
from autoctr.learners.trees.leaf_regression import update_regression
from tests.api.train.days import DATA, QUICK, RECIPES, config, day
from tests.nn.helpers import make_schema, random_rows

TODAY = day(1)


@cache
def yesterday(kind):
    return autoctr.train(config(kind), day(0))


def grown(bundle, log=TODAY, **overrides):
    """The dataset, whose training rows are all of `log`, and the model that training would start from."""
    inputs = gather_inputs(log, None, log, None, overrides | {"data.find_copies": False}, None, ())
    start, settings = open_warm_start(bundle, None, inputs)
    dataset = load_dataset(settings.data, start.base_encoder, **inputs.tables)
    return dataset, start.model_for(settings, dataset)


def scores(dataset, model, log):
    (chunk,) = dataset.encoder.read(log)
    return expit(model.logits(chunk.rows))


def reversed_clicks(rows):
    return day(0, rows).assign(
        click=lambda log: 1 - log.click, shown=lambda log: log.shown + pd.Timedelta("1s")
    )


def without_histories(recipe):
    return recipe | {"data": DATA | {"histories": {}}}


MANY_TABLES = {
    "embedding": {"dim": 3},
    "towers": {"a": {"block": "linear"}, "b": {"block": "ffm", "dim": 2}, "c": {"block": "fm"}},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [RECIPES["network"], {"model": MANY_TABLES, "train": QUICK}, RECIPES["gbdt"], RECIPES["gbdt_lr"]],
    ids=["network", "several tables", "gbdt", "gbdt_lr"],
)
def test_before_it_trains_the_grown_model_scores_old_and_new_values_as_yesterdays_did(recipe):
    bundle, rows = (
        autoctr.train(without_histories(recipe), day(0, 500)),
        pd.concat([day(0, 200), day(1, 200)]),
    )
    dataset, model = grown(bundle)
    old_items, new_items = (one.vocabularies["item"].values for one in (encoder_of(bundle), dataset.encoder))
    assert len(new_items) == 45 and new_items[:30] != old_items
    np.testing.assert_allclose(scores(dataset, model, rows), bundle.predict(rows), rtol=1e-5)


@pytest.mark.slow
def test_carried_statistics_score_known_values_as_before():
    recipe = {"model": {"preset": "fm", "statistics": {"pairs": 100}}, "train": QUICK}
    bundle = autoctr.train(recipe | {"data": {"min_count": 1, "find_copies": False}}, day(0), valid=day(0))
    np.testing.assert_allclose(scores(*grown(bundle), day(0)), bundle.predict(day(0)), rtol=1e-4)


def test_trees_take_a_value_that_is_no_longer_among_the_commonest_as_rare(monkeypatch):
    monkeypatch.setattr("autoctr.features.sequence_counts.COUNTED_VALUES", 8)
    recipe = {"model": RECIPES["gbdt"]["model"] | {"max_categories": 31}}
    bundle = autoctr.train(
        recipe, day(0), overrides={"data.columns": {"tags": "multi"}, "data.ignore": ["user"]}
    )
    rows = day(0, 300)
    dataset, model = grown(bundle, day(5, 5000))
    assert dataset.encoder.vocabularies["item"].values[:30].to_pylist()[-1] in set(day(5).item)
    forgotten = rows.assign(item="other", tags="other|other")
    np.testing.assert_allclose(scores(dataset, model, rows), bundle.predict(forgotten), rtol=1e-5)


def test_counts_add_up_and_order_the_ids_while_quantiles_stay():
    first = day(0)
    bundle = autoctr.train(config("gbdt", find_copies=False), first, valid=first)
    dataset, _ = grown(bundle, TODAY.assign(price=TODAY.price + 5))
    both = pd.concat([first, TODAY])
    for name, cells in (("item", both["item"]), ("tags", both.tags.str.split("|").explode())):
        values, counts = dataset.encoder.vocabularies[name].values, dataset.schema.vocabularies[name].counts()
        assert dict(zip(values.to_pylist(), counts, strict=True)) == Counter(cells)
        assert (np.diff(counts) <= 0).all()
    assert dataset.schema.numeric == encoder_of(bundle).schema.numeric


def test_histories_reach_back_into_yesterday():
    first = day(0)
    dataset, _ = grown(autoctr.train(config("gbdt", find_copies=False), first, valid=first))
    clicks, items = pd.concat([first, TODAY]).query("click == 1"), dataset.encoder.vocabularies["item"].values
    for row, steps in zip(TODAY[:60].itertuples(), dataset.train.sequences[:, -3:], strict=False):
        wanted = clicks["item"][(clicks.user == row.user) & (clicks.shown < row.shown)].tolist()[-3:]
        assert [items[step - 1].as_py() for step in steps if step > 0] == wanted


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["network", "gbdt", "statistics", "ensemble"])
def test_it_learns_the_new_items_and_keeps_those_that_today_lacks(kind, tmp_path):
    before, old, new = yesterday(kind), day(0, 700), day(2, 700)
    untouched = before.predict(old)
    autoctr.train(data=day(2), start_from=before, output=tmp_path / "model")
    after = autoctr.load(tmp_path / "model")
    np.testing.assert_array_equal(before.predict(old), untouched)

    def auc(bundle, rows):
        return bundle.evaluate(rows, include_learnt=True).metrics["auc"]

    assert auc(after, new) > auc(before, new) + 0.1
    assert auc(after, old) > 0.75


def test_the_regression_follows_a_change_under_the_same_trees():
    before, log = yesterday("gbdt_lr"), reversed_clicks(1500)
    after = autoctr.train(data=log, start_from=before)
    assert after.parameter_count == before.parameter_count
    assert after.metrics["test_at_start"]["auc"] < 0.3 and after.metrics["test"]["auc"] > 0.7


@pytest.mark.slow
def test_strong_l2_does_not_erase_an_id_that_today_lacks():
    before = autoctr.train(
        "lr",
        day(0),
        overrides={"train.embedding_l2": 0.01, "train.learning_rate": 0.05, "train.calibrate": False},
    )
    after = autoctr.train(data=day(2), start_from=before)
    rows = pd.concat([day(0)[:1]] * 2).assign(item=["i0", "i1"])
    gaps = [np.diff(np.log(one.predict(rows) / (1 - one.predict(rows))))[0] for one in (before, after)]
    assert gaps[0] > 0.5 and gaps[1] == pytest.approx(gaps[0], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["network", "gbdt", "gbdt_lr"])
@pytest.mark.parametrize("refit", [False, True])
def test_rows_that_only_do_harm_leave_the_model_as_it_was(kind, refit, recwarn):
    before, valid = autoctr.train(without_histories(RECIPES[kind]), day(0)), day(0, 600)
    harmful = reversed_clicks(1000)
    after = autoctr.train(
        data=harmful,
        valid=valid,
        start_from=before,
        refit=refit,
        overrides={"train.stop_on": "logloss", "train.calibrate": False},
    )
    assert any("did not improve" in str(one.message) for one in recwarn)
    assert model_of(before).calibrator != NO_CHANGE
    model_of(before).calibrator = NO_CHANGE  # as `calibrate: false` asks
    np.testing.assert_allclose(after.predict(valid), before.predict(valid), rtol=1e-5)


def test_the_updated_regression_is_at_the_minimum_of_its_objective():
    random, rows = np.random.default_rng(0), random_rows(make_schema((3,)), 200)
    nodes = random.integers(4, size=(200, 2)).astype(np.int32)
    earlier = {"leaf_weights": random.normal(size=(2, 4)), "intercept": np.array([0.3])}
    found, _ = update_regression(earlier, nodes, rows, c=0.2)
    weights = found["leaf_weights"]
    errors = expit(weights[0, nodes[:, 0]] + weights[1, nodes[:, 1]] + found["intercept"]) - rows.clicks
    assert errors.sum() == pytest.approx(0, abs=0.02)
    for (tree, node), weight in np.ndenumerate(weights):
        pull = (weight - earlier["leaf_weights"][tree, node]) / 0.2
        assert errors[nodes[:, tree] == node].sum() + pull == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("network", {"data": None}, "Give them with --data"),
        ("network", {"data": TODAY.drop(columns="site")}, "lacks the column 'site'"),
        ("network", {"label": "site"}, "would change data.label"),
        ("network", {"overrides": {"model.embedding.dim": 8}}, "would change model.embedding.dim"),
        ("network", {"overrides": {"data.negative_rate": 0.5}}, "would change data.negative_rate"),
        ("network", {"config": config("gbdt")}, "would change model.kind"),
        ("gbdt_lr", {"overrides": {"model.max_depth": 2}}, "would change model.max_depth"),
        (
            "ensemble",
            {"overrides": {"model.members.1.model.statistics.pairs": 3}},
            "members.1.model.statistics",
        ),
    ],
)
@pytest.mark.slow
def test_a_change_to_the_model_or_its_columns_is_refused(kind, arguments, message):
    with pytest.raises(AutoCTRError, match=message):
        autoctr.train(**{"data": TODAY, "start_from": yesterday(kind)} | arguments)


def test_weights_that_are_found_by_a_hash_of_ids_are_refused():
    bundle = autoctr.train("poly2", day(0, 300), overrides={"train.epochs": 1})
    with pytest.raises(AutoCTRError, match="cannot be continued: its Poly2 block"):
        autoctr.train(data=TODAY, start_from=bundle)


@pytest.mark.slow
def test_a_daily_job_updates_one_folder(run):
    Path("tiny.yaml").write_text(dump_yaml(config("ensemble")))
    for number in range(3):
        log = day(number).assign(shown=lambda log: log.shown.dt.strftime("%d/%m/%Y %H:%M:%S"))
        log[log.columns[:: -1 if number else 1]].to_csv(f"{number}.csv", index=False)
    run("train tiny.yaml --data 0.csv --test 1.csv -o model --set data.date_format=day_first")
    text = run("train --from model --data 1.csv -o model --refit --label Click")
    assert "item 15" in text and "at the start: AUC" in text and "Warning: The data" not in text
    found = run("train --from model --data 2.csv -o model --json")
    assert found["test"]["auc"] > found["test_at_start"]["auc"]
    assert autoctr.load("model").evaluate(day(0), include_learnt=True).metrics["auc"] > 0.75
    assert "stays as it is" in run("train --from model --data 2.csv -o model")
    assert "Give a config" in run("train --data 2.csv -o model", status=1)
