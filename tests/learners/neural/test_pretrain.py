from itertools import count

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.data.training import TrainingData
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.neural.optimiser import HostOptimiser
from autoctr.learners.neural.pretrain import MOST_EPOCHS
from autoctr.nn.blocks.basic import Linear
from tests.nn.helpers import make_schema, random_rows

SCHEMA = make_schema(numeric=1, multi=2)
DATA = TrainingData(SCHEMA, random_rows(SCHEMA, 64), random_rows(SCHEMA, 64, seed=1))
FM_STEPS = MOST_EPOCHS  # an epoch is one batch here, and all of them fall within the grace steps


def config(preset, epochs, **model):
    model |= {"preset": preset, "embedding": {"dim": 6}, "features": {"bins": 3}}
    return build_config({"model": model, "train": {"epochs": epochs, "learning_rate": 0.02}})


def linear_block(network):
    return next(module for module in network.modules() if isinstance(module, Linear))


def after_steps(steps):
    calls = count()
    return Monitor(out_of_time=lambda: next(calls) >= steps)


@pytest.mark.parametrize("preset", ["fnn", "deepfm"])
def test_training_starts_from_a_trained_fm(preset, monkeypatch):
    fm = fit(config("fm", MOST_EPOCHS), DATA).model.network
    step = HostOptimiser.apply
    # Only the FM, whose one dense parameter is its bias, may move.
    monkeypatch.setattr(HostOptimiser, "apply", lambda self: step(self) if len(self.moments) == 1 else None)
    network = fit(config(preset, 1, pretrain="fm"), DATA).model.network

    assert torch.equal(network.embedding.vectors.table.weight, fm.embedding.vectors.table.weight)
    assert torch.equal(linear_block(network).weights.table.weight, linear_block(fm).weights.table.weight)
    assert (linear_block(network).bias if preset == "fnn" else network.head.bias) == fm.head.bias != 0


def test_the_fm_reports_no_checkpoints():
    checkpoints = []
    fit(config("fnn", 3), DATA, Monitor(on_evaluation=checkpoints.append))
    assert [checkpoint.epoch for checkpoint in checkpoints] == [1, 2, 3]


def test_running_out_of_time_in_the_fm_gives_no_model():
    with pytest.raises(OutOfTimeError):
        fit(config("fnn", 3), DATA, after_steps(FM_STEPS // 2))


def test_a_run_cut_short_is_reproduced_by_its_config():
    cut = fit(config("fnn", 10), DATA, after_steps(FM_STEPS + 2))
    assert cut.config.train.epochs == 2
    np.testing.assert_array_equal(
        fit(cut.config, DATA).model.logits(DATA.valid), cut.model.logits(DATA.valid)
    )
