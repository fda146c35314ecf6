import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import autoctr
from autoctr.cli import main
from autoctr.config.document import dump_yaml
from tests.logs import simulated_frame

TREES = {"model": {"kind": "gbdt", "rounds": 3}}
SPACE = {
    "model": {"kind": "gbdt", "rounds": {"int": [2, 9]}},
    "search": {"baselines": [], "seeds": 1, "ensemble": False},
}


@pytest.fixture(scope="session")
def _prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    (folder / "parts").mkdir()
    for seed, name in enumerate(["log.csv", "test.csv", "parts/a.csv", "parts/b.csv"]):
        simulated_frame(600, seed).to_csv(folder / name, index=False)
    (folder / "trees.yaml").write_text(dump_yaml(TREES))
    (folder / "space.yaml").write_text(dump_yaml(SPACE))
    autoctr.train(TREES, folder / "log.csv", output=folder / "m")
    autoctr.export_onnx(folder / "m", folder / "served")
    autoctr.search(SPACE, folder / "log.csv", test=folder / "test.csv", study=folder / "study", trials=1)
    return folder


@pytest.fixture
def command(_prepared, tmp_path, monkeypatch, capsys):
    """Runs a command at home, among logs, a config, a space, the bundle m, its export and a study."""
    shutil.copytree(_prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))

    def command(line, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line else None)

    return command


@pytest.fixture
def contents():
    """Gives every file here, apart from those that SQLite changes on reading."""
    return lambda: {
        path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if ".db" not in path.suffix
    }
