from itertools import islice

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.errors import DivergedError
from autoctr.learners.base import Monitor
from autoctr.learners.fit import fit
from autoctr.learners.neural import resident_batches
from autoctr.learners.neural.trainer import NetworkTrainer
from autoctr.learners.registry import load_model, save_model
from tests.learners.simulated import pairwise, simulated, train
from tests.nn.helpers import make_schema, one_label_networks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = torch.device("cuda")
DATA = simulated(pairwise, make_schema((6, 8, 5), numeric=1, multi=2, history=3))
NETWORKS = one_label_networks()
UPDATES = [{}, {"embedding_update": "lazy"}, {"cowclip": {"base_batch_size": 32}, "average": 1}]


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in NETWORKS] + [("deepfm", one) for one in UPDATES[1:]],
    ids=str,
)
@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_steps_never_wait_for_the_device(name, settings, precision):
    settings = {"batch_size": 48, "precision": precision, "epochs": 1} | settings
    config = build_config({"model": {"preset": name, "pretrain": None}, "train": settings})
    run = NetworkTrainer(config, DATA, Monitor(), CUDA)
    intervals = run.batches.intervals()
    run.train_on(next(intervals))
    before, batches = run.network.head.bias.clone(), list(islice(next(intervals), 3))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in batches:
            run.engine.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    run.engine.optimiser.check()
    assert not torch.equal(before, run.network.head.bias)


@pytest.mark.parametrize("model", ["dcn_v2", "dcn_v3", "din", "dien", "cl4ctr"])
def test_a_model_learns_repeats_and_is_saved(model, tmp_path):
    result = train(model, DATA, device="cuda", batch_size=64)
    assert result.model.network.head.bias.is_cuda and result.config.train.precision == "bf16"
    assert result.valid["auc"] > 0.8
    np.testing.assert_array_equal(fit(result.config, DATA).logits, result.logits)
    save_model(result.model, tmp_path)
    loaded = load_model(tmp_path, result.config, DATA.schema, 1.0)
    loaded.network.cpu()
    np.testing.assert_allclose(loaded.logits(DATA.valid), result.logits, atol=1e-4)


def test_rows_that_do_not_fit_on_the_device_are_streamed(monkeypatch):
    monkeypatch.setattr(resident_batches, "free_memory", lambda device: 1000)
    monkeypatch.setattr(resident_batches, "ResidentBatches", None)
    assert train("dcn_v2", DATA, device="cuda", batch_size=64).valid["auc"] > 0.8


def test_divergence_is_reported_and_the_next_model_trains():
    with pytest.raises(DivergedError):
        train("ecn", DATA, device="cuda", batch_size=64, learning_rate=1e6)
    assert train("dcn_v2", DATA, device="cuda", batch_size=64).valid["auc"] > 0.8
