import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from autoctr.config.blocks.base import BLOCK_CONFIGS
from tests.docs.pages import ROOT


@pytest.fixture(autouse=True)
def nothing_stays_imported(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with patch.dict(BLOCK_CONFIGS):
        yield
    sys.modules.pop("custom_block", None)


def test_a_command_imports_only_the_files_that_it_is_told_to(command):
    Path("own.yaml").write_text("model: {towers: {own: {block: squares, width: {choice: [4, 8]}}}}")
    assert "--import" in command("space own.yaml", 1).err
    assert "one of 4, 8" in command(f"space own.yaml --import '{ROOT / 'examples/custom_block.py'}'").out


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("absent.py", "absent.py is not a Python file"),
        ("json.py", "is another module's name"),
        ("slip.py", "slip.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_file_that_cannot_be_imported_gets_one_message(command, file, message):
    for name in ("json.py", "slip.py"):
        Path(name).write_text("\n1 / 0")
    assert message in command(f"models --import {file}", 1).err
