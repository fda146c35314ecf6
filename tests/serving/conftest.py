import functools
import logging

import pytest
from torch.onnx._internal.exporter._registration import ONNXRegistry

import autoctr
from tests.serving.logs import DATA, raw_log


@pytest.fixture(scope="module", autouse=True)
def quicker_tracing():
    """Torch rebuilds its table of operators for every export, and feeds pytest's log with every step."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(functools.cache(ONNXRegistry.from_torchlib))
        )
        patch.setattr(logging.getLogger("torch.__trace"), "addHandler", lambda handler: None)
        yield


@pytest.fixture(scope="session")
def bundle():
    """Trees on every kind of column."""
    trees = {"kind": "gbdt", "rounds": 15, "learning_rate": 0.3, "min_child_weight": 0.1}
    return autoctr.train({"data": DATA, "model": trees}, raw_log(600))


@pytest.fixture(scope="session")
def folder(bundle, tmp_path_factory):
    """Its export, only to be read."""
    autoctr.export_onnx(bundle, folder := tmp_path_factory.mktemp("serving") / "export")
    return folder
