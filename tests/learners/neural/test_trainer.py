from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from autoctr.config.config import build_config
from autoctr.learners.base import Monitor
from autoctr.learners.neural.step import Stepper
from tests.learners.simulated import additive, simulated, train


def test_annealing_takes_the_rate_linearly_to_zero_and_ends_training(monkeypatch):
    rates, step = [], Stepper.__call__

    def noted(self, batch):
        step(self, batch)
        rates.append(float(self.optimiser.table_rate))

    monkeypatch.setattr(Stepper, "__call__", noted)
    train("lr", simulated(additive), anneal_epochs=3, batch_size=500, learning_rate=0.12)
    np.testing.assert_allclose(rates, 0.12 * (1 - (np.arange(12) + 0.5) / 12), rtol=1e-6)


@pytest.mark.parametrize("head", ["sum", "learned_sum", "mean_logit", "mean_probability"])
def test_the_output_starts_at_the_base_rate(head):
    data = simulated(lambda rows: np.full(len(rows), -3.5))
    model = {"towers": {"linear": "linear", "pairs": "fm"}, "head": head}
    logits = train(model, data, epochs=1, learning_rate=1e-9, calibrate=False).logits
    assert expit(logits).mean() == pytest.approx(data.train.clicks.mean(), rel=0.01)


@pytest.mark.parametrize(("rows", "size"), [(1000, 512), (256_000, 512), (10**6, 2048), (10**8, 16_384)])
def test_the_default_batch_grows_with_the_log(rows, size):
    assert build_config({"model": "fm"}).for_rows(rows).train.batch_size == size
    assert build_config({"model": "fm", "train": {"batch_size": 512}}).for_rows(rows).train.batch_size == 512


def test_a_config_of_version_1_keeps_its_defaults():
    members = [{"model": "fm"}, {"model": "gbdt"}]
    config = build_config({"version": 1, "model": {"kind": "ensemble", "members": members}})
    network = build_config(config.to_document()).members()[0][0].for_rows(10**6).train
    assert (network.batch_size, network.output_bias) == (512, "zero")
    assert network.validations_per_epoch(80_000_000) == 80


@pytest.mark.parametrize(("rows", "validations"), [(900, 1), (1_000_001, 2), (8_000_000, 4), (10**9, 4)])
def test_by_default_a_larger_log_is_not_validated_ever_more_often(rows, validations):
    assert build_config({"model": "fm"}).train.validations_per_epoch(rows) == validations


@pytest.mark.parametrize(
    ("given", "split_by", "used"), [("auto", "time", 0.03), ("auto", "row", 0.002), (0.002, "time", 0.002)]
)
def test_an_automatic_unknown_rate_is_higher_under_a_split_by_time(given, split_by, used):
    data = replace(simulated(additive), split_by=split_by)
    automatic, stated = (train("lr", data, epochs=1, unknown_rate=rate) for rate in (given, used))
    assert automatic.config.train.unknown_rate == used
    np.testing.assert_array_equal(automatic.logits, stated.logits)


def test_glimpses_of_a_large_log_come_early_and_change_no_result(monkeypatch):
    monkeypatch.setattr("autoctr.learners.neural.trainer.LARGE_LOG", 2000)
    data, seen, settings = simulated(additive), [], {"anneal_epochs": 1, "batch_size": 50, "average": 0.5}
    model = {"towers": {"deep": {"block": "mlp", "width": 8, "dropout": 0.3, "batch_norm": True}}}
    watched = train(model, data, Monitor(on_glimpse=seen.append), **settings)
    assert [one.rows_seen for one in seen] == [62, 125, 250, 500, 1000]
    np.testing.assert_array_equal(watched.logits, train(model, data, **settings).logits)
