from itertools import combinations

import numpy as np
import pytest
import torch
from torch import nn

from autoctr.config.config import build_config
from autoctr.config.model import ContrastiveConfig
from autoctr.errors import AutoCTRError
from autoctr.nn.contrastive import Contrastive, EncoderLayer, uniformity
from autoctr.nn.network import Network
from tests.nn.helpers import array, lin, make_schema, random_rows, randomised, tensors

F, DIM = 3, 4


def test_an_encoder_layer_equals_torchs_transformer_layer():
    layer = randomised(EncoderLayer(DIM))
    theirs = nn.TransformerEncoderLayer(DIM, 1, 128, batch_first=True).double().eval()
    attention = theirs.self_attn
    attention.in_proj_weight, attention.in_proj_bias = layer.project.weight, layer.project.bias
    attention.out_proj, theirs.linear1, theirs.linear2 = layer.merge, layer.widen, layer.narrow
    theirs.norm1, theirs.norm2 = layer.norms
    x = torch.randn(5, F, DIM).double()
    torch.testing.assert_close(layer(x), theirs(x))


@pytest.mark.parametrize("rows", [2, 64])
def test_the_three_terms_follow_their_equations(rows):
    config = ContrastiveConfig(weight=0.7, alignment_weight=0.2, uniformity_weight=0.3, rows=rows)
    loss = randomised(Contrastive(config, (F, DIM)))
    loss.mask.train()
    embeddings, masked = torch.randn(5, F, DIM).double(), []
    loss.mask.register_forward_hook(lambda module, inputs, output: masked.extend(output.chunk(2)))
    total = loss(embeddings).item()

    assert not torch.equal(*masked)
    for view in masked:
        assert (view / embeddings[:rows]).unique().tolist() == [0, 2]
    first, second = (
        np.array([lin(projection, array(loss.encoder(row[None])).ravel()) for row in view])
        for projection, view in zip(loss.projections, masked, strict=True)
    )
    e, norm = array(embeddings), np.linalg.norm
    distance = np.mean([norm(a - b) ** 2 for a, b in zip(first, second, strict=True)])
    aligned = np.mean([norm(a[i] - b[i]) ** 2 for a, b in combinations(e, 2) for i in range(F)])
    cosine = np.mean([a @ b / (norm(a) * norm(b) + 1e-4) for row in e for a in row for b in row])
    assert total == pytest.approx(0.7 * distance + 0.2 * aligned + 0.3 * cosine)


def test_a_zero_vector_has_a_finite_gradient():
    embeddings = torch.tensor([[[0.0, 0], [1, 2]]], requires_grad=True)
    uniformity(embeddings).backward()
    assert embeddings.grad.isfinite().all()


def test_parameter_count_formula():
    count = sum(parameter.numel() for parameter in Contrastive(ContrastiveConfig(), (F, DIM)).parameters())
    assert count == 3 * (4 * DIM**2 + 265 * DIM + 128) + 2 * (F * DIM + 1) * DIM


def test_it_trains_the_table_and_leaves_evaluation_unchanged():
    schema, networks = make_schema(numeric=1), []
    for preset in ("cl4ctr", "dcn_v2"):
        torch.manual_seed(0)
        networks.append(Network(build_config({"model": preset}).model, schema).double().eval())
    network, plain = networks
    inputs = tensors(network.layout, random_rows(schema, 6))
    assert torch.equal(network(*inputs).logit, plain(*inputs).logit)
    assert network(*inputs).auxiliary_losses == []
    [loss] = network.train()(*inputs).auxiliary_losses
    loss.backward()
    for parameter in (*network.embedding.parameters(), *network.contrastive.parameters()):
        assert parameter.grad.abs().sum() > 0


def test_it_is_refused_without_an_embedding():
    with pytest.raises(AutoCTRError, match=r"contrastive.*without an embedding"):
        build_config({"model": {"preset": "lr", "contrastive": {}}})
