"""Several labels, from the log to the export, on a simulated funnel."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.bundle.bundle import encoder_of, model_of
from autoctr.config.data import DataConfig
from autoctr.config.transforms import StatisticsConfig
from autoctr.data.dataset import load_dataset
from autoctr.features.statistics import ClickStatistics
from autoctr.learners.calibration import NO_CHANGE
from autoctr.metrics.paired import PairedScorer
from autoctr.serving.export import export_bundle

LABELS = ["click", "purchase", "like"]
DATA = {
    "label": LABELS,
    "outcomes": {"purchase": {"follows": "click"}},
    "metric_weights": {"click": 1, "like": 3},
}
QUICK = {"learning_rate": 0.03, "anneal_epochs": 3, "batch_size": 128}
MODELS = {
    "network": {
        "model": {"preset": "ple", "embedding": {"dim": 4}, "statistics": {}}
        | {"outcomes": {"chained": True, "weighting": "uncertainty", "sharing": {"levels": 1}}},
        "train": QUICK,
    },
    "trees": {"model": {"kind": "gbdt", "rounds": 12, "learning_rate": 0.3, "statistics": {}}},
    "adagrad": {"model": "lr", "train": {"optimizer": "adagrad", "anneal_epochs": 3}},
}


def funnel(rows=3000, seed=0):
    """Clicks go by the user, purchases by the item too, and likes against it. Some likes are not known."""
    random = np.random.default_rng(seed)
    user, item = random.integers(10, size=(2, rows))
    click, bought, like = (random.random(rows) < expit(z) for z in (user / 2 - 2, item / 2 - 2, 1 - item / 2))
    return pd.DataFrame(
        {
            "user": [f"u{one}" for one in user],
            "item": [f"i{one}" for one in item],
            "click": click.astype(int),
            "purchase": np.where(click, bought, np.nan),
            "like": np.where(random.random(rows) < 1 / 3, np.nan, like),
        }
    )


def check(bundle, least_auc=0.7):
    """Every label is learnt, calibrated, and measured on the rows where it is known."""
    rows = funnel(seed=1)
    scores, metrics = bundle.predict(rows[["user", "item"]], all_labels=True), bundle.evaluate(rows).metrics
    for label, own in zip(LABELS, scores.T, strict=True):
        truth = rows[label].fillna(0) if label == "purchase" else rows[label].dropna()
        assert least_auc < metrics[f"auc_{label}"] == pytest.approx(roc_auc_score(truth, own[truth.index]))
        assert own[truth.index].mean() == pytest.approx(truth.mean(), abs=0.06)
    assert metrics["auc"] == pytest.approx((metrics["auc_click"] + 3 * metrics["auc_like"]) / 4)
    np.testing.assert_array_equal(bundle.predict(rows), scores[:, 0])
    return scores


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_is_stored_finished_and_continued(name, tmp_path):
    config = MODELS[name] | {
        "data": DATA,
        "finish": {"kind": "bag", "folds": 2} if name == "trees" else "refit",
    }
    trained = autoctr.train(config, funnel(), output=tmp_path / "model")
    bundle = autoctr.load(tmp_path / "model")
    assert bundle.labels == LABELS and encoder_of(bundle).plan.feature_columns == ["user", "item"]
    np.testing.assert_allclose(check(bundle), check(trained), atol=1e-6)
    check(autoctr.train(data=funnel(1500, seed=2), start_from=bundle))
    with pytest.raises(autoctr.AutoCTRError, match=r"data\.label"):
        autoctr.train(data=funnel(), label=LABELS[::-1], start_from=bundle)


@pytest.mark.slow
def test_a_blend_is_written_and_exported_for_every_label(tmp_path):
    members = [MODELS["network"], MODELS["trees"]]
    bundle = autoctr.train({"data": DATA, "model": {"kind": "ensemble", "members": members}}, funnel())
    scores, rows = check(bundle), funnel(seed=1)[["user", "item"]]
    bundle.predict_to_file(rows, tmp_path / "scores.csv", keep=["user"])
    written = pd.read_csv(tmp_path / "scores.csv")
    assert list(written) == ["user", "probability", *(f"probability_{label}" for label in LABELS)]
    np.testing.assert_allclose(written.iloc[:, 1:], scores[:, [0, 0, 1, 2]], atol=1e-6)
    export_bundle(bundle, tmp_path / "export")
    scorer = autoctr.Scorer(tmp_path / "export")
    assert scorer.labels == LABELS
    np.testing.assert_allclose(scorer.score(rows), scores[:, 0], atol=1e-4)
    ranked = scorer.rank({"user": rows["user"][0]}, [rows["item"][0]], all_labels=True)
    np.testing.assert_allclose(ranked, scores[:1], atol=1e-4)


@pytest.mark.slow
def test_a_search_ranks_by_the_mean_and_shows_every_label(tmp_path, capsys):
    overrides = {f"data.{key}": value for key, value in DATA.items()}
    overrides |= {"search.baselines": ["lr"], "search.seeds": 1, "search.finish": "bag", "search.folds": 2}
    result = autoctr.search(
        "multi_task",
        funnel(),
        trials=3,
        workers=1,
        study=tmp_path / "study",
        overrides=overrides,
        verbose=True,
    )
    for trial, entry in zip(result.study.trials, result.trials, strict=True):
        assert trial.value == pytest.approx((entry.valid["auc_click"] + 3 * entry.valid["auc_like"]) / 4)
    check(result.best, least_auc=0.65)
    assert "AUC purchase" in capsys.readouterr().out
    page = result.report.read_text("utf-8")
    assert "AUC purchase" in page and "are not measured with several labels" in page


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [("adagrad", "adam"), ("adam", "adagrad")])
def test_a_continued_model_keeps_its_optimiser(before, after):
    config = {"model": "lr", "train": {"optimizer": before, "anneal_epochs": 1}, "data": DATA}
    bundle = autoctr.train(config, funnel())
    with pytest.raises(autoctr.AutoCTRError, match=r"several labels.*train\.optimizer"):
        autoctr.train(data=funnel(seed=2), start_from=bundle, overrides={"train.optimizer": after})


@pytest.mark.slow
def test_calibration_can_be_turned_off_for_a_continued_model():
    bundle = autoctr.train(MODELS["trees"] | {"data": DATA}, funnel())
    continued = autoctr.train(data=funnel(seed=2), start_from=bundle, overrides={"train.calibrate": False})
    assert model_of(bundle).calibrator != NO_CHANGE == model_of(continued).calibrator


@pytest.mark.parametrize(
    ("cells", "data", "message"),
    [
        ({"click": 0, "purchase": 1}, {}, "line 9.*'purchase' happened without 'click'"),
        ({"like": "maybe"}, {}, "line 9.*'like' cannot be 'maybe'"),
        ({}, {"columns": {"like": "numeric"}}, "'like' is the label"),
        ({}, {"crosses": {"both": ["user", "like"]}}, "'like' is label"),
        ({}, {"outcomes": {"like": {"positive_from": 2}}}, "both classes of the label 'like'"),
        ({}, {"outcomes": {"like": {"follows": "clack"}}}, "'clack' is not one of the labels"),
        ({}, {"outcomes": {"like": {"follows": "click"}, "click": {"follows": "like"}}}, "follow itself"),
        ({}, {"negative_rate": 0.5}, "one label only"),
    ],
)
def test_bad_labels_get_one_clear_error(cells, data, message, tmp_path):
    rows = funnel(300).astype(object)
    for column, value in cells.items():
        rows.loc[7, column] = value
    rows.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(autoctr.AutoCTRError, match=message):
        autoctr.train({"model": "lr", "data": DATA | data}, tmp_path / "log.csv")


def test_statistics_leave_out_rows_whose_label_is_not_known():
    data = load_dataset(DataConfig(**DATA), table=funnel(600)).training
    found, alone = (
        ClickStatistics.fit(StatisticsConfig(), one, lambda: None, None).transform.apply(one.valid)[
            :, columns
        ]
        for one, columns in ((data, slice(8, 10)), (data.for_label(2), slice(2)))
    )
    np.testing.assert_allclose(found[data.valid.known(2)], alone, atol=0.01)


@pytest.mark.parametrize("metric", ["auc", "logloss", "group_auc"])
def test_two_copies_of_a_label_are_as_uncertain_as_one(metric):
    rows = funnel(600).assign(again=lambda rows: rows["click"], visit=np.arange(600) % 40)
    config = DataConfig(
        label=["click", "again"], metric_weights="equal", group="visit", ignore=["purchase", "like"]
    )
    train = load_dataset(config, table=rows).train
    logits, scorer = np.random.default_rng(0).normal(size=len(train)), PairedScorer(train, metric)
    one, both = scorer.estimate(logits), scorer.estimate(np.column_stack([logits, logits]))
    assert both.score == pytest.approx(one.score)
    assert np.square(both.influence).sum() == pytest.approx(np.square(one.influence).sum())
