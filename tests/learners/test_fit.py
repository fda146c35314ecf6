import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.errors import AutoCTRError, DivergedError, UnsuitableModelError
from autoctr.learners import hardware
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.neural import sizing
from autoctr.learners.neural.optimiser import HostOptimiser
from autoctr.nn.blocks.basic import MLP
from autoctr.nn.table import Table
from tests.learners.simulated import changed, pairwise, simulated, train, train_watched
from tests.nn.helpers import make_schema, sigmoid

SMALL = {"preset": "dcn_v2", "embedding": {"dim": 4}, "towers": {"implicit": {"width": 16}}}
QUICK = {"batch_size": 128, "learning_rate": 0.02, "grace_steps": 0}
DATA = simulated(pairwise)


def scores(result):
    return result.model.logits(DATA.valid)


@pytest.mark.slow
def test_the_seed_alone_decides_the_result_and_the_callers_state_is_kept():
    first = train(SMALL, DATA, epochs=1, threads=None, **QUICK)
    torch.manual_seed(123)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    np.testing.assert_array_equal(scores(fit(first.config, DATA)), scores(first))
    other = train(SMALL, DATA, epochs=1, seed=1, threads=2 if threads == 1 else 1, **QUICK)
    assert np.abs(scores(other) - scores(first)).max() > 0.1
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert first.config.train.threads == threads and first.config.train.precision != "auto"


def test_the_best_weights_are_restored():
    result, checkpoints = train_watched(SMALL, DATA, calibrate=False, **QUICK)
    best = max((checkpoint.valid for checkpoint in checkpoints), key=lambda valid: valid["auc"])
    assert checkpoints[-1].valid["auc"] < best["auc"]
    assert result.model.evaluate(DATA.valid) == result.valid == best
    assert best["auc"] > 0.85


@pytest.mark.parametrize(
    ("grace_steps", "rates"), [(0, [1, 1, 0.5, 0.5, 0.25]), (2, [1, 1, 1, 1, 0.5]), (4, [1, 1, 1, 1, 1, 0.5])]
)
def test_each_stall_decays_the_rate_and_two_in_a_row_stop(grace_steps, rates, monkeypatch):
    aucs, used, step = iter([0.6, 0.6, 0.7, 0.65, 0.7, 0.6]), [], HostOptimiser.apply
    monkeypatch.setattr(
        "autoctr.learners.neural.trainer.measure_rows", lambda *_: {"auc": next(aucs), "logloss": 0.5}
    )
    monkeypatch.setattr(
        HostOptimiser, "apply", lambda self: (step(self), used.append(self.dense_rate.item()))
    )
    train("lr", DATA, batch_size=4096, learning_rate=1, decay=0.5, grace_steps=grace_steps)  # a step an epoch
    assert used == rates


def test_checkpoints_count_rows_whatever_the_batch_size():
    for batch_size in (100, 333):
        _, checkpoints = train_watched("lr", DATA, batch_size=batch_size, validate_every=500, epochs=1.5)
        assert [point[:2] for point in checkpoints] == [(500 * n, n / 4) for n in range(1, 7)]


