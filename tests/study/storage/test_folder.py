"""Studies from earlier: the sample of each format version, and one whose space has since been edited."""

import json
import shlex
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest

import autoctr
from autoctr.data.dataset import cached_dataset
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import FORMAT_VERSION, StudyFolder
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space
from tests.report.studies import text_of

SAMPLES = Path(__file__).parent / "samples"
FRAME = simulated_frame()
PLAIN = {"baselines": [], "seeds": 1}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_sample_study_opens_predicts_and_resumes(version, tmp_path):
    sample = shutil.copytree(SAMPLES / f"v{version}", tmp_path / "sample")
    log, scores = pd.read_csv(sample / "log.csv"), json.loads((sample / "scores.json").read_text())
    folder = StudyFolder.open(sample / "study")
    before = folder.trials()
    assert len(before) == 2 and folder.config_of(None)[0] == folder.record.summary.finalists[0].run
    assert autoctr.load(folder.best).predict(log[: len(scores)]) == pytest.approx(scores, abs=1e-5)
    result = autoctr.search(sample / "space.yaml", log, study=folder.path, trials=3)
    assert result.trials[:2] == before and result.trials[2].has_model
    assert isinstance(result.study, optuna.Study) and len(result.study.trials_dataframe()) == 3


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


@pytest.mark.parametrize("width", [{"choice": [16, 32]}, 8], ids=["widened", "moved"])
def test_the_offered_study_starts_from_the_old_ones_best(width, tmp_path):
    old = autoctr.search(tiny_space(search=PLAIN), FRAME, study=tmp_path / "my study", trials=4)
    towers = {"implicit": TINY_MODEL["towers"]["implicit"] | {"width": width}}
    edited = tiny_space(model=TINY_MODEL | {"towers": towers}, search=PLAIN)
    with pytest.raises(AutoCTRError, match="width: was 16; now") as caught:
        autoctr.search(edited, FRAME, study=old.folder, trials=5)
    _, study, _, start_from = shlex.split(str(caught.value).splitlines()[-1])
    new = autoctr.search(edited, FRAME, study=study, start_from=start_from, trials=3)
    best = sorted(old.trials, key=lambda entry: -entry.valid["auc"])[:3]
    assert [one.name for one in new.trials] == [f"trial {one.trial} of my study" for one in best]
    assert [one.config["train"] for one in new.trials] == [one.config["train"] for one in best]
    assert (new.trials[0].valid == best[0].valid) == (width != 8)


def test_changed_data_is_described(tmp_path):
    space = tiny_space(train=QUICK, search=PLAIN)
    autoctr.search(space, FRAME, study=tmp_path, trials=1)
    with pytest.raises(
        AutoCTRError, match=r"(?s)column price: was numeric; now not set.*train rows: was 1,200"
    ):
        autoctr.search(space, FRAME[:1000].drop(columns="price"), study=tmp_path, trials=2)


def test_a_study_keeps_the_column_kinds_of_the_release_that_made_it(tmp_path, monkeypatch):
    """The first release made this sample, and read the versions 2.1, 2.10 and 3.5 as numbers."""
    sample = shutil.copytree(SAMPLES / "reinferred", tmp_path / "sample")
    log, study = pd.read_csv(sample / "log.csv", dtype={"build": str}), sample / "study"
    (first,) = StudyFolder.open(study).trials()

    def kind_in(folder):
        return cached_dataset(StudyFolder.open(folder).record.fingerprint).summary.columns[-1].kind

    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "for the report"))
    assert "all 30 test rows" in text_of(autoctr.write_report(study, data=log))
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "for the search"))
    resumed = autoctr.search(sample / "space.yaml", log, study=study, trials=2)
    assert resumed.trials[0] == first and resumed.trials[1].has_model
    fresh = autoctr.search(sample / "space.yaml", log, study=tmp_path / "new", trials=1)
    assert (kind_in(study), kind_in(fresh.folder)) == ("numeric", "categorical")
    exported = StudyFolder.open(study).config_of(0)[1].to_document()
    assert autoctr.train(exported, log).metrics["valid"] == pytest.approx(first.valid, abs=1e-5)
