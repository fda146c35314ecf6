"""A study resumes as it began, after autoctr's own spaces, presets, defaults or rules have changed."""

import json

import pytest

import autoctr
from autoctr.config.document import dump_yaml
from autoctr.errors import AutoCTRError, AutoCTRWarning
from tests.logs import simulated_frame

FRAME = simulated_frame()
SEARCH = {"baselines": [], "seeds": 1, "finalists": 1, "ensemble": False, "finish": "none"}


def space(low, high, **sections):
    train = {"epochs": 1, "learning_rate": {"float": [low, high]}}
    return {"model": "dnn", "train": train, "search": SEARCH} | sections


@pytest.fixture
def search(fake, tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.api.report.report_search", lambda *_: None)
    return lambda source, trials, data=FRAME, **more: autoctr.search(
        source, data, study=tmp_path / "study", trials=trials, workers=1, **more
    )


def test_a_shipped_space_may_change_and_a_users_own_may_not(search, tmp_path, monkeypatch):
    shipped, own = tmp_path / "auto.yaml", {"extends": "auto", "train": {"patience": 3}}
    monkeypatch.setattr("autoctr.space.load._shipped_folder", lambda: tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    shipped.write_text(dump_yaml(space(0.1, 0.2)))
    search(own, 1)
    shipped.write_text(dump_yaml(space(0.3, 0.4, model="fm")))
    with pytest.warns(AutoCTRWarning, match="keeps the one that it began with"):
        first, second = search(own, 2).trials
    assert second.config["model"] == first.config["model"] and second.config["train"]["learning_rate"] < 0.2
    with pytest.raises(AutoCTRError, match=r"data:\n  train.patience: was 3; now 4\n"):
        search(own, 3, overrides={"train.patience": 4})
    shipped.unlink()
    assert len(search(own, 3).trials) == 3


def test_the_defaults_presets_and_plan_of_the_first_run_beat_todays(search, tmp_path):
    search(space(0.1, 0.2), 1)
    file = tmp_path / "study" / "study.json"
    stored = json.loads(file.read_bytes())  # edited to what a release with other choices would have left
    stored["shipped"]["defaults"]["TrainConfig"]["patience"] = 7
    stored["shipped"]["defaults"]["EmbeddingConfig"]["init_std"] = 0.5
    stored["shipped"]["presets"]["dnn"]["train"] = {"grace_steps": 9}
    stored["plan"]["columns"]["device"] = {"kind": "ignored", "reason": "another rule"}
    file.write_text(json.dumps(stored))
    for trials in (2, 3):
        config = search(space(0.1, 0.2), trials).trials[-1].config
        assert (config["train"]["patience"], config["train"]["grace_steps"]) == (7, 9)
        assert config["model"]["embedding"]["init_std"] == 0.5
        assert config["data"]["plan"]["columns"]["device"]["kind"] == "ignored"
    with pytest.raises(AutoCTRError, match="train rows: was"):
        search(space(0.1, 0.2), 4, FRAME[:1000])
    with pytest.raises(AutoCTRError, match=r"data\.plan\.columns\.price: was not set"):
        search(space(0.1, 0.2, data={"plan": {"columns": {"price": "categorical"}}}), 4)
