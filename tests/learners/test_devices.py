"""The choice of device, with a mocked card. test_cuda.py needs a real one."""

import pytest
import torch

from autoctr.errors import AutoCTRError
from autoctr.learners.fit import load_model
from autoctr.nn.network import Network
from tests.learners.simulated import additive, simulated, train

DATA = simulated(additive, count=600)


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
    result.model.save(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_card)
    monkeypatch.setattr(Network, "to", lambda self, device: places.append(device.type) or self)
    load_model(tmp_path, result.config.with_training(device=stored), DATA.schema, 1.0, asked)
    assert places == [wanted]


def test_asking_for_an_absent_card_is_an_error(tmp_path, monkeypatch):
    result = train("lr", DATA, epochs=1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(AutoCTRError, match="finds no CUDA device"):
        load_model(tmp_path, result.config, DATA.schema, 1.0, "cuda")
