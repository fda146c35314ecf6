"""Studies that were edited through Optuna, or whose files were damaged."""

import shutil
import sqlite3
from contextlib import closing

import optuna
import pytest
from optuna.trial import TrialState

import autoctr
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, simulated_frame, tiny_space
from tests.report.studies import text_of

pytestmark = pytest.mark.slow
FRAME = simulated_frame()
TRAIN = QUICK | {"learning_rate": {"float": [0.01, 0.05]}, "batch_size": {"choice": [128, 256]}}
SPACE = tiny_space(train=TRAIN, search={"baselines": [], "seeds": 1, "finish": "none"})


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    return autoctr.search(SPACE, FRAME, study=tmp_path_factory.mktemp("whole"), trials=2)


@pytest.fixture
def study(searched, tmp_path):
    return shutil.copytree(searched.folder, tmp_path / "study")


def execute(study, statement, *values):
    with closing(sqlite3.connect(study / "study.db")) as database, database:
        assert database.execute(statement, values).rowcount


def carries_on(study, trials):
    assert "Every trial" in text_of(autoctr.write_report(study))
    assert StudyFolder.open(study).config_of(None)[0].has_model
    result = autoctr.search(SPACE, FRAME, study=study, trials=trials)
    assert result.report and result.trials[-1].has_model
    return result


def test_trials_from_outside_cannot_win_and_stop_nothing(searched, study, with_reports):
    opened = StudyFolder.open(study).study
    opened.add_trial(optuna.trial.create_trial(value=0.99))
    opened.tell(opened.ask(), state=TrialState.PRUNED)
    attributes = searched.study.trials[0].user_attrs
    for _ in range(3):  # as if copied from a better study, without their models
        copied = attributes | {"valid": attributes["valid"] | {"auc": 0.999}}
        opened.add_trial(optuna.trial.create_trial(value=0.999, user_attrs=copied))
    opened.ask()
    opened.enqueue_trial({"train.batch_size": 7})
    result = carries_on(study, 9)
    assert [one.outcome for one in result.trials[2:4]] == ["failed"] * 2
    assert result.trials[-2].outcome == "ruled out" and result.winner.trial in (0, 1, 9)


def test_attributes_that_are_not_json_are_a_clear_error(study):
    execute(study, "UPDATE trial_user_attributes SET value_json = '{'")
    with pytest.raises(AutoCTRError, match=r"study\.db is damaged"):
        autoctr.write_report(study)


def test_a_damaged_model_is_named_before_any_trial_and_the_remedy_works(searched, study):
    model = study / "trials" / searched.winner.key
    (model / "network.safetensors").write_bytes(b"")
    with pytest.raises(AutoCTRError, match="To resume without that model, delete"):
        autoctr.search(SPACE, FRAME, study=study, trials=3)
    assert len(StudyFolder.open(study).trials()) == 2
    shutil.rmtree(model)
    assert autoctr.search(SPACE, FRAME, study=study, trials=3).winner != searched.winner
