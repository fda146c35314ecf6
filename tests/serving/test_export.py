"""Exported files, scored by the Scorer and by a plain program, against `predict`."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
import xgboost

import autoctr
from autoctr.config.config import load_config
from autoctr.serving import scorer as scorers
from tests.formats.plain_scorer import plain_scorer
from tests.nn.helpers import one_label_networks
from tests.serving.logs import DATA, raw_log

LOG, NEW_ROWS = raw_log(1500), raw_log(70, seed=1, items=20)  # with unseen ids, and numbers out of range
QUICK = {"epochs": 2, "batch_size": 128, "learning_rate": 0.01}
NETWORKS = one_label_networks()


def only(*columns):
    """The `data` section for some of the columns."""
    kinds = {name: kind for name, kind in DATA["columns"].items() if name in columns}
    ignored = [name for name in LOG if name not in (*columns, "click")]
    return DATA | {"columns": kinds, "ignore": ignored, "crosses": {}, "histories": {}}


def assert_exports(config, folder):
    bundle = autoctr.train(config, LOG)
    autoctr.export_onnx(bundle, folder)
    expected, scorer, rows = bundle.predict(NEW_ROWS), plain_scorer(folder), NEW_ROWS.to_dict("records")
    assert expected.std() > 1e-3
    np.testing.assert_allclose(scorers.Scorer(folder).score(NEW_ROWS), expected, rtol=0, atol=1e-5)
    for size in (1, 7):
        batches = [scorer.predict(rows[start : start + size]) for start in range(0, len(rows), size)]
        np.testing.assert_allclose(np.concatenate(batches), expected, rtol=0, atol=1e-5)
    return bundle


def shallow(node):
    """Tracing takes time for each layer, and two have all that more would."""
    if isinstance(node, dict):
        return {key: min(value, 2) if key == "depth" else shallow(value) for key, value in node.items()}
    return list(map(shallow, node)) if isinstance(node, list) else node


def choices(node, owner=None):
    """The blocks and switches in a model, without its sizes and the names of its towers."""
    if isinstance(node, list):
        return set().union(*map(choices, node))
    if not isinstance(node, dict):
        return set() if type(node) in (int, float) else {(owner, node)}
    name = node.get("block") or node.get("kind")
    return set().union(*(choices(value, (name, key)) for key, value in node.items()))


def presets_to_export():
    """An export takes seconds, so by default only enough presets to make every choice that any makes."""
    if os.environ.get("AUTOCTR_TEST_EVERY_PRESET"):
        return NETWORKS
    left, picked = {name: choices(load_config(name).to_document()["model"]) for name in NETWORKS}, []
    while any(left.values()):
        picked.append(max(left, key=lambda name: len(left[name])))
        left = {name: own - left[picked[-1]] for name, own in left.items()}
    return picked


@pytest.mark.slow
@pytest.mark.parametrize("preset", presets_to_export())
def test_network_presets(preset, tmp_path):
    columns = ["site", "item", "user", *(["viewed"] if preset in ("din", "dien") else [])]
    config = shallow(load_config(preset).to_document())
    assert_exports(config | {"data": only(*columns), "train": config["train"] | QUICK}, tmp_path)


@pytest.mark.slow
def test_a_network_on_every_kind_of_column_is_one_standard_file(tmp_path):
    towers = {  # these and the pooling are choices that no preset makes
        mask: {"block": "cross", "depth": 1, "weight": {"kind": "half", "mask": mask}}
        for mask in ("top_k", "bernoulli")
    }
    model = {
        "statistics": {"pairs": 3},
        "features": {"min_count": 20},
        "embedding": {"dim": 4, "pooling": "k_max", "history": "max"},
        "towers": towers,
        "head": "mean_probability",
    }
    bundle = assert_exports({"data": DATA, "model": model, "train": QUICK}, tmp_path)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert {one.shape[0] for one in (*session.get_inputs(), *session.get_outputs())} == {"batch"}
    (probability,) = session.run(["probability"], plain_scorer(tmp_path).encode(NEW_ROWS.to_dict("records")))
    np.testing.assert_allclose(probability, bundle.predict(NEW_ROWS), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        {"kind": "gbdt", "max_categories": 8},
        {"kind": "gbdt_lr", "lr_c": 1},
        {"kind": "gbdt", "statistics": {"pairs": 5}, "raw_ids": False},
        {"kind": "gbdt_lr", "statistics": {}, "rounds": 1},
    ],
    ids=str,
)
def test_trees_are_xgboost_models(model, tmp_path):
    bundle = assert_exports({"data": DATA, "model": {"rounds": 30} | model}, tmp_path)
    inputs = plain_scorer(tmp_path).encode(NEW_ROWS.to_dict("records"))
    (features,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["features"], inputs)
    probability = xgboost.Booster(model_file=tmp_path / "model.ubj").inplace_predict(features)
    np.testing.assert_allclose(probability, bundle.predict(NEW_ROWS), rtol=0, atol=1e-5)


@pytest.mark.parametrize("column", ["site", "price", "tags"])
def test_a_log_with_one_kind_of_column(column, tmp_path):
    assert_exports({"data": only(column), "model": {"kind": "gbdt", "rounds": 20}}, tmp_path)


@pytest.mark.slow
def test_an_ensemble(tmp_path):
    members = [
        {"model": {"kind": "gbdt", "rounds": 20, "statistics": {"pairs": 2}}, "weight": 3},
        {"model": {"preset": "lr", "features": {"numeric": "scaled"}}, "train": QUICK},
    ]
    assert_exports(
        {"data": only("site", "price"), "model": {"kind": "ensemble", "members": members}}, tmp_path
    )
