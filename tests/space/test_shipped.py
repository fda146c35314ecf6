from dataclasses import replace
from random import Random

import pytest
import torch

from autoctr.config.config import load_config
from autoctr.config.data import DataConfig
from autoctr.data.schema import LabelField
from autoctr.data.training import TrainingData
from autoctr.features.transform import fit_transforms
from autoctr.learners.fit import fit
from autoctr.learners.neural.optimiser import HostOptimiser
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from autoctr.space.load import load_space, shipped_spaces
from autoctr.space.locate import locate
from autoctr.study.listener import Listener
from autoctr.study.sampling.starts import listed_starts
from tests.nn.helpers import make_schema, random_rows, tensors

SCHEMA = make_schema((5, 7, 4), numeric=1, multi=2, history=3)
DCN_PRESETS = (
    "dnn dcn dcn_v2 dcn_v2_stacked dcn_v2_low_rank dcn_v2_low_rank_stacked dcn_v2_mixture "
    "dcn_v2_mixture_stacked gdcn gdcn_stacked edcn lcn ecn dcn_v3 qnn_alpha me_dcn me_dcn_v1"
)


@pytest.mark.slow
def test_multi_task_holds_its_starts_and_its_samples_learn_both_labels():
    labels = (LabelField(name="a", metric_weight=1), LabelField(name="b", follows=(0,), metric_weight=1))
    schema, random = SCHEMA.model_copy(update={"labels": labels}), Random(1)
    space, rows = load_space("multi_task").for_data(schema), random_rows(SCHEMA, 60)
    assert len(listed_starts(space, 1000, 5, Listener())) == len(space.search.start_from)
    outcomes = (rows.labels[:, None] * [1, 1]).astype("int8")
    outcomes[::3, 1] = 0
    rows = replace(rows, outcomes=outcomes, label_fields=labels)
    for _ in range(12):
        config = space.sample(random).config
        config = config.model_copy(update={"data": DataConfig(label=["a", "b"])})
        config = config.with_training(epochs=1) if config.model.kind == "network" else config
        assert 0 < fit(config, TrainingData(schema, rows, rows)).valid["logloss_b"] < 9


@pytest.mark.parametrize("name", [name for name in shipped_spaces() if name != "multi_task"])
@pytest.mark.slow
def test_samples_build_and_take_a_step(name):
    space, random = load_space(name).for_data(SCHEMA), Random(1)
    for _ in range(50):
        config = space.sample(random).config
        data = TrainingData(SCHEMA, random_rows(SCHEMA, 60), random_rows(SCHEMA, 12))
        if config.train.optimizer.kind == "adagrad":
            assert 0 < fit(config.with_training(epochs=1), data).valid["logloss"] < 9
            continue
        if config.model.kind != "network":
            config = config.model_copy(update={"model": config.model.model_copy(update={"rounds": 1})})
            assert 0 < fit(config, data).valid["logloss"] < 2
            continue
        if config.model.statistics:
            data = fit_transforms([config.model.statistics], data)[1]()
        network, rows = Network(config.model, data.schema), data.valid
        optimiser = HostOptimiser(network, config.train, steps_per_epoch=1)
        output = network(*tensors(network.layout, rows, torch.float32))
        training_loss(config.model.loss, output, torch.from_numpy(rows.labels).float()).backward()
        before = network.head.bias.clone()
        optimiser.advance()
        optimiser.apply()
        assert not torch.equal(network.head.bias, before), config.to_yaml()
        assert all(parameter.isfinite().all() for parameter in network.parameters()), config.to_yaml()


@pytest.mark.parametrize("name", shipped_spaces())
@pytest.mark.slow
def test_locate_inverts_sampling(name):
    space, random = load_space(name), Random(2)
    for _ in range(15):
        config = space.sample(random).config
        assert locate(space, config).config == config


def test_dcn_family_holds_every_dcn_preset_and_no_other():
    space = load_space("dcn_family")
    for name in DCN_PRESETS.split():
        preset = load_config(name)
        found = locate(space, preset).config
        assert list(found.model.towers.values()) == list(preset.model.towers.values()), name
    assert locate(space, load_config("deepfm")) is None
