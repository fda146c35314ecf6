"""`pip install ./scorer`: the scorer with the few libraries that it declares, and no others."""

import json
import subprocess
import sys
import tomllib
from importlib.metadata import distribution

import numpy as np
import pytest
from packaging.requirements import Requirement

from tests.formats.test_samples import SCORES, V1
from tests.package.test_installed import INSTALL, ROOT, run

PROJECT = tomllib.loads((ROOT / "scorer" / "pyproject.toml").read_text())["project"]
SCORING = """
import csv, json, sys
import autoctr

scorer, rows = autoctr.Scorer(sys.argv[1]), list(csv.DictReader(open(sys.argv[2], encoding="utf-8")))
scores = [scorer.score(sys.argv[2]).tolist(), scorer.rank({}, rows).tolist()]
assert not {"torch", "optuna", "numba"} & set(sys.modules)
print(json.dumps(scores))
"""


def link(requirements, folder):
    """Stands for downloading them: link these libraries, and those that they require, from our own."""
    for wanted in map(Requirement, requirements):
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            library = distribution(wanted.name.removesuffix("-cpu"))
            for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                if not (folder / name).exists():
                    (folder / name).symlink_to(library.locate_file(name))
            link(library.requires or (), folder)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_the_scorer_runs_on_its_own_requirements(tmp_path):
    run(*INSTALL, "--target", tmp_path, ROOT / "scorer")
    link(PROJECT["dependencies"], tmp_path)
    # Python looks in the current folder, and with -S in no site-packages.
    command = [sys.executable, "-S", "-E", "-c", SCORING, V1 / "export", V1 / "rows.csv"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "AutoCTRError: An export with trees needs xgboost" in refused.stderr
    link(PROJECT["optional-dependencies"]["trees"], tmp_path)
    assert not [name for name in ("torch", "optuna", "numba", "pandas") if (tmp_path / name).exists()]
    np.testing.assert_allclose(json.loads(run(*command, cwd=tmp_path)), [SCORES["ensemble"]] * 2, atol=1e-5)


@pytest.mark.slow
def test_the_scorer_leaves_torch_alone_where_it_is_installed():
    assert run(sys.executable, "-c", SCORING, V1 / "export", V1 / "rows.csv", cwd=ROOT)


def test_its_versions_are_those_of_the_whole_package():
    whole = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = (*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["trees"])
    own = {one.partition(";")[0].replace("-cpu", "") for one in listed}
    assert own <= {*whole["dependencies"], *whole["optional-dependencies"]["onnx"]}
    assert PROJECT["requires-python"] == whole["requires-python"]
