"""Every program in examples/ runs, and prints what it should."""

import re
import runpy
import sys
from unittest.mock import patch

import numpy as np
import pytest

from autoctr.config.blocks.base import BLOCK_CONFIGS
from tests.docs.pages import PAGES, ROOT
from tests.formats.test_samples import SCORES, V1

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
    assert (EXAMPLES / "custom_block.py").read_text("utf-8") in PAGES["blocks.md"]
    with patch.dict(BLOCK_CONFIGS):  # so that the block does not stay registered
        assert float(run("custom_block.py").split()[-1]) > 0.6


def test_score_without_torch(run):
    header, *scores = run("score_without_torch.py", V1 / "export", V1 / "rows.csv").split()
    assert header == "probability"
    np.testing.assert_allclose(np.float64(scores), SCORES["ensemble"], atol=1e-5)


@pytest.mark.slow
def test_search_a_dataframe(run):
    baseline, winner, suits, does_not = map(float, re.findall(r"0\.\d+", run("search_a_dataframe.py")))
    assert winner > baseline + 0.05 and suits > does_not
