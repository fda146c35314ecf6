"""XGBoost 3.0 and older read a base score only as a plain number, and take anything else for 0.5."""

import re
from pathlib import Path

import numpy as np
import pytest
import xgboost

from autoctr.learners.registry import load_model, save_model
from autoctr.learners.trees.serialisation import booster_from_bytes
from autoctr.serving.booster import final_booster
from tests.learners.simulated import additive, simulated, train

DATA = simulated(lambda rows: additive(rows) - 3)
FIRST_RELEASE = Path(__file__).parents[2] / "formats" / "v1" / "bundles" / "gbdt" / "trees.ubj"


@pytest.fixture(autouse=True)
def old_reader(monkeypatch):
    load = xgboost.Booster.load_model

    def load_as_in_3_0(self, source):
        raw = source if isinstance(source, bytearray) else Path(source).read_bytes()
        load(self, bytearray(raw))
        if re.search(rb"base_scoreSL.{8}\[", raw, re.DOTALL):
            self.set_param({"base_score": 0.5})

    monkeypatch.setattr(xgboost.Booster, "load_model", load_as_in_3_0)


@pytest.mark.parametrize("kind", ["gbdt", "gbdt_lr"])
def test_saved_and_exported_trees_score_the_same_on_an_old_version(kind, tmp_path):
    result = train(kind, DATA)
    model, wanted = result.model, result.logits
    assert wanted.mean() < -2
    save_model(model, tmp_path)
    np.testing.assert_allclose(load_model(tmp_path, result.config, DATA.schema, 1).logits(DATA.valid), wanted)

    exported = xgboost.Booster(model_file=bytearray(final_booster(model, model.calibrator)))
    found = exported.predict(model.features.matrix(DATA.valid), output_margin=True)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_trees_of_the_first_release_keep_their_base_score():
    raw = FIRST_RELEASE.read_bytes()
    stored = float(re.search(rb"base_scoreSL.{8}\[(.+?)\]", raw, re.DOTALL)[1])
    found = re.search(r'"base_score":"\[?([^]"]+)', booster_from_bytes(raw).save_config())[1]
    assert float(found) == pytest.approx(stored) and abs(stored - 0.5) > 0.01


def test_trees_that_are_cut_short_anywhere_never_reach_xgboost():
    whole = (Path(__file__).parents[2] / "formats/v1/export/model-1.ubj").read_bytes()
    assert booster_from_bytes(whole).num_boosted_rounds() > 0
    for length in (*range(0, len(whole), 13), *range(len(whole) - 80, len(whole))):
        with pytest.raises(ValueError, match="cut short"):
            booster_from_bytes(whole[:length])
