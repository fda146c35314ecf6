"""A simulated log of requests, from training to evaluation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.serving.export import export_bundle

pytestmark = pytest.mark.filterwarnings("ignore:The validation rows have only")
TREES = {"model": {"kind": "gbdt", "rounds": 8, "learning_rate": 0.4}, "train": {"listwise": 0.5}}
NETWORK = {"model": {"preset": "fm"}, "train": {"listwise": 0.5, "epochs": 2, "learning_rate": 0.05}}


def requests_log(count, seed):
    random, numbers = np.random.default_rng(seed), np.repeat(np.arange(count), 5)
    items = random.integers(12, size=5 * count)
    return pd.DataFrame(
        {
            "request_id": [f"r{seed}-{one}" for one in numbers],
            "user": [f"u{one}" for one in random.integers(60, size=count)[numbers]],
            "item": [f"i{one}" for one in items],
            "price": random.random(5 * count),
            "slot": np.tile(np.arange(5), count),
            "click": (random.random(5 * count) < items / 20).astype(int),
        }
    )


LOG, FRESH = requests_log(400, 0), requests_log(150, 1)


def mean_auc_within(column, bundle):
    parts = [
        one for _, one in FRESH.assign(p=bundle.predict(FRESH)).groupby(column) if one.click.nunique() > 1
    ]
    return np.average([roc_auc_score(one.click, one.p) for one in parts], weights=list(map(len, parts)))


def test_the_ranking_within_requests_is_measured_without_a_setting():
    bundle = autoctr.train(TREES, LOG)
    within = mean_auc_within("request_id", bundle)
    assert {"group_auc", "ndcg", "mrr"} <= bundle.metrics["test"].keys()
    assert bundle.evaluate(FRESH).metrics["group_auc"] == pytest.approx(within)
    by_user = bundle.evaluate(FRESH, group="user").metrics
    assert by_user["group_auc"] == pytest.approx(mean_auc_within("user", bundle))
    assert by_user["request_auc"] == pytest.approx(within)
    compared = autoctr.compare(bundle, FRESH.assign(old=0.3), against="old")
    assert (compared.group, compared.metrics["group_auc"].new) == ("user", pytest.approx(within))
    with pytest.warns(UserWarning, match="'request_id' is absent"):
        assert "group_auc" not in bundle.evaluate(FRESH.drop(columns="request_id")).metrics


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "data"),
    [(TREES, {"negative_rate": 0.5}), (TREES, {"position": "slot"}), (NETWORK, {"position": "slot"})],
)
def test_a_listwise_model_is_refitted_and_updated(config, data):
    bundle = autoctr.train(config | {"data": data}, LOG, refit=True)
    updated = autoctr.train(data=requests_log(400, 2), start_from=bundle)
    metrics = updated.evaluate(FRESH).metrics
    assert metrics["group_auc"] > 0.65 and metrics["predicted_over_observed"] == pytest.approx(1, abs=0.2)


def test_exported_trees_score_as_their_bundle(tmp_path):
    bundle, rows = autoctr.train(TREES, LOG), FRESH[["user", "item", "price", "slot"]][:7]
    export_bundle(bundle, tmp_path / "export")
    assert autoctr.Scorer(tmp_path / "export").score(rows) == pytest.approx(bundle.predict(rows), abs=1e-5)
