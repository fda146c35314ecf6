from random import Random

import pytest

from autoctr.ablation.choose import choose_switches
from autoctr.ablation.switches import suggested_switches
from autoctr.config.config import build_config, changes_from, load_config
from autoctr.config.presets import preset_names
from autoctr.errors import AutoCTRError
from autoctr.learners.neural.sizing import count_parameters
from autoctr.space.load import load_space, shipped_spaces
from tests.nn.helpers import make_schema

NEED_OTHER_DATA = ("din", "dien", "shared_bottom", "mmoe", "ple", "esmm")


def changes(config):
    return {name: changes_from(config, one) for name, one in suggested_switches(config).items()}


def test_dcn_v3_gets_its_papers_rows_and_the_other_masks():
    def masks(mask):
        return {f"model.towers.{tower}.weight.mask": mask for tower in ("ecn", "lcn")}

    alone = {"model.head": "sum", "model.loss": "none"}
    assert changes(load_config("dcn_v3")) == {
        "without Tri-BCE": {"model.loss": "none"},
        "without LayerNorm": masks("self_no_norm"),
        "LCN only": {"model.towers.ecn": None} | alone,
        "ECN only": {"model.towers.lcn": None} | alone,
        "no mask": masks("none"),
        "Bernoulli mask": masks("bernoulli"),
        "top-k mask": masks("top_k"),
    }


def test_me_dcn_gets_its_papers_rows():
    block = "model.towers.coupled"
    assert changes(load_config("me_dcn")) == {
        "without the embedding Broker": {f"{block}.route_input": False},
        "without the feature Brokers": {f"{block}.route_layers": False},
        "concat fusion": {},
        "add fusion": {f"{block}.fusion": "add"},
        "hadamard fusion": {f"{block}.fusion": "hadamard"},
        "2 experts": {f"{block}.router.experts": 2},
        "3 experts": {f"{block}.router.experts": 3},
        "4 experts": {},
        "5 experts": {f"{block}.router.experts": 5},
    }


def test_adagrad_gets_switches_of_its_own_l2():
    train = {"optimizer": {"kind": "adagrad", "l2": 2, "occurrence_l2": 0.5}}
    assert changes(build_config({"model": "lr", "train": train})) == {
        "without L2": {"train.optimizer.l2": 0, "train.optimizer.occurrence_l2": 0},
        "ten times the L2": {"train.optimizer.l2": 20, "train.optimizer.occurrence_l2": 5},
    }


@pytest.mark.parametrize("name", shipped_spaces())
def test_whatever_a_shipped_space_draws_has_switches(name):
    space, random = load_space(name), Random(0)
    for _ in range(12):
        assert suggested_switches(space.sample(random).config)


@pytest.mark.parametrize("preset", [name for name in preset_names() if name not in NEED_OTHER_DATA])
def test_every_preset_has_switches_that_can_be_built(preset):
    config = load_config(preset)
    others = [one for one in suggested_switches(config).values() if one != config]
    assert others
    for other in others:
        assert other.model.kind != "network" or count_parameters(other.model, make_schema((6, 8, 4, 5)))


@pytest.mark.parametrize(
    ("model", "name", "expected"),
    [
        ("din", "mean pooling of histories", {"model.embedding.history": "mean"}),
        ("fm", "linear only", {"model.embedding": None, "model.towers.explicit": None}),
        (
            {"kind": "gbdt", "statistics": {}, "raw_ids": False},
            "without click statistics",
            {"model.statistics": None, "model.raw_ids": True},
        ),
        (
            {"towers": {"a": {"block": "cross", "weight": {"kind": "half", "mask": "top_k", "keep": 0.2}}}},
            "Self-Mask",
            {"model.towers.a.weight.mask": "self", "model.towers.a.weight.keep": 0.5},
        ),
    ],
)
def test_a_switch_takes_along_what_depends_on_it(model, name, expected):
    assert changes(build_config({"model": model}))[name] == expected


def test_a_branch_is_taken_out_of_its_concat():
    (chain,) = suggested_switches(load_config("ipnn"))["without inner_product"].model.towers.values()
    assert [step.block for step in chain] == ["identity", "mlp"]


def test_an_ensemble_loses_each_member():
    config = build_config({"model": {"kind": "ensemble", "members": [{"model": "lr"}, {"model": "gbdt"}]}})
    assert list(suggested_switches(config).values()) == [load_config("gbdt"), load_config("lr")]


def choose(*asked):
    return choose_switches(lambda layers: load_config("dcn_v3", layers), asked)


def test_users_name_their_own():
    chosen = choose("no mask", "train.batch_size=64", "small={model.embedding.dim: 4, data.ignore: [a]}")
    assert list(chosen) == ["no mask", "train.batch_size=64", "small"]
    assert chosen["train.batch_size=64"] == load_config("dcn_v3").with_training(batch_size=64)
    assert (chosen["small"].model.embedding.dim, chosen["small"].data.ignore) == (4, ("a",))


@pytest.mark.parametrize(
    ("switch", "ignored"),
    [
        ("data.ignore=[age]", ("dwell", "note", "age")),
        ("no age={data.ignore: [note, age]}", ("dwell", "note", "age")),
        ("data.ignore=[dwell]", ("dwell",)),
    ],
)
def test_leaving_a_column_out_brings_no_other_back(switch, ignored):
    document = {"data": {"ignore": ["dwell", "note"]}, "model": "lr"}
    (config,) = choose_switches(lambda layers: build_config(document, layers), [switch]).values()
    assert config.data.ignore == ignored


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (["no musk"], "Did you mean 'no mask'"),
        (["dim=4"], "expected KEY=VALUE"),
        (["model.embeding.dim=4"], "--switch model.embeding.dim=4.*'embedding'"),
        (["model.embedding.dim=16"], "changes nothing"),
        (["data.valid_share=0.3"], "the same rows"),
        (["train.seed=3"], "pairs the runs"),
        (["a={train.decay: 1}", "a={train.patience: 5}"], "Two switches"),
    ],
)
def test_bad_switches_are_refused(asked, message):
    with pytest.raises(AutoCTRError, match=message):
        choose(*asked)
