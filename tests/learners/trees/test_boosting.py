import itertools
import signal
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.optimize import minimize

import autoctr
from autoctr.config.model import GBDTConfig
from autoctr.data.schema import NumericField, Rows, Vocabulary
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Monitor
from autoctr.learners.fit import fit
from autoctr.learners.trees.features import TreeFeatures
from tests.learners.simulated import additive, changed, pairwise, simulated, train
from tests.logs import simulated_frame
from tests.nn.helpers import make_schema, sigmoid

DATA = simulated(pairwise)
BOTH = pytest.mark.parametrize("kind", ["gbdt", "gbdt_lr"])


def leaves(model, rows):
    return model.booster.predict(model.features.matrix(rows), pred_leaf=True).reshape(len(rows), -1)


@BOTH
@pytest.mark.slow
def test_trees_beat_logistic_regression_on_a_pairwise_signal(kind):
    assert train("lr", DATA).valid["auc"] < 0.56
    assert train(kind, DATA).valid["auc"] > 0.85


@BOTH
def test_only_the_trees_up_to_the_best_round_are_used(kind, monkeypatch):
    curves, boost = {}, xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *given, **named: boost(*given, **named, evals_result=curves))
    result = train({"preset": kind, "patience": 10}, DATA)
    aucs = list(curves["valid"]["auc"])
    best = int(np.argmax(aucs)) + 1
    assert len(aucs) == best + 10
    assert leaves(result.model, DATA.valid).shape[1] == best
    exact = train({"preset": kind, "rounds": best}, DATA)
    np.testing.assert_array_equal(result.model.logits(DATA.valid), exact.model.logits(DATA.valid))


@BOTH
def test_a_single_tree(kind):
    data = simulated(additive)
    result = train({"preset": kind, "rounds": 1, "max_depth": 2, "column_share": 1}, data)
    assert len(np.unique(result.model.logits(data.valid))) == 4 == result.model.parameter_count - 1
    assert result.model.logits(data.valid[:1]).shape == (1,)
    assert result.valid["auc"] > 0.7


@BOTH
def test_a_fit_cut_short_is_reproduced_by_its_config(kind):
    calls = itertools.count(1)
    cut = train(kind, DATA, Monitor(out_of_time=lambda: next(calls) >= 7))
    assert cut.config.model.rounds == 7
    np.testing.assert_array_equal(
        fit(cut.config, DATA).model.logits(DATA.valid), cut.model.logits(DATA.valid)
    )


@pytest.mark.parametrize("model", ["lr", "gbdt", "gbdt_lr"])
@pytest.mark.slow
def test_values_near_a_billion_lose_nothing(model):
    near_zero = simulated(lambda rows: 2 * rows.values[:, 0], make_schema([3], numeric=1))
    field = NumericField(name="n0", quantiles=np.linspace(-2, 2, 257) + 1e9)
    shifted = changed(near_zero, lambda rows: {"values": rows.values + 1e9})
    shifted = replace(shifted, schema=shifted.schema.model_copy(update={"numeric": (field,)}))
    auc = train(model, shifted).valid["auc"]
    assert auc > 0.85
    assert auc == pytest.approx(train(model, near_zero).valid["auc"], abs=0.005)


@BOTH
def test_infinite_and_missing_values_are_told_apart(kind):
    special = np.array([-np.inf, -1, np.nan, 1, 1e308, np.inf])
    data = simulated(lambda rows: np.array([3, -3, 3, -3, 3, 3])[rows.ids[:, 0]], make_schema([6], numeric=1))
    data = changed(data, lambda rows: {"values": special[rows.ids], "ids": 0 * rows.ids})
    probe = Rows(np.zeros((6, 1), np.int32), special[:, None], np.empty((6, 0), np.int32))
    logits = train(kind, data).model.logits(probe)
    assert (logits > logits.mean()).tolist() == [True, False, True, False, True, True]


@pytest.mark.parametrize(
    "signal",
    [
        lambda rows: (rows.sequences[:, :3] == 2).any(1),
        lambda rows: rows.sequences[:, 5] >= 0,
        lambda rows: (rows.sequences[:, 3:] == rows.ids[:, :1]).any(1),
    ],
    ids=["a tag", "a history's length", "the candidate in the history"],
)
def test_trees_read_sequences(signal):
    data = simulated(lambda rows: np.where(signal(rows), 4.0, -4.0), make_schema((9, 3), multi=3, history=4))
    assert train("gbdt", data).valid["auc"] > 0.92


def test_rare_ids_become_unknown_and_hashed_ids_are_folded():
    counted = Vocabulary(size=5, frequencies=((20, 2), (3, 2)))
    schema = make_schema((5, 9)).model_copy(
        update={"vocabularies": {"c0": counted, "c1": Vocabulary(size=9)}}
    )
    rows = Rows(np.array([[2, 3], [3, 5], [1, 8]], np.int32), np.empty((3, 0)), np.empty((3, 0), np.int32))
    matrix = TreeFeatures(GBDTConfig(max_categories=4), schema).matrix(rows)
    assert matrix.get_data().toarray().tolist() == [[2, 3], [0, 1], [1, 0]]
    assert matrix.feature_types == ["c", "c"]


