"""`autoctr onnx`: where it writes, what it refuses, and a program that uses the result."""

import errno
import json
import shutil
import subprocess
import sys
from typing import Literal
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
import torch

import autoctr
from autoctr.cli import main
from autoctr.config.blocks.base import BLOCK_CONFIGS
from examples import score_without_torch
from tests.formats.test_samples import V1
from tests.logs import simulated_frame
from tests.serving.logs import DATA, raw_log


@pytest.fixture(autouse=True)
def saved(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle.save("model")


@pytest.mark.slow
def test_the_example_scores_a_file_without_torch(bundle, tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["onnx", "model", "--json"])
    assert json.loads(capsys.readouterr().out)["models"] == ["model.onnx", "model.ubj"]
    raw_log(30, seed=1).to_csv("rows.csv", index=False)
    without = "import runpy, sys; sys.modules.update(torch=None, optuna=None, numba=None, sklearn=None);"
    run = "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", without + run, score_without_torch.__file__, "model-onnx", "rows.csv"]
    header, *scores = subprocess.check_output(command, text=True).split()
    assert header == "probability"
    np.testing.assert_allclose(np.float64(scores), bundle.predict("rows.csv"), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model", "-o", "model/config.yaml"], "an export is a folder"),
        (["model", "-o", "model"], "which exporting there would delete"),
        (["model", "-o", "model/onnx"], "is inside the bundle"),
        (["model", "-o", "."], "holds model"),
        (["elsewhere"], "is not a bundle"),
    ],
)
def test_refusals_change_nothing(arguments, message, tmp_path, capsys):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match="1"):
        main(["onnx", *arguments])
    assert message in capsys.readouterr().err and sorted(tmp_path.rglob("*")) == before


def test_an_export_replaces_an_earlier_one_but_no_other_file(folder, tmp_path):
    shutil.copytree(folder, "out")
    autoctr.export_onnx("model", "out")
    (tmp_path / "out" / "notes.txt").touch()
    with pytest.raises(autoctr.AutoCTRError, match=r"holds notes\.txt"):
        autoctr.export_onnx("model", "out")


def test_the_folder_may_be_named_like_a_graph(tmp_path):
    with pytest.warns(autoctr.AutoCTRWarning, match="model.onnx is a folder"):
        autoctr.export_onnx("model", "model.onnx")
    assert (tmp_path / "model.onnx" / "serving.json").is_file()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(autoctr.AutoCTRError, match=r"onnxscript cannot be found.*\[onnx\]"):
        autoctr.export_onnx("model", "out")


def test_large_weights_go_beside_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("autoctr.features.graph.MAX_INLINE_BYTES", 0)
    config = {"data": DATA, "model": {"kind": "gbdt", "rounds": 2, "statistics": {}}}
    autoctr.export_onnx(autoctr.train(config, raw_log(600)), "out")
    assert (tmp_path / "out" / "model.onnx.data").stat().st_size > 0
    assert onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx").get_outputs()[0].name == "features"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "must not branch"),
        (lambda x: 100 * (x - x.mean(0)), "one fixed score"),
    ],
)
def test_a_block_that_cannot_be_served_is_refused(forward, message, tmp_path):
    class OddConfig(autoctr.BlockConfig):
        block: Literal["odd"] = "odd"

    @autoctr.register_block(OddConfig)
    class Odd(autoctr.Block):
        def __init__(self, config, shape, context):
            super().__init__()
            self.output_shape = shape

        def forward(self, x: torch.Tensor, batch):
            return forward(x)

    try:
        config = {"model": {"towers": {"only": "odd"}}, "train": {"epochs": 1}}
        bundle = autoctr.train(config, simulated_frame()[["site", "click"]])
    finally:
        del BLOCK_CONFIGS["odd"]
    with pytest.raises(autoctr.AutoCTRError, match=message):
        autoctr.export_onnx(bundle, "out")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_full_disk_is_explained(tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        patch("autoctr.serving.export.export_bundle", side_effect=full),
        pytest.raises(autoctr.AutoCTRError, match=r"Cannot write .*out: No space left.*Make room"),
    ):
        autoctr.export_onnx(V1 / "bundles" / "gbdt", tmp_path / "out")
