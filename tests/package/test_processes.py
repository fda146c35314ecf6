"""Whole processes: forked, or on a read-only machine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autoctr

V1 = Path(__file__).parents[1] / "formats" / "v1"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

FORKING = """
import multiprocessing, sys
import autoctr
from tests.api.train.days import day

def scores(model):
    settings = ["train.threads=2"] + ["train.epochs=1", "train.batch_size=4000"] * (model == "lr")
    return autoctr.train(model, day(0, 5000), overrides=settings).predict(day(1, 500))

def again(model):
    own = scores(model)
    assert abs(own - first[model]).max() < 1e-4 and own.std() > 0
    assert abs(loaded[model].predict(rows) - before[model]).max() < 1e-5
    autoctr.train(data=day(1, 600), start_from=loaded["gbdt"])

first = {"lr": scores("lr")}
assert not {"xgboost", "sklearn"} & set(sys.modules), "a network loaded another OpenMP runtime"
assert "autoctr.study" not in sys.modules, "plain training loaded the search"
first["gbdt"] = scores("gbdt")
rows = f"{sys.argv[1]}/rows.csv"
folder = f"{sys.argv[1]}/bundles"
loaded = {"lr": autoctr.load(f"{folder}/network"), "gbdt": autoctr.load(f"{folder}/gbdt")}
before = {model: bundle.predict(rows) for model, bundle in loaded.items()}
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map_async(again, first).get(200)
"""
PRELOADING = """
import os, signal, sys
import autoctr

scorer, rows = autoctr.Scorer(f"{sys.argv[1]}/export", threads=2), f"{sys.argv[1]}/rows.csv"
before = scorer.score(rows)
if os.fork() == 0:
    signal.alarm(20)
    assert abs(scorer.score(rows) - before).max() < 1e-6
    del scorer
else:
    assert os.wait()[1] == 0 and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
LOCKED_DOWN = """
import json, os
import autoctr

assert os.getuid() and autoctr.__file__.startswith(os.getcwd())
assert not any(os.access(path, os.W_OK) for path in (".", "autoctr/kernels", os.environ["HOME"]))
autoctr.train("lr", "v1/rows.csv", overrides=["train.epochs=1", "data.split=random"])
print(json.dumps(autoctr.load("v1/bundles/network").predict("v1/rows.csv").tolist()))
"""


def test_a_network_loads_no_xgboost_or_study_and_a_forked_child_trains_and_scores():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORKING, V1], env=environment, cwd=V1.parents[2], check=True)


def test_a_scorer_sends_no_telemetry_and_can_be_used_and_freed_after_a_fork():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", PRELOADING, V1], env=environment, cwd=V1.parents[2], check=True)


def test_a_read_only_install_and_home_train_and_score(tmp_path):
    install, home, scratch = (tmp_path / name for name in ("install", "home", "scratch"))
    shutil.copytree(
        Path(autoctr.__file__).parent, install / "autoctr", ignore=shutil.ignore_patterns("*.nb?")
    )
    shutil.copytree(V1, install / "v1")
    home.mkdir()
    scratch.mkdir()
    scratch.chmod(0o777)
    # Root may write anywhere. The other user keeps its right to read, as Python may be in root's home.
    other_user = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_read_search"
    prefix = [*other_user.split(), "--ambient-caps=+dac_read_search"] if os.getuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", install, home], check=True)
    try:
        printed = subprocess.check_output(
            [*prefix, sys.executable, "-c", LOCKED_DOWN],
            cwd=install,
            env={"HOME": str(home), "TMPDIR": str(scratch), "PATH": os.environ["PATH"]},
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", install, home], check=True)
    wanted = json.loads((V1 / "scores.json").read_text())["network"]
    np.testing.assert_allclose(json.loads(printed), wanted, atol=1e-5)
    assert list(scratch.rglob("*.nbc"))
