from random import Random

import pytest

from autoctr.config.config import load_config
from autoctr.config.document import parse_assignment
from autoctr.errors import AutoCTRError
from autoctr.space.load import load_space
from autoctr.space.locate import locate
from tests.nn.helpers import make_schema

BRANCHED = """
model:
  embedding: {dim: {choice: [4, 8]}}
  one_of:
    wide: {towers: {a: {block: mlp, activation: {choice: [relu, tanh]}}}}
    narrow: {towers: {a: {block: mlp, width: 8, activation: {choice: [silu, relu]}}}}
    named: {preset: deepfm}
    trees: {kind: gbdt, max_depth: {int: [2, 6], step: 2}}
train:
  batch_size: {choice: [64, 128]}
"""


@pytest.fixture
def space_of(tmp_path):
    def load(text, *overrides):
        (tmp_path / "space.yaml").write_text(text)
        return load_space(tmp_path / "space.yaml", [parse_assignment(text) for text in overrides])

    return load


def test_parameters_are_named_by_path_and_drawn_only_where_they_matter(space_of):
    space = space_of(BRANCHED)
    drawn = {frozenset(candidate.params) for candidate in space.all_candidates()}
    shared = {"model", "model.embedding.dim", "train.batch_size"}
    assert drawn == {
        frozenset(shared | {"model.wide.towers.a.activation"}),
        frozenset(shared | {"model.narrow.towers.a.activation"}),
        frozenset(shared),
        frozenset({"model", "model.trees.max_depth"}),
    }
    assert len(space.all_candidates()) == (2 + 2 + 1) * 2 * 2 + 3


def test_keys_that_the_data_makes_idle_are_not_drawn():
    space = load_space("sequence")
    for schema, is_drawn in [(make_schema(multi=2), True), (make_schema(), False)]:
        assert ("model.embedding.pooling" in space.for_data(schema).sample(Random(0)).params) == is_drawn
    assert "model.features.numeric" not in load_space("dcn_family").for_data(make_schema()).at({}).params


def test_a_log_range_is_uniform_in_the_logarithm(space_of):
    space, random = space_of("model: lr\ntrain: {embedding_l2: {float: [1e-8, 1], log: true}}"), Random(0)
    values = [space.sample(random).config.train.embedding_l2 for _ in range(400)]
    assert min(values) >= 1e-8 and max(values) <= 1
    assert 160 < sum(value < 1e-4 for value in values) < 240


def test_an_override_reaches_every_branch_that_can_take_it(space_of):
    configs = [found.config.model for found in space_of(BRANCHED, "model.embedding.dim=6").all_candidates()]
    assert {model.embedding.dim for model in configs if model.kind == "network"} == {6}
    assert any(model.kind == "gbdt" for model in configs)


def test_an_override_may_use_a_parameters_name(space_of):
    space = space_of(BRANCHED, "model.trees.max_depth=3")
    assert [c.config.model.max_depth for c in space.all_candidates() if c.config.model.kind == "gbdt"] == [3]


def test_an_override_beats_a_value_inside_a_top_level_branch(space_of):
    text = "one_of:\n  a: {model: fm, train: {epochs: 2}}\n  b: {model: dnn, train: {epochs: 3}}"
    assert [found.config.train.epochs for found in space_of(text, "train.epochs=7").all_candidates()] == [
        7,
        7,
    ]


def test_a_choice_of_presets_takes_shared_keys(space_of):
    space = space_of("model: {choice: [fm, dnn]}\nsearch: {start_from: [dnn]}", "model.embedding.dim=6")
    models = [found.config.model for found in space.all_candidates()]
    assert [(set(model.towers), model.embedding.dim) for model in models] == [
        ({"linear", "explicit"}, 6),
        ({"implicit"}, 6),
    ]


def test_a_step_of_a_chain_may_be_absent(space_of):
    space = space_of("model:\n  towers:\n    implicit: [{one_of: {gate: senet, absent: null}}, mlp]")
    assert [len(found.config.model.towers["implicit"]) for found in space.all_candidates()] == [2, 1]
    assert locate(space, load_config("dnn")).params == {"model.towers.implicit.0": "absent"}


