import runpy

import pytest

from tests.docs.pages import PAGES, ROOT

# These run where their pages show them: in tests/nn/blocks/test_docs.py and tests/docs/test_pages.py.
SHOWN = {"custom_block.py": "blocks.md", "score_without_torch.py": "serving.md"}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path, monkeypatch, capsys):
    if page := PAGES.get(SHOWN.get(example.name)):
        assert example.read_text("utf-8") in page or f"python examples/{example.name}" in page
    else:
        monkeypatch.chdir(tmp_path)
        runpy.run_path(example, run_name="__main__")
        assert "AUC" in capsys.readouterr().out
