import functools
import gc
import logging
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1")  # the workers already fill the cores
gc.set_threshold(50_000)  # importing, tracing and compiling make millions of objects that stay


@pytest.fixture(autouse=True)
def default_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    yield
    signal.signal(signal.SIGINT, before)


def pytest_addoption(parser):
    parser.addoption("--other-seed", type=int, default=0, help="add this to torch's seeds")
    parser.addoption(
        "--precision", choices=["bf16", "float32"], help="as on a processor that has or lacks bf16"
    )


def pytest_configure(config):
    """Both options reach only this process, and not those that tests start."""
    shift, precision = config.getoption("--other-seed"), config.getoption("--precision")
    if shift or precision:
        import torch

        seed = torch.manual_seed
        torch.manual_seed = lambda number: seed(number + shift)
    if precision:
        torch.cpu._is_avx512_bf16_supported = torch.cpu._is_amx_tile_supported = lambda: precision == "bf16"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOCTR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def quicker_tracing():
    """Torch rebuilds its table of operators for every export, and feeds pytest's log with every step."""
    with pytest.MonkeyPatch.context() as patch:
        if "onnx" in sys.modules:  # or no test of exports was collected, and this import would be wasted
            from torch.onnx._internal.exporter._registration import ONNXRegistry

            cached = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
            patch.setattr(ONNXRegistry, "from_torchlib", cached)
            patch.setattr(logging.getLogger("torch.__trace"), "addHandler", lambda handler: None)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real click logs are not beside this checkout")
    return SHARED_DATA
