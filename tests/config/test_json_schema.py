import json
import re
from pathlib import Path
from random import Random

import pytest
from jsonschema import Draft202012Validator

from autoctr.cli import main
from autoctr.config.config import build_config, load_config
from autoctr.config.document import parse_yaml
from autoctr.config.json_schema import config_schema
from autoctr.config.presets import preset_names
from autoctr.errors import AutoCTRError
from autoctr.space.load import load_space

ROOT = Path(__file__).parents[2]
EDITOR = Draft202012Validator(config_schema())


def read(text):
    return parse_yaml(text, str)


def test_the_command_writes_a_valid_schema_and_only_to_a_json_file(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["schema", "-o", str(tmp_path / "schema.json")])
    Draft202012Validator.check_schema(json.loads((tmp_path / "schema.json").read_bytes()))
    with pytest.raises(SystemExit, match="1"):
        main(["schema", "-o", str(tmp_path / "best.yaml")])


def test_presets_pass_as_written_and_in_full():
    for name in preset_names():
        written = read((ROOT / "autoctr" / "config" / "presets" / f"{name}.yaml").read_text("utf-8"))
        for document in ({"model": name}, written.without("description"), load_config(name).to_document()):
            EDITOR.validate(document)


@pytest.mark.parametrize("space", sorted(path.stem for path in ROOT.glob("search_spaces/*.yaml")))
@pytest.mark.slow
def test_what_a_search_exports_passes(space):
    loaded, random = load_space(space), Random(0)
    for _ in range(5):
        EDITOR.validate(loaded.sample(random).config.to_document())


def test_the_configs_in_the_docs_pass():
    pages = ("data", "features", "models", "reference")
    text = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert len(blocks) > 5
    for block in (one for one in blocks if "one_of:" not in one):  # that would be a space
        EDITOR.validate({"model": "lr"} | read(block))


@pytest.mark.parametrize(
    "text",
    [
        "{model: lr, data: {label: 2024, positive: true, ignore: id, columns: {7: numeric}}}",
        "model: {preset: deepfm, towers: {explicit: null}}",
        "model: {preset: dcn_v2_stacked, towers: {stack: {1: {width: 8}}}}",
        "model: {preset: gbdt, max_depth: 3}",
        "model: {towers: {only: [senet, null, {block: mlp, depth: 1}]}}",
        "model: {kind: ensemble, members: [{model: gbdt}, {model: {preset: fm}, weight: 2}]}",
    ],
)
def test_short_spellings_pass_both(text):
    build_config(read(text))
    EDITOR.validate(read(text))


@pytest.mark.parametrize(
    "text",
    [
        "train: {}",
        "model: dcn_v9",
        "{model: lr, version: 99}",
        "{model: lr, train: {learning_rat: 0.1}}",
        "{model: lr, train: {batch_size: 1}}",
        "{model: lr, data: {columns: {price: number}}}",
        "model: {embedding: {dim: 4}}",
        "model: {towers: {only: mpl}}",
        "model: {towers: {only: {block: mlp, rank: 3}}}",
        "model: {towers: {only: {block: cross, weight: {kind: full, rank: 3}}}}",
        "model: {kind: gbdt, towers: {only: mlp}}",
    ],
)
def test_mistakes_fail_both(text):
    with pytest.raises(AutoCTRError):
        build_config(read(text))
    assert not EDITOR.is_valid(read(text))