@pytest.mark.parametrize("steps", [7, 31, 43])
@pytest.mark.slow
def test_a_fit_cut_short_is_reproduced_by_its_config(steps):
    calls = itertools.count()
    monitor = Monitor(out_of_time=lambda: next(calls) >= steps)
    cut = train(SMALL, DATA, monitor, batch_size=128, validate_every=700)  # three intervals of six steps
    assert cut.config.train.epochs == pytest.approx(steps // 6 / 3)
    np.testing.assert_array_equal(scores(fit(cut.config, DATA)), scores(cut))


def test_no_time_at_all_gives_no_model():
    with pytest.raises(OutOfTimeError):
        train(SMALL, DATA, Monitor(out_of_time=lambda: True))


@pytest.mark.parametrize("batch_size", [128, 4096], ids=["in a step", "in validation"])
def test_divergence_is_reported(batch_size):
    with pytest.raises(DivergedError, match="Lower"):
        train({"preset": "ecn", "embedding": {"dim": 4}}, DATA, learning_rate=1e6, batch_size=batch_size)


@pytest.mark.slow
def test_rare_clicks_train_with_a_tiny_batch():
    data = simulated(lambda rows: np.where(rows.ids[:, 0] == 1, -2.7, -8))
    assert data.train.clicks.mean() < 0.015
    assert train(SMALL, data, batch_size=8, epochs=2, learning_rate=0.01).valid["auc"] > 0.85


def test_the_unknown_slot_learns_the_average_of_the_known_values():
    # Field 0 adds 4 or 0 to the logit, and the rare 0 stands out: an untrained slot would not score the mean.
    data = simulated(lambda rows: np.where(rows.ids[:, 0] % 2, -3.0, 0.0), make_schema([8]), 9000)
    data = changed(data, lambda rows: {"ids": rows.ids + 1})
    data = replace(data, schema=make_schema([9]))
    unseen = replace(data.valid[:1], ids=np.zeros((1, 1), np.int32))

    def trained(rate):
        return train(
            "lr", data, unknown_rate=rate, embedding_l2=0, learning_rate=0.05, epochs=3, batch_size=64
        ).model

    untouched, hidden = trained(0), trained(0.1)
    slots = [
        next(m for m in model.network.modules() if isinstance(m, Table)).weight[0]
        for model in (untouched, hidden)
    ]
    assert slots[0].abs() < 1e-3 < slots[1].abs()
    assert sigmoid(hidden.logits(unseen))[0] == pytest.approx(data.train.clicks.mean(), abs=0.08)


@pytest.mark.slow
def test_bf16_trains_the_towers_in_bf16_and_scores_in_float32(monkeypatch):
    seen, forward = set(), MLP.forward

    def noting(self, x, batch):
        output = forward(self, x, batch)
        seen.add((self.training, output.dtype))
        return output

    monkeypatch.setattr(MLP, "forward", noting)
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: True)
    data = simulated(pairwise, make_schema((6, 8), numeric=1))
    result = train(SMALL, data, precision="bf16", epochs=4, **QUICK)
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}
    assert result.valid["auc"] > 0.85
    assert len(np.unique(result.model.logits(data.valid))) > 0.99 * len(data.valid)


@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_a_processor_without_native_bf16_gets_float32(precision, monkeypatch, recwarn):
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: False)
    hardware.warn_once.cache_clear()
    config = build_config({"model": "dnn", "train": {"precision": precision}})
    assert hardware.resolve_hardware(config).train.precision == "float32"
    assert any("no native bf16" in str(one.message) for one in recwarn) == (precision == "bf16")


@pytest.mark.parametrize(
    ("model", "sizes"),
    [("dnn", [2**31 - 1] * 200), ({"preset": "dcn_v2", "embedding": {"dim": 1024}}, [2] * 2000)],
    ids=["table", "dense"],
)
def test_terabytes_of_weights_are_refused_before_they_are_allocated(model, sizes):
    with pytest.raises(UnsuitableModelError, match=r"parameters need about .* GB are free"):
        train(model, replace(DATA, schema=make_schema(sizes)))


def test_a_batch_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(sizing, "free_memory", lambda device: 5_000_000)
    with pytest.raises(UnsuitableModelError, match=r"Lower train\.batch_size"):
        train("dnn", DATA, batch_size=2000)
    assert train("dnn", DATA, batch_size=100, epochs=1).model.parameter_count > 70_000


def test_an_allocation_that_fails_during_training_is_reported(monkeypatch):
    monkeypatch.setattr(HostOptimiser, "apply", lambda self: torch.empty(2**55))
    with pytest.raises(UnsuitableModelError, match="out of memory"):
        train("lr", DATA)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_an_absent_gpu_is_refused():
    with pytest.raises(AutoCTRError, match="no CUDA device"):
        train("lr", DATA, device="cuda")


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("lr", {"learning_rate": 1e308}),
        ("dnn", {"learning_rate": 1e308}),
        ({"preset": "gbdt", "l2": 1e308}, {}),
    ],
)
def test_a_setting_beyond_float32_is_a_clear_error(model, settings):
    with pytest.raises(DivergedError):
        train(model, DATA, **settings)