@pytest.mark.slow
def test_extends_narrows_and_overrides(space_of):
    space = space_of(
        "extends: dcn_family\nmodel: {one_of: {twin: {head: mean_logit}}}\ntrain: {batch_size: 99}"
    )
    random = Random(0)
    configs = [space.sample(random).config for _ in range(30)]
    assert {
        (*config.model.towers, config.model.head.kind, config.train.batch_size) for config in configs
    } == {("ecn", "lcn", "mean_logit", 99)}
    assert len({config.model.loss.kind for config in configs}) == 4
    assert locate(space, load_config("dcn_v3")) and not locate(space, load_config("dcn_v2"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train:\n  epochs: {chioce: [1, 2]}", "line 3: train.epochs: .*'choice'"),
        ("train:\n  oneof: {a: {}}", "line 3: train: .*'one_of'"),
        ("train:\n  epochs: {int: [3, 1]}", "line 3: .*must be below"),
        ("train:\n  epochs: {int: [1, 2.5]}", "line 3: .*whole numbers"),
        ("train:\n  epochs: {int: [1, 4], step: 2}", "line 3: .*do not lead"),
        ("train:\n  embedding_l2: {float: [0, 1], log: true}", "line 3: .*low above 0"),
        ("train:\n  epochs: {float: [1, 2], lgo: true}", "line 3: .*'log'"),
        ("train:\n  epochs: {choice: []}", "line 3: .*needs a list"),
        ("train:\n  epochs: {choice: [1, 1]}", "line 3: .*twice"),
        ("train:\n  batch_size: {int: [0, 9000]}", "line 3: train.batch_size: .*got 0"),
        ("train:\n  one_of:\n    a: {}\n    b: {device: {choice: [cpu, cdua]}}", "line 5: .*'cuda'"),
        ("search:\n  metric: acu", "line 3: search.metric: .*'auc'"),
        ("search:\n  baselines: [gbtd]", "line 3: search.baselines.0: .*'gbdt'"),
        ("search:\n  start_from: [dcn]", "line 3: search.start_from: .*outside"),
        ("data:\n  min_count: {choice: [1, 2]}", "line 3: data.min_count: cannot be searched"),
        ("serach: {}", "line 2: .*'search'"),
        ("extends: space.yaml", "line 2: extends: .*leads back"),
        ("extends: dcn_famly", "line 2: extends: .*'dcn_family'"),
    ],
)
def test_a_mistake_is_found_when_the_file_is_read(space_of, text, expected):
    with pytest.raises(AutoCTRError, match=f"space.yaml, {expected}"):
        space_of(f"model: dnn\n{text}")


COUPLED = "model: {towers: {a: {block: coupled, fusion: {choice: [concat, %s]}, depth: %s}}}"


def test_a_parameter_is_drawn_only_where_others_give_it_an_effect(space_of):
    drawn = [
        tuple(found.params.values())
        for found in space_of(COUPLED % ("add", "{int: [1, 2]}")).all_candidates()
    ]
    assert drawn == [(1,), (2, "concat"), (2, "add")]
    features = "{bins: {int: [4, 5]}, numeric: {choice: [scaled, quantile_buckets]}}"
    space = space_of(f"model: {{preset: dnn, features: {features}}}")
    assert [len(found.params) for found in space.all_candidates()] == [1, 2, 2]


def test_a_conditional_parameter_is_still_checked(space_of):
    with pytest.raises(AutoCTRError, match="fusion: has no effect without depth 2"):
        space_of(COUPLED % ("add", "1"))
    with pytest.raises(AutoCTRError, match="fusion: unknown value 'hadamrd'"):
        space_of(COUPLED % ("add, hadamrd", "{int: [1, 2]}"))


def test_all_mistakes_are_listed_and_none_that_only_follow_from_them(space_of):
    text = """model:
  head: mean_logit
  towers:
    a: {block: mpl, width: 8}
    b: {block: mlp, widht: 8, dropout: 2, depth: {int: [3, 1]}}
train: {batch_size: {choice: [0, 64]}, epochs: {chioce: [1, 2]}}
search: {metric: acu, seeds: 0}
data: {lable: click}
"""
    with pytest.raises(AutoCTRError, match="has 9 mistakes") as caught:
        space_of(text)
    for word in ("mpl", "widht", "dropout", "below high", "batch_size", "chioce", "acu", "seeds", "lable"):
        assert word in str(caught.value)


def test_adagrad_reaches_only_shallow_models_and_they_then_draw_none_of_adams_keys():
    model = {"preset": {"choice": ["lr", "deepfm", "gbdt"]}}
    optimizer = {"one_of": {"adagrad": {"kind": "adagrad", "l2": {"choice": [1, 2]}}, "adam": "adam"}}
    space = load_space({"model": model, "train": {"optimizer": optimizer, "batch_size": {"choice": [8, 16]}}})
    assert {(one.params["model.preset"], *sorted(one.params)[1:]) for one in space.all_candidates()} == {
        ("lr", "train.optimizer", "train.optimizer.adagrad.l2"),
        ("lr", "train.batch_size", "train.optimizer"),
        ("deepfm", "train.batch_size"),
        ("gbdt",),
    }


def test_the_finish_of_a_config_that_serves_as_a_space_is_the_searchs():
    search = load_space({"model": "lr", "finish": {"kind": "bag", "folds": 3}}).search
    assert (search.finish, search.folds) == ("bag", 3)
