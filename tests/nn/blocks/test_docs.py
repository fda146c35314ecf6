import re
from pathlib import Path

import pytest

from autoctr.config.blocks.base import BLOCK_CONFIGS
from autoctr.config.config import load_config
from autoctr.config.presets import preset_names
from autoctr.learners.neural.sizing import count_parameters
from tests.nn.helpers import make_schema

PAGE = (Path(__file__).parents[3] / "docs" / "models.md").read_text(encoding="utf-8")
PRESETS, BLOCKS = PAGE.split("\n## Blocks\n")


def test_every_preset_has_a_row():
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", PRESETS, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(preset_names())


def test_every_block_has_a_row_with_all_its_keys():
    rows = dict(re.findall(r"^\| `(\w+)`(.*)", BLOCKS, re.MULTILINE))
    for name, config in BLOCK_CONFIGS.items():
        if config.__module__.startswith("autoctr."):
            assert set(config.model_fields) - {"block"} <= set(re.findall(r"`(\w+)`", rows[name])), name


@pytest.mark.parametrize("section", [PRESETS, BLOCKS], ids=["presets", "blocks"])
def test_the_yaml_example_builds(section, tmp_path):
    (tmp_path / "config.yaml").write_text(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])
    assert count_parameters(load_config(tmp_path / "config.yaml").model, make_schema()) > 0
