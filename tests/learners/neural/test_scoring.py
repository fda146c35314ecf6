"""How many rows a network scores at a time."""

import pytest
import torch

from autoctr.config.config import build_config, load_config
from autoctr.learners.neural.model import NetworkModel
from autoctr.nn.network import Network
from tests.nn.helpers import make_schema, random_rows

FIELDS = 40
SCHEMA = make_schema((5,) * FIELDS)


def test_a_wide_ffm_scores_few_rows_at_a_time_and_gives_the_same_logits():
    towers = {"pairs": {"block": "ffm", "dim": 32}}
    network = Network(build_config({"model": {"embedding": None, "towers": towers}}).model, SCHEMA)
    model, rows = NetworkModel(network, 512, 1.0), random_rows(SCHEMA, 200)
    assert model.batch_size == 2**24 // (FIELDS * (FIELDS - 1) * 32 * 4)
    logits = model.raw_logits(rows)
    at_once = network(*map(torch.from_numpy, network.layout.lookup(rows))).logit
    assert logits == pytest.approx(at_once.detach().numpy(), abs=1e-6)


def test_a_narrow_network_keeps_its_batches_and_goes_on_training():
    network = Network(load_config("dcn_v2").model, SCHEMA)
    assert NetworkModel(network, 512, 1.0).batch_size == 1024
    assert all(module.training for module in network.modules())
