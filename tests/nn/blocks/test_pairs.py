import numpy as np
import pytest
import torch

from autoctr.config.embedding import FeaturesConfig
from autoctr.errors import UnsuitableModelError
from autoctr.features.layout import Layout
from tests.nn.blocks.literal import field_norm, field_vectors, pairs, per_row, slot_weights
from tests.nn.helpers import array, assert_matches, lin, ln, make_schema, random_block, relu, softmax

SHAPE, PAIRS = (4, 3), pairs(4)
SCHEMAS = [make_schema((5, 7, 4, 6)), make_schema((5,), numeric=1, multi=3, history=2)]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_poly2(schema):
    block, x, batch = random_block({"block": "poly2", "buckets": 101}, SHAPE, schema=schema)
    layout = Layout(schema, FeaturesConfig())
    fields, table = layout.fields, array(block.table.weight)[:, 0]
    starts = [sum(layout.sizes[field.vocabulary] for field in fields[:i]) for i in range(4)]
    expected = [
        sum(
            u
            * v
            * table[
                ((starts[i] + ids[s]) * 1_327_217_885 + (starts[j] + ids[t]) * 889_516_851)
                % (2**31 - 1)
                % 101
            ]
            for i, j in PAIRS
            for s, u in slot_weights(fields[i], scales).items()
            for t, v in slot_weights(fields[j], scales).items()
        )
        for ids, scales in zip(batch.ids.tolist(), batch.scales.tolist(), strict=True)
    ]
    assert_matches(block, x, batch, per_row(expected))


def test_poly2_collides_no_more_than_chance():
    block, x, batch = random_block("poly2", (2, 1), schema=make_schema((300, 300)))
    batch.ids = torch.cartesian_prod(torch.arange(300), torch.arange(300))
    by_chance = 2**20 * (1 - np.exp(-(300**2) / 2**20))
    assert len(block(x, batch).unique()) > 0.98 * by_chance


@pytest.mark.parametrize("schema", SCHEMAS)
def test_ffm(schema):
    block, x, batch = random_block({"block": "ffm", "dim": 2}, SHAPE, schema=schema)
    rows = field_vectors(block.vectors, batch).reshape(-1, 4, 3, 2)  # a field has no vector for itself
    assert_matches(block, x, batch, per_row(sum(e[i, j - 1] @ e[j, i] for i, j in PAIRS) for e in rows))


def test_fm():
    assert_matches(*random_block("fm", SHAPE), lambda e: sum(e[i] @ e[j] for i, j in PAIRS))
    pooled = random_block({"block": "fm", "output": "vector"}, SHAPE)
    assert_matches(*pooled, lambda e: sum(e[i] * e[j] for i, j in PAIRS))


def test_fwfm():
    block, x, batch = random_block("fwfm", SHAPE)
    r = array(block.strengths)
    assert_matches(block, x, batch, lambda e: sum(r[p] * e[i] @ e[j] for p, (i, j) in enumerate(PAIRS)))


def forms(block, e):
    kernels = [k if k.ndim == 2 else k * np.eye(3) for k in array(block.kernels)]
    return [e[i] @ kernels[p] @ e[j] for p, (i, j) in enumerate(PAIRS)]


@pytest.mark.parametrize("kernel", ["full", "diagonal"])
def test_fmfm(kernel):
    block, x, batch = random_block({"block": "fmfm", "kernel": kernel}, SHAPE)
    assert_matches(block, x, batch, lambda e: sum(forms(block, e)))


@pytest.mark.parametrize("kernel", ["full", "diagonal", "scalar"])
def test_outer_product(kernel):
    block, x, batch = random_block({"block": "outer_product", "kernel": kernel}, SHAPE)
    assert_matches(block, x, batch, lambda e: forms(block, e))


def test_inner_product():
    assert_matches(*random_block("inner_product", SHAPE), lambda e: [e[i] @ e[j] for i, j in PAIRS])


@pytest.mark.parametrize("output", ["logit", "vectors"])
@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("matrices", ["shared", "per_field", "per_pair"])
def test_bilinear(matrices, norm, output):
    config = {"block": "bilinear", "matrices": matrices, "layer_norm": norm, "output": output}
    block, x, batch = random_block(config, SHAPE)

    def reference(e):
        e = field_norm(block.norm, e) if norm else e
        products = [
            (e[i] @ array(block.weights)[{"shared": 0, "per_field": i, "per_pair": p}[matrices]]) * e[j]
            for p, (i, j) in enumerate(PAIRS)
        ]
        return np.sum(products) if output == "logit" else products

    assert_matches(block, x, batch, reference)


def test_pin():
    block, x, batch = random_block({"block": "pin", "width": 7, "outputs": 2}, SHAPE)

    def each_pair(layer, inputs):
        outputs = [v @ array(layer.weights[p]) + array(layer.bias[p, 0]) for p, v in enumerate(inputs)]
        return ln(layer.norm, np.concatenate(outputs))

    def reference(e):
        hidden = each_pair(block.hidden, [np.concatenate([e[i], e[j], e[i] * e[j]]) for i, j in PAIRS])
        return each_pair(block.last, relu(hidden).reshape(6, 7))

    assert_matches(block, x, batch, reference)


def test_afm():
    block, x, batch = random_block({"block": "afm", "width": 7}, SHAPE)

    def reference(e):
        products = np.array([e[i] * e[j] for i, j in PAIRS])
        scores = np.array([lin(block.score[2], relu(lin(block.score[0], q)))[0] for q in products])
        return len(PAIRS) * softmax(scores) @ products

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize(
    "name",
    [
        "poly2",
        "ffm",
        "fwfm",
        "fmfm",
        "bilinear",
        "inner_product",
        "outer_product",
        "pin",
        "afm",
        "cin",
        "autoint",
        "fignn",
    ],
)
def test_too_many_or_too_few_fields_are_refused(name):
    with pytest.raises(UnsuitableModelError, match=f"'{name}': pairs at most 200 fields, and has 201"):
        random_block(name, (201, 4))
    with pytest.raises(UnsuitableModelError, match=r"needs at least \d fields, and has 1"):
        random_block(name, (1, 4))


def test_poly2_refuses_very_long_lists():
    with pytest.raises(UnsuitableModelError, match="at most 600 values"):
        random_block("poly2", schema=make_schema(multi=600))
