import numpy as np
import optuna
import pytest
from sklearn.base import clone

import autoctr
from tests.logs import TINY_CONFIG, simulated_frame, tiny_space
from tests.study.fakes import ANY_RATE, PLAIN, FakeSearch

FRAME = simulated_frame()
TREES = {"model": {"kind": "gbdt", "rounds": 6}}
BLEND = {"model": {"kind": "ensemble", "members": [TREES, TREES]}}


@pytest.fixture
def search(tmp_path, monkeypatch):
    """`autoctr.search` with the fake learner and no report."""
    FakeSearch(tmp_path, monkeypatch)
    monkeypatch.setattr("autoctr.api.search._write_report", lambda *_: None)
    space = tiny_space(train=ANY_RATE, search=PLAIN)
    return lambda **arguments: autoctr.search(space, FRAME, study=tmp_path / "study", workers=1, **arguments)


def test_each_trial_is_told_once_and_a_resumed_search_tells_only_its_own(search):
    told = []
    callbacks = [lambda study, trial: told.append((trial.number, trial.value, study.best_value))]
    search(trials=2, callbacks=callbacks)
    scores = [one.valid["auc"] for one in search(trials=3, callbacks=callbacks).trials]
    assert told == [(number, scores[number], max(scores[: number + 1])) for number in range(3)]


def test_optunas_own_callback_stops_a_search_which_still_saves_its_winner(search):
    result = search(trials=20, callbacks=[optuna.study.MaxTrialsCallback(3)])
    assert (len(result.trials), result.stopped) == (3, "a callback asked for it")
    assert (result.folder / "best" / "provenance.json").is_file()


def test_what_a_callback_raises_reaches_the_caller_and_the_search_resumes(search):
    def fail(study, trial):
        raise ConnectionError(f"no tracker for trial {trial.number}")  # an OSError, like a full disk

    with pytest.raises(ConnectionError, match="trial 0"):
        search(trials=3, callbacks=[fail])
    told = []
    assert len(search(trials=3, callbacks=[lambda _, trial: told.append(trial.number)]).trials) == 3
    assert told == [1, 2]


@pytest.mark.parametrize(("config", "has_steps"), [(TINY_CONFIG, True), (TREES, True), (BLEND, False)])
def test_train_tells_each_validation_and_then_the_result(config, has_steps):
    events = []
    bundle = autoctr.train(config, FRAME, callbacks=[events.append, lambda event: "no request to stop"])
    *steps, last = events
    assert [event.step for event in events] == list(range(len(events)))
    assert last.is_final and last.metrics == bundle.metrics["valid"] and (len(steps) > 2) == has_steps
    if has_steps:
        assert max(one.metrics["auc"] for one in steps) == pytest.approx(last.metrics["auc"], abs=1e-5)
        assert not any(one.is_final for one in steps)


@pytest.mark.parametrize("config", [TINY_CONFIG, TREES], ids=["network", "trees"])
def test_returning_true_stops_training_with_a_model_that_its_config_repeats(config):
    events = []
    bundle = autoctr.train(config, FRAME, callbacks=[lambda event: event.step == 1, events.append])
    assert [event.is_final for event in events] == [False, False, True]
    again = autoctr.train(bundle.config.to_document(), FRAME)
    np.testing.assert_allclose(again.predict(FRAME), bundle.predict(FRAME), atol=1e-6)


def test_a_callback_that_raises_keeps_train_from_saving(tmp_path):
    def fail(event):
        raise OverflowError("the tracker's own")  # in training, this would mean a diverged model

    with pytest.raises(OverflowError, match="tracker's own"):
        autoctr.train(TREES, FRAME, output=tmp_path / "model", callbacks=[fail])
    assert not (tmp_path / "model").exists()


def test_a_cloned_classifier_keeps_its_callbacks():
    events = []
    classifier = autoctr.CTRClassifier(TREES, callbacks=[lambda event: events.append(event)])
    assert clone(classifier).fit(FRAME.drop(columns="click"), FRAME.click).bundle_.metrics == {
        "valid": events[-1].metrics
    }


@pytest.mark.parametrize("callbacks", [print, ["print"]])
@pytest.mark.parametrize("call", [autoctr.train, autoctr.search])
def test_anything_but_a_list_of_functions_is_refused(call, callbacks):
    with pytest.raises(autoctr.AutoCTRError, match="list of functions"):
        call(callbacks=callbacks)
