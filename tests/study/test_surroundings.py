"""Read-only disks, Windows' rules for open files, and the caller's logging."""

import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import optuna
import psutil
import pytest

import autoctr
from autoctr.study.storage.folder import StudyFolder
from tests.logs import simulated_frame, tiny_space
from tests.report.studies import text_of

pytestmark = pytest.mark.slow
FRAME = simulated_frame()
SPACE = tiny_space(search={"baselines": [], "seeds": 1, "finish": "none"})
NOBODY = 65534


def test_a_search_leaves_optunas_logging_as_it_was(tmp_path):
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.DEBUG)
    try:
        autoctr.write_report(autoctr.search(SPACE, FRAME, study=tmp_path, trials=1).folder)
        assert optuna.logging.get_verbosity() == optuna.logging.DEBUG
    finally:
        optuna.logging.set_verbosity(before)


def test_a_search_works_where_open_files_cannot_be_deleted(tmp_path, monkeypatch):
    """Windows' rule, mocked."""
    unlink = Path.unlink

    def refusing(path, missing_ok=False):
        if path.exists() and str(path.resolve()) in {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(13, "The file is being used by another process", str(path))
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", refusing)
    result = autoctr.search(SPACE, FRAME, study=tmp_path, trials=3)
    assert [one.outcome for one in result.trials] == ["finished"] * 3
    assert not list((tmp_path / "live").glob("[0-9]*"))


def _read_without_privileges(study, output):
    if os.geteuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    assert not os.access(study, os.W_OK)
    os.environ["AUTOCTR_CACHE"] = str(output / "cache")  # empty, so that no model runs in a fork
    folder = StudyFolder.open(study)
    (output / "trial.yaml").write_text(folder.config_of(1)[1].to_yaml())
    (output / "count").write_text(str(len(folder.study.trials)))
    autoctr.write_report(study, output / "report.html")
    with pytest.raises(autoctr.AutoCTRError, match=r"report\.html"):
        autoctr.write_report(study)


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_read_only_study_is_reported_and_exported(was_killed, tmp_path):
    result = autoctr.search(SPACE, FRAME, study=tmp_path, trials=2)
    result.study._storage.close()
    folder = StudyFolder.open(tmp_path)
    if was_killed:  # its last trial is only in the write-ahead log
        folder.study.ask()
    with tempfile.TemporaryDirectory() as place:
        study, output = shutil.copytree(tmp_path, Path(place, "my #1 study?")), Path(place, "output")
        assert (study / "study.db-wal").exists() == was_killed
        output.mkdir()
        output.chmod(0o777)
        for path in [Path(place), study, *study.rglob("*")]:
            path.chmod(0o555)
        with pytest.warns(autoctr.AutoCTRWarning), pytest.MonkeyPatch.context() as patch:
            patch.setenv("AUTOCTR_CACHE", str(tmp_path / "empty"))
            autoctr.write_report(tmp_path)  # imports what the other user may not be allowed to
        child = multiprocessing.get_context("fork").Process(
            target=_read_without_privileges, args=(study, output)
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        assert (output / "count").read_text() == str(2 + was_killed)
        assert (output / "trial.yaml").read_text() == folder.config_of(1)[1].to_yaml()
        assert f"{result.winner.valid['auc']:.4f}" in text_of(output / "report.html")
