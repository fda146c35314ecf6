from itertools import product

import numpy as np
import pytest

from tests.nn.helpers import array, assert_matches, bn, lin, ln, random_block, relu


@pytest.mark.parametrize(("width", "depth"), [(2, 3), (6, 3), (6, 1)])  # both orders of contraction
def test_cin(width, depth):
    block, x, batch = random_block({"block": "cin", "width": width, "depth": depth})

    def reference(e):
        maps, pooled = e, []
        for layer in block.layers:
            w, b = array(layer.weight).reshape(width, len(maps), 3), array(layer.bias)
            terms = list(product(range(len(maps)), range(3)))
            maps = [sum(w[h, i, j] * maps[i] * e[j] for i, j in terms) + b[h] for h in range(width)]
            pooled += [v.sum() for v in maps]
        return pooled

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize(
    ("fields", "size", "lengths"), [(9, 3, [8, 3, 3]), (2, 2, [3, 3, 3]), (2, 1, [2, 2, 2])]
)
def test_ccpm(fields, size, lengths):
    config = {"block": "ccpm", "channels": 2, "kernel_size": size, "depth": 3}
    block, x, batch = random_block(config, (fields, 4))

    def one_unit(maps):
        for layer, k in zip(block.convolutions, lengths, strict=True):
            padded, maps = np.pad(maps, ((0, 0), (size - 1, size - 1))), []
            for w, b in zip(array(layer.weight), array(layer.bias), strict=True):
                line = np.array(
                    [(w * padded[:, t : t + size]).sum() + b for t in range(padded.shape[1] - size + 1)]
                )
                maps.append(np.tanh(line[sorted(np.argsort(-line)[:k])]))
        return maps

    assert_matches(block, x, batch, lambda e: np.ravel([one_unit([column]) for column in e.T]))


def test_afn():
    block, x, batch = random_block({"block": "afn", "neurons": 6})
    x[0, 1, 2] = 0

    def one_unit(column):
        logs = bn(block.log_norm, np.log(np.maximum(np.abs(column), 1e-5)))
        return bn(block.exp_norm, np.exp(array(block.powers) @ logs))

    assert_matches(block, x, batch, lambda e: np.transpose([one_unit(column) for column in e.T]))


@pytest.mark.parametrize("norm", [False, True])
def test_euler(norm):
    block, x, batch = random_block({"block": "euler", "orders": 6, "depth": 2, "layer_norm": norm})

    def reference(e):
        z = array(block.moduli) * np.exp(1j * e)
        for layer in block.layers:
            logs = np.log(np.abs(z) ** 2 + 1e-8) / 2 + 1j * np.angle(z)
            crossed = np.exp(
                array(layer.orders) @ logs + array(layer.log_bias) + 1j * array(layer.angle_bias)
            )
            r = crossed.real + relu(lin(layer.mix, z.real.ravel())).reshape(6, 4)
            s = crossed.imag + relu(lin(layer.mix, z.imag.ravel())).reshape(6, 4)
            if norm:
                r, s = [ln(layer.real_norm, v) for v in r], [ln(layer.imaginary_norm, v) for v in s]
            z = np.array(r) + 1j * np.array(s)
        return z.real + z.imag

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize(("join", "act"), [("concat", "identity"), ("add", "relu")])
def test_final(join, act):
    block, x, batch = random_block({"block": "final", "width": 6, "join": join, "activation": act})

    def reference(e):
        h = e.ravel()
        for quadratic, norm, _, _ in block.layers:
            u, v = np.split(lin(quadratic.project, h), 2)
            h = bn(norm, np.concatenate([u, u * v]) if join == "concat" else u + u * v)
            h = relu(h) if act == "relu" else h
        return h

    assert_matches(block, x, batch, reference)


def test_final_cannot_halve_an_odd_width():
    with pytest.raises(ValueError, match="must be even"):
        random_block({"block": "final", "width": 7})


@pytest.mark.parametrize(("heads", "batch_norm"), [(1, False), (3, True)])
def test_qnn(heads, batch_norm):
    config = {"block": "qnn", "expansion": 4, "heads": heads, "batch_norm": batch_norm}
    block, x, batch = random_block(config, (5, 6))

    def reference(e):
        for layer in block.layers:
            h = lin(layer[0], e.ravel())
            projections, terms = iter(relu(bn(layer[1], h) if batch_norm else h)), []
            for head in np.hsplit(e, heads):
                terms += list(np.sum([[unit * next(projections) for unit in head.flat] for _ in range(4)], 0))
            e = e + np.reshape(terms, e.shape)
        return e.ravel()

    assert_matches(block, x, batch, reference)


def test_wukong():
    config = {"block": "wukong", "factor_fields": 2, "linear_fields": 6, "rank": 7, "width": 9}
    block, x, batch = random_block(config)

    def reference(e):
        for layer in block.layers:
            norm, first, _, second, _ = layer.factor
            products = (e @ e.T) @ array(layer.projection)
            factors = relu(lin(second, relu(lin(first, ln(norm, products.ravel()))))).reshape(2, 4)
            residual = e if len(e) == 8 else np.transpose([lin(layer.residual, column) for column in e.T])
            joined = np.vstack([factors, array(layer.linear.weight) @ e]) + residual
            e = np.array([ln(layer.norm, v) for v in joined])
        return e

    assert_matches(block, x, batch, reference)
