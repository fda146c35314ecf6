"""Every program in examples/ runs, and prints what it should."""

import csv
import json
import os
import re
import runpy
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from unittest.mock import patch

import numpy as np
import pytest

import autoctr
from autoctr.config.blocks.base import BLOCK_CONFIGS
from autoctr.config.model import MODEL_CONFIGS
from tests.docs.pages import ROOT
from tests.formats.test_samples import SCORES, V1
from tests.logs import simulated_frame

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_every_example_has_a_test():
    assert not [path for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()]


@pytest.mark.slow
def test_custom_block(run):
    with patch.dict(BLOCK_CONFIGS):  # so that the block does not stay registered
        assert float(run("custom_block.py").split()[-1]) > 0.6


@pytest.mark.slow
def test_catboost_learner(tmp_path):
    frame = simulated_frame(2000)
    own = {"kind": "catboost", "rounds": 15, "learning_rate": 0.5, "depth": 2}
    families = {"catboost": own, "stump": {"kind": "gbdt", "rounds": 1, "max_depth": 1}}
    space = {"model": {"one_of": families}, "search": {"baselines": [], "seeds": 1, "finish": "refit"}}
    with patch.dict(MODEL_CONFIGS):
        runpy.run_path(str(EXAMPLES / "catboost_learner.py"))
        result = autoctr.search(space, frame, study=tmp_path, trials=2)
        assert result.selection.model.finish == "refit" and result.best.metrics["test"]["auc"] > 0.8
        assert "catboost" in result.report.read_text("utf-8")

        members = [{"model": own}, {"model": "lr", "train": {"epochs": 1}}]
        blend = autoctr.train(
            {"model": {"kind": "ensemble", "members": members}}, frame, output=tmp_path / "b"
        )
        np.testing.assert_array_equal(autoctr.load(tmp_path / "b").predict(frame), blend.predict(frame))
    for bundle in ("best", "b"):
        assert b"CBM1" in [path.read_bytes()[:4] for path in (tmp_path / bundle).rglob("model.*")]
        with pytest.raises(autoctr.AutoCTRError, match=r"CatBoost from catboost_learner\.py"):
            autoctr.load(tmp_path / bundle)


def test_score_without_torch(run):
    header, *scores = run("score_without_torch.py", V1 / "export", V1 / "rows.csv").split()
    assert header == "probability"
    np.testing.assert_allclose(np.float64(scores), SCORES["ensemble"], atol=1e-5)


@pytest.mark.slow
def test_serve_over_http():
    def post(body):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        with closing(connection):
            connection.request("POST", "/rank", json.dumps(body), {"Content-Type": "application/json"})
            answer = connection.getresponse()
            return answer.status, json.load(answer)

    rows = list(csv.DictReader((V1 / "rows.csv").read_text("utf-8").splitlines()))
    command = [sys.executable, EXAMPLES / "serve_over_http.py", V1 / "export", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "Running on" in line)
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", address)[1])
            status, answer = post({"context": {}, "candidates": rows})
            assert status == 200
            np.testing.assert_allclose(answer["probabilities"], SCORES["ensemble"], atol=1e-5)
            status, answer = post({"context": {"user": "u1"}, "candidates": rows})
            assert status == 400 and "the field 'user'" in answer["error"]
            assert post(rows)[0] == 400
        finally:
            server.terminate()


@pytest.mark.slow
def test_search_a_dataframe(run):
    baseline, winner, suits, does_not = map(float, re.findall(r"0\.\d+", run("search_a_dataframe.py")))
    assert winner > baseline + 0.05 and suits > does_not


@pytest.mark.slow
def test_log_to_mlflow(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr("autoctr.api.search._write_report", lambda *_: None)
    store = f"sqlite:///{tmp_path / 'runs.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    with patch.dict(os.environ):  # MLflow leaves its experiment there
        assert "Logged 2 trials" in run("log_to_mlflow.py", store)

    from mlflow import MlflowClient

    client = MlflowClient(store)
    found = client.search_runs([client.get_experiment_by_name("autoctr").experiment_id])
    runs = {one.info.run_name: one for one in found}
    trials = [runs[f"trial {number}"].data for number in range(2)]
    assert {trial.tags["mlflow.parentRunId"] for trial in trials} == {runs["search"].info.run_id}
    assert len({trial.params["train.learning_rate"] for trial in trials}) == 2
    assert runs["train"].data.metrics["final_auc"] == pytest.approx(max(one.metrics["auc"] for one in trials))
    steps = sorted(point.step for point in client.get_metric_history(runs["train"].info.run_id, "auc"))
    assert len(steps) > 1 and steps == list(range(len(steps)))
