"""Nothing that is typed is dropped silently, and `--json` always gives one object."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch

import autoctr
from autoctr.cli.options import DeviceName
from autoctr.config.document import dump_yaml
from autoctr.config.train import Device
from tests.cli.conftest import TREES

SEARCH = "search --space space.yaml --trials 1"


@pytest.mark.slow
def test_an_option_may_repeat_its_value(command):
    assert command("inspect log.csv --label click --label=click --set data.label=click --json").json["rows"]


@pytest.mark.parametrize(
    ("line", "overridden", "last"),
    [
        ("space space.yaml", "--seed 1", "--seed 2"),
        ("space space.yaml", "--set model.rounds=2", "--set model.rounds=3"),
        ("space space.yaml", "--set 'model={rounds: 2}'", "--set model.rounds=3"),
        ("predict m log.csv", "-oa.csv", "--output=b.csv"),
        ("inspect log.csv", "--label site", "--set data.label=click"),
        ("inspect", "log.csv", "--set data.path=test.csv"),
        ("evaluate m log.csv", "--set data.decimal=,", "--set data.decimal=."),
    ],
)
def test_the_last_of_two_values_is_used_with_a_warning(command, line, overridden, last):
    expected = command(f"{line} {last} --json").json
    found = command(f"{line} {overridden} {last} --json").json
    (added,) = set(found.pop("warnings")) - set(expected.pop("warnings"))
    assert added.endswith("is used.") and found == expected


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("train trees.yaml -o a --device cpu --set train.device=cuda", 1, "given twice"),
        ("inspect log.csv --join test.csv:site --set data.joins=[]", 1, "given twice"),
        ("train lr --label click -o a", 1, "--label (data.label) describes a log"),
        ("ablate lr --test test.csv", 1, "Add --data"),
        (f"{SEARCH} --valid test.csv", 1, "Add --data"),
        ("inspect --set data.encoding=latin-1", 1, "data.encoding describes a log"),
        ("train lr --data '' -o a", 1, "--data: the path is empty"),
        ("train lr", 2, "Missing option"),
        ("train lr -o a --device tpu", 2, "tpu"),
        ("evaluate m log.csv --dta x", 2, "--dta"),
        ("trian", 2, "No such command"),
        ("evaluate nowhere log.csv", 1, "not a bundle"),
    ],
)
def test_a_mistake_is_one_json_object_and_writes_nothing(command, contents, line, status, expected):
    before = contents()
    printed = command(f"{line} --json", status=status)
    assert expected in printed.json["error"] and expected in printed.err
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        *("inspect log.csv", "space space.yaml", "models", "export study", "report study --time 1s"),
        *("predict m log.csv -o scores.csv", "evaluate m log.csv", "onnx m", "ablate deepfm --list"),
        *("train trees.yaml --data log.csv -o new", f"{SEARCH} --data log.csv"),
    ],
)
def test_json_holds_the_warnings_that_were_printed(command, line):
    printed = command(f"{line} --json")
    assert printed.err.count("Warning: ") == len(printed.json["warnings"])
    assert printed.json["warnings"] or not line.startswith(("train", "search"))  # of too few clicks


def test_a_preset_as_json_is_still_a_config(command):
    Path("preset.json").write_text(command("models gbdt --json").out)
    command("train preset.json --data log.csv --set model.rounds=2 -o new")


def test_ctrl_c_and_a_crash_give_json_too(command, monkeypatch, capsys):
    def fail(*_, **__):
        autoctr.errors.warn("An early warning.")
        raise problem

    monkeypatch.setattr("autoctr.api.load.load", fail)
    problem = KeyboardInterrupt()
    assert command("evaluate m log.csv --json", status=130).json == {
        "error": "Interrupted.",
        "warnings": ["An early warning."],
    }
    problem = ZeroDivisionError("oops")
    with pytest.raises(ZeroDivisionError):
        command("evaluate m log.csv --json")
    assert json.loads(capsys.readouterr().out)["error"] == "ZeroDivisionError: oops"


def test_the_version_is_the_installed_one(command):
    assert command("--version").out == f"autoctr {version('autoctr')}\n" == f"autoctr {autoctr.__version__}\n"


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    "line",
    [
        *("predict m log.csv -o scores.csv", "evaluate m log.csv", "train lr --data log.csv -o new"),
        "report study",  # which is written without scores
        *("train --from m --data parts -o new", "ablate deepfm --data log.csv", f"{SEARCH} --data log.csv"),
    ],
)
def test_every_command_refuses_a_missing_gpu(command, line):
    assert "no CUDA device" in command(f"{line} --device cuda", status=0 if "report" in line else 1).err


def test_the_device_replaces_that_of_every_member(command):
    member = {"weight": 1, "train": {"device": "cuda"}} | TREES
    Path("blend.yaml").write_text(
        dump_yaml({"model": {"kind": "ensemble", "members": [member, dict(member)]}})
    )
    command("train blend.yaml --data log.csv --device cpu -o new")
    assert [one.train.device for one, _ in autoctr.load("new").config.members()] == ["cpu", "cpu"]
    assert get_args(DeviceName) == get_args(Device)


@pytest.mark.slow
def test_the_cpu_is_used_on_request_even_if_there_is_a_gpu(command, monkeypatch):
    rows = pd.read_csv("log.csv")
    for device in ("cpu", "auto"):
        expected = autoctr.train("lr", rows, device=device, output=device).predict(rows)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # any use of this GPU would fail
    for bundle in (autoctr.load("cpu"), autoctr.load("auto", device="cpu")):
        np.testing.assert_allclose(bundle.predict(rows), expected, atol=1e-4)
    with pytest.raises(autoctr.AutoCTRError, match="Did you mean 'cuda'"):
        autoctr.load("cpu", device="cuda:0")


@pytest.mark.slow
def test_repeated_files_are_parts_of_one_log(command):
    both = "--data parts/a.csv --data parts/b.csv"
    held_out = "--valid log.csv --test test.csv --test parts/b.csv"
    assert sum(command(f"inspect {both} --json").json["rows"].values()) == 1200
    rows = command(f"inspect parts/a.csv {held_out} --json").json["rows"]
    assert rows == {"train": 600, "valid": 600, "test": 1200}
    for data, output in ((both, "listed"), ("--data parts", "whole")):
        command(f"train trees.yaml {data} -o {output}")
    assert autoctr.load("listed").metrics == autoctr.load("whole").metrics
    assert (
        command("train listed/config.yaml -o again --json").json["test"]
        == autoctr.load("whole").metrics["test"]
    )
    assert len(autoctr.load("m").predict(["parts/a.csv", Path("parts/b.csv")])) == 1200
    command(f"{SEARCH} {both} --study listed-study")
    command("report listed-study --time 1s")
