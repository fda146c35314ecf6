import functools
import logging

import pytest
from torch.onnx._internal.exporter._registration import ONNXRegistry


@pytest.fixture(scope="module", autouse=True)
def quicker_tracing():
    """Torch rebuilds its table of operators for every export, and feeds pytest's log with every step."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(functools.cache(ONNXRegistry.from_torchlib))
        )
        patch.setattr(logging.getLogger("torch.__trace"), "addHandler", lambda handler: None)
        yield