def test_gbdt_lr_is_a_regression_on_one_hot_leaves_of_rows_the_trees_never_saw(monkeypatch):
    stages, matrix = [], TreeFeatures.matrix
    monkeypatch.setattr(TreeFeatures, "matrix", lambda *given: stages.append(given[1]) or matrix(*given))
    numbered = changed(DATA, lambda rows: {"groups": np.arange(len(rows))})
    model = train({"preset": "gbdt_lr", "rounds": 6, "lr_share": 0.25, "lr_c": 0.3}, numbered).model
    boosted, _, held_out, _ = stages  # each stage is followed by the validation rows
    assert len(held_out) == 500
    assert sorted([*boosted.groups, *held_out.groups]) == list(range(2000))

    columns = sorted({pair for row in leaves(model, held_out) for pair in enumerate(row)})

    def one_hot(rows):
        return np.array([[row[tree] == node for tree, node in columns] for row in leaves(model, rows)], float)

    x, y = one_hot(held_out), held_out.clicks

    def objective(w):
        z = x @ w[1:] + w[0]
        errors = 0.3 * (sigmoid(z) - y)
        return 0.3 * (np.logaddexp(0, z) - y * z).sum() + w[1:] @ w[1:] / 2, np.r_[
            errors.sum(), x.T @ errors + w[1:]
        ]

    w = minimize(objective, np.zeros(len(columns) + 1), jac=True).x
    np.testing.assert_allclose(model.raw_logits(DATA.valid), one_hot(DATA.valid) @ w[1:] + w[0], atol=0.02)


def test_the_regression_grows_with_the_trees_leaves_and_not_with_the_depth_allowed():
    tracemalloc.start()
    result = train({"preset": "gbdt_lr", "max_depth": 16, "rounds": 5}, DATA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.valid["auc"] > 0.7
    assert peak < 10_000_000


def test_a_stage_with_a_single_class_is_refused():
    with pytest.raises(UnsuitableModelError, match="single class"):
        train({"preset": "gbdt_lr", "lr_share": 0.0005}, DATA)


@BOTH
def test_thinning_the_validation_rows_keeps_their_few_clicks(kind):
    clicks, others = (np.flatnonzero(DATA.valid.clicks == label) for label in (1, 0))
    valid = DATA.valid[np.r_[others[:1], clicks[:4], np.resize(others, 9995)]]
    result = train({"preset": kind, "max_rows": 2000}, replace(DATA, valid=valid))
    assert result.model.evaluate(DATA.valid)["auc"] > 0.8


def test_logloss_stops_trees_at_the_true_click_rate_after_downsampling():
    kept = DATA.train.clicks.astype(bool) | (np.arange(len(DATA.train)) % 5 == 0)
    data, scores = replace(DATA, train=DATA.train[kept], negative_rate=0.2), []
    model = {"preset": "gbdt", "rounds": 20, "learning_rate": 0.5}
    result = train(model, data, Monitor(on_boosting_round=scores.append), stop_on="logloss", calibrate=False)
    assert -max(scores) == pytest.approx(result.valid["logloss"], abs=1e-5)


def test_bins_from_a_sample_keep_rare_categories_and_score_as_well():
    frame = simulated_frame(6000).assign(shop=lambda own: np.where(own.index < 30, "rare", own.device))
    frame.loc[:29, "click"] = 1
    config = {"data": {"columns": {"shop": "categorical"}}, "train": {"stop_on": "logloss"}}
    whole, sampled = (
        autoctr.train(config | {"model": {"kind": "gbdt", "rounds": 20, "bin_rows": rows}}, frame)
        for rows in (None, 1000)
    )
    gaps = sampled.predict(frame) - whole.predict(frame)
    assert 0 < np.abs(gaps).mean() < 0.04 and abs(gaps[:30].mean()) < 0.02
    assert sampled.metrics["test"]["auc"] == pytest.approx(whole.metrics["test"]["auc"], abs=0.01)


def test_ctrl_c_waits_until_the_rows_are_binned(monkeypatch):
    bin_rows, binned = xgboost.QuantileDMatrix, []

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        binned.append(bin_rows(*arguments, **options))
        return binned[-1]

    monkeypatch.setattr(xgboost, "QuantileDMatrix", interrupted)
    with pytest.raises(KeyboardInterrupt):
        autoctr.train({"model": {"kind": "gbdt", "rounds": 2, "bin_rows": 1000}}, simulated_frame(2000))
    assert len(binned) == 2


def test_added_trees_do_not_raise_the_values_that_an_update_lacks():
    random = np.random.default_rng(0)

    def log(sizes, rates):
        site = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        click = random.random(len(site)) < np.take(rates, site)
        return pd.DataFrame({"site": [f"s{one}" for one in site], "click": click})

    config = {
        "model": {"kind": "gbdt", "rounds": 10, "learning_rate": 0.3},
        "train": {"calibrate": False, "stop_on": "logloss"},
    }
    old = autoctr.train(config, log([200] * 9 + [100], [0.3] * 10))
    new = autoctr.train(data=log([300] * 9, [0.3] * 8 + [0.7]), start_from=old)
    sites = [{"site": "s8"}, {"site": "s9"}]
    raised, lacking = new.predict(sites) - old.predict(sites)
    assert raised > 0.25 and abs(lacking) < 0.1
