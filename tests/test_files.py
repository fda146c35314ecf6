"""What is left after a kill at any moment of replacing a file or folder."""

import stat
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import autoctr
from autoctr import files
from autoctr.data.encoding.encoder import Encoder
from tests.logs import simulated_frame

FRAME = simulated_frame(600)
# Replaces a folder or file, and dies without cleaning up at the given call that touches the disk.
DYING = """
import os, sys
from pathlib import Path
import filelock
from autoctr import files

target, calls_left = Path(sys.argv[1]), int(sys.argv[2])
if "two renames" in sys.argv:
    files._swap = lambda *_: False

def die(event, _):
    global calls_left
    if event in ("os.rename", "shutil.rmtree", "os.remove"):
        if not calls_left:
            os._exit(9)
        calls_left -= 1

with files.replacing(target) as scratch:
    if target.is_dir():
        scratch.mkdir()
    for file in [scratch / "a", scratch / "b"] if target.is_dir() else [scratch]:
        file.write_text("new")
    sys.addaudithook(die)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and an exchange of folders")


@pytest.fixture(scope="module")
def bundles():
    return [autoctr.train({"model": {"kind": "gbdt", "rounds": 3}}, rows) for rows in (FRAME, FRAME[200:])]


def is_killed(*arguments):
    status = subprocess.call([sys.executable, "-c", DYING, *map(str, arguments)])
    assert status in (0, 9)
    return status == 9


def fill(folder, text):
    with files.replacing(folder) as scratch:
        scratch.mkdir()
        for name in "ab":
            (scratch / name).write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("way", [pytest.param("exchange", marks=posix), "two renames"])
def test_a_kill_at_any_step_leaves_the_old_or_the_new_folder(tmp_path, way):
    target, seen = tmp_path / "model", set()
    for calls in count():
        fill(target, "old")
        assert list(tmp_path.iterdir()) == [target]
        if not is_killed(target, calls, way):
            break
        found = target if way == "exchange" else files.surviving(target)
        seen.add(tuple((found / name).read_text() for name in "ab"))
    assert ("new", "new") in seen and seen <= {("old", "old"), ("new", "new")}


def test_a_bundle_that_was_moved_aside_opens_and_can_be_warm_started(bundles, tmp_path):
    bundles[0].save(tmp_path / "model")
    assert is_killed(tmp_path / "model", 1, "two renames") and not (tmp_path / "model").exists()
    np.testing.assert_array_equal(autoctr.load(tmp_path / "model").predict(FRAME), bundles[0].predict(FRAME))
    autoctr.train(data=simulated_frame(600, 1), start_from=tmp_path / "model", output=tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_bundle_that_is_replaced_while_it_loads_is_not_mixed_with_the_next(bundles, tmp_path, monkeypatch):
    old, new = bundles
    old.save(tmp_path / "model")
    load = Encoder.load

    def load_and_replace(folder):
        monkeypatch.undo()
        encoder = load(folder)
        new.save(folder)
        return encoder

    monkeypatch.setattr(Encoder, "load", load_and_replace)
    loaded = autoctr.load(tmp_path / "model")
    assert loaded.metrics == new.metrics
    np.testing.assert_array_equal(loaded.predict(FRAME), new.predict(FRAME))


def test_a_killed_writers_files_are_removed_and_a_living_ones_are_not(bundles, tmp_path):
    output = tmp_path / "scores.csv"
    assert is_killed(output, 0) and list(tmp_path.iterdir())
    with files.replacing(output) as scratch:
        scratch.write_text("the slower writer's")
        bundles[0].predict_to_file(FRAME, output)
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "the slower writer's"


@posix
def test_what_is_replaced_keeps_its_mode(bundles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    modes = {"scores.csv": 0o600, "scores.parquet": 0o664, "model": 0o700, "model/config.yaml": 0o640}

    def write():
        bundles[0].save("model")
        for name in ("scores.csv", "scores.parquet"):
            bundles[0].predict_to_file(FRAME, name)

    write()
    for name, mode in modes.items():
        Path(name).chmod(mode)
    write()
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes
