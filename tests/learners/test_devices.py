"""The choice of device, with a mocked card. test_cuda.py needs a real one."""

from concurrent.futures import Future
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import xgboost

import autoctr
from autoctr.errors import AutoCTRError, UnsuitableModelError
from autoctr.learners import hardware
from autoctr.learners.faults import DeviceError
from autoctr.learners.neural.step import Stepper
from autoctr.learners.registry import load_model, save_model
from autoctr.nn.network import Network
from autoctr.study.execution import local as pool
from tests.api.train.days import day
from tests.learners.simulated import additive, simulated, train

DATA = simulated(additive, count=600)
SPACE = Path(__file__).parents[1] / "formats" / "v1" / "space.yaml"


@pytest.mark.parametrize(
    ("stored", "asked", "has_card", "wanted"),
    [
        ("cpu", None, True, "cpu"),
        ("auto", None, True, "cuda"),
        ("cuda", None, True, "cuda"),
        ("cuda", None, False, "cpu"),
        ("cuda", "cpu", True, "cpu"),
        ("cpu", "auto", True, "cuda"),
    ],
)
def test_a_model_is_loaded_onto_the_device_asked_for_or_else_its_own(
    stored, asked, has_card, wanted, tmp_path, monkeypatch
):
    result, places = train("lr", DATA, epochs=1), []
    save_model(result.model, tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_card)
    monkeypatch.setattr(Network, "to", lambda self, device: places.append(device.type) or self)
    load_model(tmp_path, result.config.with_training(device=stored), DATA.schema, 1.0, asked)
    assert places == [wanted]


def test_asking_for_an_absent_card_is_an_error(tmp_path, monkeypatch):
    result = train("lr", DATA, epochs=1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(AutoCTRError, match="finds no CUDA device"):
        load_model(tmp_path, result.config, DATA.schema, 1.0, "cuda")


@pytest.mark.parametrize("has_cuda", [True, False])
def test_trees_take_the_card_if_xgboost_can_and_else_the_cpu(has_cuda, monkeypatch, recwarn):
    asked, boost = [], xgboost.train

    def boost_on_cpu(parameters, *given, **named):
        asked.append(parameters["device"])
        return boost(parameters | {"device": "cpu"}, *given, **named)

    monkeypatch.setattr(xgboost, "train", boost_on_cpu)
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": has_cuda})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    hardware.warn_once.cache_clear()
    assert train("gbdt", DATA, device="cuda").valid["auc"] > 0.6
    assert asked == ["cuda" if has_cuda else "cpu"]
    assert any("trees train on the CPU" in str(one.message) for one in recwarn) != has_cuda


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", DeviceError),
        ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", DeviceError),
        ("CUDA error: an illegal memory access was encountered\nCUDA kernel errors might be", DeviceError),
        ("CUDA error: uncorrectable ECC error encountered", DeviceError),
        ("CUDA error: out of memory", DeviceError),
        ("Cannot re-initialize CUDA in forked subprocess. To use CUDA", DeviceError),
        (
            "Memory allocation error on worker 0: std::bad_alloc: cudaErrorMemoryAllocation",
            UnsuitableModelError,
        ),
        ("CUDA error: invalid configuration argument", RuntimeError),
        ("mat1 and mat2 shapes cannot be multiplied", RuntimeError),
    ],
)
def test_a_fault_of_the_card_is_told_from_one_of_the_config(message, wanted, monkeypatch):
    monkeypatch.setattr(Stepper, "__call__", Mock(side_effect=RuntimeError(message)))
    with pytest.raises(wanted):
        train("lr", DATA)


def test_a_card_that_the_build_does_not_support_is_not_worth_a_rerun(monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(Stepper, "__call__", Mock(side_effect=error))
    with pytest.raises(AutoCTRError, match="Use --device cpu"):
        train("lr", DATA)


@pytest.mark.slow
def test_a_search_blames_no_config_for_a_failed_card_and_frees_it_between_trials(tmp_path, monkeypatch):
    def search():
        settings = ["search.baselines=[]", "search.finalists=1", "search.seeds=1", "train.epochs=1"]
        return autoctr.search(SPACE, day(0, 400), study=tmp_path, trials=2, overrides=settings)

    with monkeypatch.context() as patch, pytest.raises(AutoCTRError, match="The GPU failed"):
        patch.setattr(Stepper, "__call__", Mock(side_effect=RuntimeError("CUDA error: launch failure")))
        search()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", emptied := Mock())
    trials = search().study.trials
    assert [trial.state.name for trial in trials] == ["FAIL", "COMPLETE", "COMPLETE"]
    assert trials[1].params == trials[0].params and emptied.call_count >= 2


def test_a_worker_whose_card_fails_is_replaced_but_not_for_ever(monkeypatch, tmp_path):
    life = Future()
    life.set_exception(DeviceError("The GPU failed."))
    monkeypatch.setattr(pool, "ProcessPoolExecutor", lambda *_, **__: Mock(submit=lambda *_: life))
    workers = pool.LocalPool(1, pool.WorkerSpec(tmp_path))
    assert [workers.refill() for _ in range(4)] == [[]] + 3 * [["The GPU failed."]]
    with pytest.raises(DeviceError):
        workers.refill()
