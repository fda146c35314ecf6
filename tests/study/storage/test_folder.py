"""The stored sample of each format version, and what kills leave in a study's folder."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest

import autoctr
from autoctr.ablation.store import AblationFolder
from autoctr.config.config import build_config, changes_from
from autoctr.data.dataset import cached_dataset
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import FORMAT_VERSION, StudyFolder
from tests.report.studies import text_of

SAMPLES = Path(__file__).parent / "samples"
KEPT_DEFAULTS = {"train.output_bias", "train.calibrate"}  # format 2 changed these
SHORT = ["search.baselines=[]", "search.seeds=1"]


@pytest.mark.parametrize("version", [path.name for path in sorted(SAMPLES.glob("v?"))])
@pytest.mark.slow
def test_the_sample_study_opens_predicts_and_resumes(version, tmp_path):
    sample = shutil.copytree(SAMPLES / version, tmp_path / "sample")
    log, scores = pd.read_csv(sample / "log.csv"), json.loads((sample / "scores.json").read_text())
    folder = StudyFolder.open(sample / "study")
    before = folder.trials()
    assert len(before) == 2 and folder.config_of(None)[0] == folder.record.summary.finalists[0].run
    assert autoctr.load(folder.best).predict(log[: len(scores)]) == pytest.approx(scores, abs=1e-5)
    result = autoctr.search(sample / "space.yaml", log, study=folder.path, trials=3)
    assert result.trials[:2] == before and result.trials[2].has_model
    earlier, later = (build_config(result.trials[number].config) for number in (0, 2))
    assert changes_from(earlier, later).keys() & KEPT_DEFAULTS == set()
    assert isinstance(result.study, optuna.Study) and len(result.study.trials_dataframe()) == 3


def test_the_sample_ablation_opens_whole():
    store = AblationFolder(SAMPLES / "v3" / "study")
    (answer,) = store.answers().choices
    assert store.settings().keys() == {answer.name} and [one.seeds for one in answer.options] == [2, 2]
    assert len(store.runs("train")) == len(list(store.path.glob("on-train/*.json"))) > 4


def test_a_later_format_and_a_lost_database_are_refused(tmp_path):
    study = shutil.copytree(SAMPLES / "v1" / "study", tmp_path / "study")
    (study / "study.db").write_bytes(b"not a database" * 100)
    with pytest.raises(AutoCTRError, match=r"Cannot open .*study\.db"):
        StudyFolder.open(study).trials()
    (study / "study.db").unlink()
    with pytest.raises(AutoCTRError, match=r"study\.db is missing"):
        StudyFolder.open(study).trials()
    (study / "study.json").write_text(json.dumps({"version": FORMAT_VERSION + 1}))
    with pytest.raises(AutoCTRError, match="Upgrade autoctr"):
        StudyFolder.open(study)


@pytest.mark.slow
def test_a_study_keeps_the_column_kinds_of_the_release_that_made_it(tmp_path, monkeypatch):
    """The first release made this sample, and read the versions 2.1, 2.10 and 3.5 as numbers."""
    sample = shutil.copytree(SAMPLES / "reinferred", tmp_path / "sample")
    log, study = pd.read_csv(sample / "log.csv", dtype={"build": str}), sample / "study"
    (first,) = StudyFolder.open(study).trials()

    def tells_builds_apart(folder):
        schema = cached_dataset(StudyFolder.open(folder).record.fingerprint).schema
        assert "build" in [field.name for field in schema.numeric]
        return any("build" in field.name for field in schema.categorical)

    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "for the report"))
    assert "all 30 test rows" in text_of(autoctr.write_report(study, data=log))
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "for the search"))
    resumed = autoctr.search(sample / "space.yaml", log, study=study, trials=2)
    assert resumed.trials[0] == first and resumed.trials[1].has_model
    fresh = autoctr.search(sample / "space.yaml", log, study=tmp_path / "new", trials=1)
    assert tells_builds_apart(fresh.folder) and not tells_builds_apart(study)
    exported = StudyFolder.open(study).config_of(0)[1].to_document()
    again = autoctr.train(exported, log).metrics["valid"]
    assert {key: again[key] for key in first.valid} == pytest.approx(first.valid, abs=1e-5)


def test_a_sweep_keeps_the_only_copy_of_a_model_that_was_being_replaced(fake):
    best = fake(1, baselines=["lr"]).best
    for model in (fake.path / "best", fake.path / "trials" / "baseline-lr"):  # killed between the two renames
        model.with_name(f".partial-0123abcd-{model.name}").mkdir()
        model.rename(model.with_name(f".partial-0123abcd-{model.name}.old"))
    fake.folder.sweep()
    assert autoctr.load(fake.path / "best").metrics == best.metrics
    assert (fake.path / "trials" / "baseline-lr").is_dir() and not list(fake.path.rglob(".partial-*"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The shipped space")
def test_a_study_keeps_the_shipped_space_that_it_began_with(tmp_path):
    """The first release made this sample, with `auto`."""
    study = shutil.copytree(SAMPLES / "auto", tmp_path / "study")
    log = pd.read_csv(SAMPLES / "v1" / "log.csv")
    first, second = autoctr.search("auto", log, study=study, trials=2, overrides=SHORT).trials
    assert second.name == "gbdt on pair statistics" and second.has_model
    assert autoctr.train(first.config, log).metrics["valid"]["auc"] == pytest.approx(first.valid["auc"])
