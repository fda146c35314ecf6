# ruff: noqa: E501
import pytest

from autoctr.config.config import build_config, load_config
from autoctr.config.document import nest, parse_assignment
from autoctr.config.presets import preset_names
from autoctr.errors import AutoCTRError


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_round_trips_with_its_defaults_written_out(name, tmp_path):
    config = load_config(name)
    path = tmp_path / "config.yaml"
    path.write_text(config.to_yaml())
    assert load_config(path) == config
    assert "preset" not in path.read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model: dnn\ntrain:\n  learning_rat: 1", "line 3: train.learning_rat: .*'learning_rate'"),
        ("model: dnn\ntrian: {}", "line 2: trian: .*'train'"),
        ("model: dcnv2", "line 1: model.preset: .*'dcn_v2'"),
        ("model:\n  towers:\n    a: {block: crosss}", "line 3: model.towers.a.block: .*'cross'"),
        ("model:\n  towers:\n    a:\n    - mlp\n    - block: mlp\n      depth: 0", "line 6: model.towers.a.1.depth: .*got 0"),
        ("model:\n  towers:\n    a:\n      block: cross\n      weight:\n        kind: half\n        mask: topk", "line 7: model.towers.a.weight.mask: .*'top_k'"),
        ("model:\n  preset: fm\n  loss: self_ensemble", "line 3: model.loss: has no effect without dropout"),
        ("model:\n  preset: dcn_v2\n  loss: adaptive", "line 3: model.loss: has no effect without head mean_logit"),
        ("model: gbdt\ntrain:\n  batch_size: 64", "line 3: train.batch_size: is for networks"),
        ("model: dnn\ntrain: {learning_rate: .nan}", "line 2: train.learning_rate"),
        ("model: dnn\ntrain: {batch_size: {choice: [1, 2]}}", "line 2: train.batch_size"),
        ("model: dnn\nversion: 9", "line 2: version: .*Upgrade"),
        ("train: {}", "model: this key is required"),
    ],
)  # fmt: skip
def test_a_mistake_names_file_line_key_and_the_nearest_name(text, expected, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(AutoCTRError, match=f"config.yaml(, |: ){expected}"):
        load_config(path)


def test_overrides_lie_over_the_preset():
    overrides = ["model.towers.explicit.depth=5", "model.towers.implicit=null", "train.embedding_l2=1e-3"]
    config = load_config("DCN-v2", [parse_assignment(text) for text in overrides])
    assert [(block.block, block.depth) for (block,) in config.model.towers.values()] == [("cross", 5)]
    assert config.train.embedding_l2 == 0.001


def test_an_override_reaches_inside_a_variant_written_as_a_bare_name(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("model:\n  towers:\n    a: {block: cross, weight: half}\n    b: mlp")
    overrides = ["model.towers.a.weight.mask=none", "model.towers.b.width=7"]
    towers = load_config(path, [parse_assignment(text) for text in overrides]).model.towers
    assert (towers["a"][0].weight.mask, towers["b"][0].width) == ("none", 7)


def test_a_bad_override_is_named():
    with pytest.raises(AutoCTRError, match=r"--set train\.epoch=1: train\.epoch: .*'epochs'"):
        load_config("dnn", [parse_assignment("train.epoch=1")])


def test_data_paths_count_from_the_file(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("model: lr\ndata: {path: logs/day.csv}")
    assert load_config(path).data.path == str(tmp_path / "logs" / "day.csv")


def test_each_part_of_a_log_counts_from_the_configs_folder(tmp_path):
    (tmp_path / "config.yaml").write_text("model: lr\ndata: {path: [a.csv, b/c.csv]}\n")
    expected = (str(tmp_path / "a.csv"), str(tmp_path / "b" / "c.csv"))
    assert load_config(tmp_path / "config.yaml").data.path == expected


def test_a_seed_moves_the_seeds_of_a_blends_members_together():
    members = [{"model": "lr"}, {"model": "lr", "train": {"seed": 1}}]
    blend = build_config(
        {"model": {"kind": "ensemble", "members": members}}, [nest("train.seed", 5, "--seed")]
    )
    assert [one.train.seed for one, _ in blend.members()] == [5, 6]
