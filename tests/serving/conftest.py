import pytest

import autoctr
from tests.serving.logs import DATA, raw_log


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
