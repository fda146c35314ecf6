"""What every learner must do. A new kind is tried with its defaults."""

from dataclasses import replace

import numpy as np
import pytest

from autoctr.config.config import build_config
from autoctr.config.model import MODEL_CONFIGS
from autoctr.learners.fit import fit
from autoctr.learners.options import FitOptions
from autoctr.learners.registry import learner_for, load_model, save_model, warm_start_model
from tests.learners.simulated import additive, changed, renumbered, simulated
from tests.nn.helpers import make_schema, sigmoid

ADAM = {"batch_size": 256, "learning_rate": 0.05, "epochs": 4}
TREES = {"rounds": 25, "max_depth": 3, "learning_rate": 0.3}
SMALL = {"embedding": {"dim": 4}, "towers": {"implicit": {"width": 16}}}
RECIPES = {kind: {"model": {"kind": kind}} for kind in MODEL_CONFIGS} | {
    "network": {"model": {"preset": "dcn_v2"} | SMALL, "train": ADAM},
    "adagrad": {"model": "fm", "train": {"optimizer": "adagrad", "epochs": 4}},
    "gbdt": {"model": {"kind": "gbdt"} | TREES},
    "gbdt_lr": {"model": {"kind": "gbdt_lr", "lr_c": 0.1} | TREES},
    "transformed": {"model": {"kind": "gbdt", "statistics": {"pairs": 3}} | TREES},
}
RECIPES["ensemble"] = {"model": {"kind": "ensemble", "members": [RECIPES["adagrad"], RECIPES["transformed"]]}}
DATA = simulated(additive, make_schema((6, 8), numeric=1, multi=2, history=3), 1500)


@pytest.fixture(scope="module", params=RECIPES)
def config(request):
    return build_config(RECIPES[request.param]).with_each_single(
        lambda one: one.with_training(device="cpu", threads=1, calibrate=False)
    )


@pytest.fixture(scope="module")
def result(config):
    return fit(config, replace(DATA, negative_rate=0.5))


def test_the_fit_holds_its_model_s_validation_scores(result):
    np.testing.assert_allclose(result.logits, result.model.logits(DATA.valid), atol=1e-6)
    assert result.valid == pytest.approx(result.model.evaluate(DATA.valid)) and result.valid["auc"] > 0.65


def test_a_reloaded_model_scores_the_same_and_one_row_as_in_a_batch(result, tmp_path):
    save_model(result.model, tmp_path)
    loaded, rows = load_model(tmp_path, result.config, DATA.schema, 0.5), replace(DATA.valid, labels=None)
    np.testing.assert_allclose(loaded.logits(rows), result.logits, atol=1e-5)
    np.testing.assert_allclose(
        [loaded.logits(rows[n : n + 1])[0] for n in range(8)], result.logits[:8], atol=1e-5
    )
    assert loaded.parameter_count == result.model.parameter_count
    assert (learner_for(result.config).count_parameters(DATA) or 0) <= loaded.parameter_count


def test_its_config_and_schedule_give_the_model_again_without_the_validation_labels(result):
    misleading = replace(DATA.valid, labels=1 - DATA.valid.labels)
    data = replace(DATA, valid=misleading, negative_rate=0.5)
    again = fit(result.config, data, options=FitOptions(schedule=result.schedule))
    np.testing.assert_allclose(again.logits, result.logits, atol=1e-5)


def test_a_warm_start_scores_renumbered_ids_as_before_and_ends_no_worse(result):
    later, ids = renumbered(replace(DATA, negative_rate=0.5))
    start = warm_start_model(result.model, result.config, later.schema, ids, 0.5)
    np.testing.assert_allclose(start.logits(later.valid), result.logits, atol=1e-5)
    assert fit(result.config, later, options=FitOptions(start)).valid["auc"] > result.valid["auc"] - 0.01


@pytest.mark.slow
def test_the_downsampling_correction_restores_calibration(config):
    full = simulated(lambda rows: additive(rows) - 2.5, count=15_000)
    kept = (full.train.clicks == 1) | (np.random.default_rng(5).random(len(full.train)) < 0.2)
    predicted = sigmoid(fit(config, replace(full, train=full.train[kept], negative_rate=0.2)).logits).mean()
    assert predicted == pytest.approx(full.valid.clicks.mean(), rel=0.25)


@pytest.mark.slow
def test_row_weights_decide_which_rows_count_whatever_their_unit(config):
    data = simulated(lambda rows: np.where(rows.ids[:, 2] == 0, 2, -2) * (rows.ids[:, 0] - 2.5))

    def auc_at(unit):
        weighted = changed(
            data, lambda rows: {"weights": np.float32(np.where(rows.ids[:, 2], 0.01, 1) * unit)}
        )
        return fit(config, weighted).valid["auc"]

    assert 0.85 < auc_at(1e-4) == pytest.approx(auc_at(1e4), abs=0.01)
