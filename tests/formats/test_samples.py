"""What an earlier version stored must open and mean the same. On failure, mend the code, not the samples."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import autoctr
from autoctr.config.config import load_config
from autoctr.config.document import read_document
from autoctr.errors import AutoCTRError
from autoctr.serving.scorer import Scorer
from tests.api.train.days import day
from tests.formats.make_samples import EXPORTS, log_for

V1, *_ = VERSIONS = sorted(Path(__file__).parent.glob("v?"))
STORED = {version: json.loads((version / "scores.json").read_text()) for version in VERSIONS}
SCORES = STORED[V1]
for_each_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)


def stored_scores(version, kind):
    """[rows,labels]. Version 1 had one label, and stored no axis for it."""
    return np.reshape(scores := STORED[version][kind], (len(scores), -1))


def holds(found, stored):
    """Later versions may add keys."""
    if not isinstance(stored, dict):
        return found == stored
    return all(key in found and holds(found[key], value) for key, value in stored.items())


@pytest.mark.parametrize(
    ("version", "kind"),
    [pytest.param(one, kind, id=f"{one.name}-{kind}") for one in VERSIONS for kind in STORED[one]],
)
@pytest.mark.slow
def test_a_bundle_scores_as_it_did_and_can_be_warm_started(version, kind):
    bundle, stored = autoctr.load(version / "bundles" / kind), stored_scores(version, kind)
    np.testing.assert_allclose(bundle.predict(version / "rows.csv", all_labels=True), stored, atol=1e-5)
    assert np.std(stored) > 0.01
    assert autoctr.train(data=log_for(kind, 1, 600), start_from=bundle).metrics["valid"]["auc"] > 0.6


@pytest.mark.parametrize(
    ("version", "name"),
    [(one, name) for one in VERSIONS for name, kind in EXPORTS.items() if kind in STORED[one]],
)
def test_an_export_scores_as_its_bundle_did(version, name):
    scores = Scorer(version / name).score(version / "rows.csv", all_labels=True)
    np.testing.assert_allclose(scores, stored_scores(version, EXPORTS[name]), atol=1e-5)


@for_each_version
def test_a_config_keeps_every_value(version):
    file = version / "config.yaml"
    assert holds(load_config(file).to_document(), read_document(file).without("version"))


@for_each_version
@pytest.mark.slow
def test_a_space_is_searched(version, tmp_path):
    result = autoctr.search(
        version / "space.yaml", day(0, 400), study=tmp_path, trials=2, overrides=["search.finalists=1"]
    )
    for trial in result.study.trials:
        assert trial.params.keys() == {
            "model.embedding.dim",
            "model.towers.explicit.depth",
            "train.learning_rate",
        }


def flipped(raw, place):
    return raw[:place] + bytes([raw[place] ^ 1]) + raw[place + 1 :]


@pytest.mark.parametrize("kind", ["gbdt_lr", "ensemble"])
def test_each_damaged_file_of_a_bundle_is_refused_by_name(kind, tmp_path):
    folder = shutil.copytree(V1 / "bundles" / kind, tmp_path / kind)
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        whole = path.read_bytes()
        for damaged in (whole[:-5], b"", flipped(whole, len(whole) // 2), None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(AutoCTRError, match=re.escape(path.name)):
                autoctr.load(folder)
        path.write_bytes(whole)


def test_a_changed_digit_of_a_score_is_noticed(tmp_path):
    manifest = shutil.copytree(V1 / "bundles" / "gbdt", tmp_path / "gbdt") / "bundle.json"
    whole = manifest.read_bytes()
    manifest.write_bytes(flipped(whole, whole.index(b'"logloss": 0.') + 14))
    with pytest.raises(AutoCTRError, match=r"bundle\.json is missing or damaged"):
        autoctr.load(manifest.parent)
