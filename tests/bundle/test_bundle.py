import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from autoctr.errors import AutoCTRError
from tests.logs import TINY_CONFIG, simulated_frame

FRAME = simulated_frame()


@pytest.fixture(scope="module")
def bundle():
    return autoctr.train(TINY_CONFIG, FRAME)


@pytest.mark.parametrize(
    "config", [TINY_CONFIG, "lr", "gbdt", "gbdt_lr"], ids=["network", "lr", "gbdt", "gbdt_lr"]
)
@pytest.mark.slow
def test_a_reloaded_bundle_scores_one_row_as_it_did_in_a_batch(config, tmp_path):
    trained = autoctr.train(config, FRAME, output=tmp_path / "model")
    loaded = autoctr.load(tmp_path / "model")
    assert loaded.metrics == trained.metrics and loaded.config == trained.config
    assert loaded.metrics["test"]["auc"] > 0.75
    np.testing.assert_allclose(loaded.predict(FRAME[7:8]), trained.predict(FRAME)[7:8], rtol=1e-5)


def test_columns_are_matched_by_name_and_unseen_values_get_a_score(bundle, tmp_path):
    new = pd.DataFrame(
        {"ID": ["007", "=1+1"], "Price": [None, 1e300], "Device": ["watch", "phone"], "Site": [None, "s1"]}
    )
    scored = bundle.predict_to_file(new, tmp_path / "scores.csv", keep=["id"])
    written = pd.read_csv(tmp_path / "scores.csv", dtype=str)
    assert written.iloc[:, 0].tolist() == ["007", "'=1+1"]
    assert written["probability"].astype(float).between(0, 1, inclusive="neither").all()
    assert scored.unseen["device"] == 0.5
    with pytest.raises(AutoCTRError, match="device"):
        bundle.predict(FRAME.drop(columns="device"))


def test_evaluate_agrees_with_scikit_learn(bundle):
    new = simulated_frame(400, seed=1)
    scores, metrics = bundle.predict(new), bundle.evaluate(new).metrics
    assert metrics == pytest.approx(
        {
            "auc": roc_auc_score(new.click, scores),
            "logloss": log_loss(new.click, scores),
            "predicted_over_observed": scores.sum() / new.click.sum(),
        }
    )
    with pytest.raises(AutoCTRError, match="both classes"):
        bundle.evaluate(new[new.click == 1])


@pytest.mark.slow
@pytest.mark.parametrize("config", [TINY_CONFIG, "gbdt"], ids=["network", "gbdt"])
def test_a_number_near_a_billion_loses_no_auc(config):
    frame = simulated_frame(12_000)
    plain, shifted, without = (
        autoctr.train(config, rows).metrics["test"]["auc"]
        for rows in (frame, frame.assign(price=frame.price + 1e9), frame.drop(columns="price"))
    )
    assert without + 0.03 < plain - 0.003 < shifted


def test_the_downsampling_correction_is_kept(tmp_path):
    frame = simulated_frame(8000)
    autoctr.train("lr", frame, output=tmp_path, overrides={"data.negative_rate": 0.2})
    # Uncorrected, the mean would be about 0.25 higher.
    assert autoctr.load(tmp_path).predict(frame).mean() == pytest.approx(frame.click.mean(), abs=0.06)


def test_a_later_format_is_refused(bundle, tmp_path):
    bundle.save(tmp_path)
    manifest = tmp_path / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(AutoCTRError, match="format 99"):
        autoctr.load(tmp_path)


def test_saving_replaces_a_bundle_but_no_other_file(bundle, tmp_path):
    bundle.save(tmp_path)
    bundle.save(tmp_path)
    FRAME.to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(AutoCTRError, match=r"mine\.csv"):
        bundle.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "mine.csv").columns) == 4
