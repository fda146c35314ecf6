import pickle

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.estimator_checks import check_estimator

import autoctr
from autoctr import AutoCTRError, CTRClassifier
from tests.logs import TINY_CONFIG, simulated_frame

FRAME = simulated_frame()
X, Y = FRAME.drop(columns="click"), FRAME["click"]
TREES = {"model": {"kind": "gbdt", "rounds": 10, "learning_rate": 0.5, "min_child_weight": 0, "l2": 1}}


@pytest.mark.slow
def test_it_gives_what_train_gives():
    classifier = CTRClassifier(TINY_CONFIG, random_state=3).fit(X, Y)
    bundle = autoctr.train(TINY_CONFIG, FRAME, label="click", seed=3, overrides={"data.test_share": 0})
    np.testing.assert_array_equal(classifier.predict_proba(X)[:, 1], bundle.predict(X))
    copied = pickle.loads(pickle.dumps(classifier))  # as joblib does for n_jobs
    np.testing.assert_array_equal(copied.predict_proba(X), classifier.predict_proba(X))


@pytest.mark.slow
def test_cross_validation_of_a_pipeline():
    columns = make_column_transformer((OrdinalEncoder(), ["site", "device"]), remainder="passthrough")
    classifier = CTRClassifier(TINY_CONFIG, overrides={"data.columns.x0": "categorical"})
    assert cross_val_score(make_pipeline(columns, classifier), X, Y, cv=3, scoring="roc_auc").min() > 0.8


def test_random_state_seeds_the_split_and_every_member_of_an_ensemble():
    blend = {"model": {"kind": "ensemble", "members": [TREES, TREES | {"train": {"seed": 1}}]}}
    config = CTRClassifier(blend, random_state=3).fit(X, Y).bundle_.config
    assert config.data.seed == 3 and [one.train.seed for one, _ in config.members()] == [3, 4]


def test_a_grid_search_tells_configs_apart():
    grid = {"overrides": [{"data.ignore": ["site"]}, {"data.ignore": ["device"]}]}
    search = GridSearchCV(CTRClassifier(TREES), grid, cv=2, scoring="roc_auc").fit(X, Y)
    assert search.best_params_ == {"overrides": {"data.ignore": ["device"]}}


@pytest.mark.parametrize("table", [pl.from_pandas(X), X.to_numpy(), X.set_axis(range(3), axis=1)], ids=type)
def test_other_tables_and_text_classes(table):
    names = np.where(Y, "bought", "left")  # sorted, the click comes first
    classifier = CTRClassifier(TREES).fit(table, names)
    assert list(classifier.classes_) == ["bought", "left"] and classifier.score(table, names) > 0.75
    assert roc_auc_score(Y, classifier.predict_proba(table)[:, 0]) > 0.8


def test_a_shuffled_index_and_a_feature_called_label_do_not_matter():
    shuffled = FRAME.sample(frac=1, random_state=0)
    features = shuffled.drop(columns="click").rename(columns={"site": "label"})
    assert CTRClassifier(TREES).fit(features, shuffled["click"]).score(features, shuffled["click"]) > 0.75


def test_the_device_reaches_training():
    assert CTRClassifier(TREES, device="cpu").fit(X, Y).bundle_.config.train.device == "cpu"


def test_weights_count():
    plain, weighted = (CTRClassifier(TREES).fit(X, Y, weights) for weights in (None, np.where(Y, 9, 1)))
    assert weighted.predict_proba(X)[:, 1].mean() > plain.predict_proba(X)[:, 1].mean() + 0.15


def test_an_exported_config_works_without_its_file(tmp_path):
    FRAME.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "best.yaml").write_text(autoctr.train(TREES, tmp_path / "log.csv").config.to_yaml())
    (tmp_path / "log.csv").unlink()
    assert CTRClassifier(tmp_path / "best.yaml").fit(X, Y).score(X, Y) > 0.75


def test_a_column_that_gives_the_label_away_is_used_only_if_declared():
    leaking = X.assign(score=Y + X["price"] / 100)
    with pytest.warns(autoctr.AutoCTRWarning, match="'score' gives the label .* away"):
        assert CTRClassifier(TREES).fit(leaking, Y).score(leaking, Y) < 0.9
    with pytest.warns(autoctr.AutoCTRWarning, match="'score' may give the label"):
        kept = CTRClassifier(TREES, overrides={"data.columns.score": "numeric"}).fit(leaking, Y)
    assert kept.score(leaking, Y) > 0.98


def test_misuse_is_refused():
    fitted = CTRClassifier(TREES).fit(X, Y)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(X[["price", "site", "device"]])
    with pytest.raises(ValueError, match="binary"):
        clone(fitted).fit(X, X["device"])
    with pytest.raises(TypeError, match="Sparse"):
        clone(fitted).fit(csr_array(X[["price"]].to_numpy()), Y)
    with pytest.raises(AutoCTRError, match=r"data\.label has no effect"):
        CTRClassifier(TREES, overrides={"data.label": "site"}).fit(X, Y)


@pytest.mark.slow
def test_scikit_learns_own_checks(monkeypatch):
    """Their columns separate the classes perfectly, which in a click log would be a leak."""
    monkeypatch.setattr("autoctr.data.preprocessing.left_out.find_leaks", lambda *_: {})
    excused = {"check_sample_weight_equivalence_on_dense_data": "repeating rows changes the validation split"}
    results = check_estimator(
        CTRClassifier(TREES), expected_failed_checks=excused, on_fail=None, on_skip=None
    )
    failed = {one["check_name"]: str(one["exception"])[:200] for one in results if one["status"] == "failed"}
    assert len(results) > 30 and not failed, "\n".join(map(str, failed.items()))
