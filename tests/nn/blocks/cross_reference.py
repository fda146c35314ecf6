"""Each cross layer's equation for one row, written out literally."""

import numpy as np

from tests.nn.helpers import array, lin, ln, relu, sigmoid, softmax

WEIGHTS = [
    {"kind": "vector"},
    {"kind": "full"},
    {"kind": "low_rank", "rank": 5},
    {"kind": "mixture", "rank": 5, "experts": 2},
    {"kind": "gated"},
    {"kind": "half"},
]


def cross_step(weight, layer, anchor, x, head=0):
    match weight["kind"]:
        case "vector":
            return np.outer(anchor, x) @ array(layer.project.weight)[0] + array(layer.bias) + x
        case "full":
            return anchor * lin(layer.up, x) + x
        case "low_rank":
            matrix = array(layer.up.weight) @ array(layer.down.weight)
            assert np.linalg.matrix_rank(matrix) == weight["rank"]
            return anchor * (matrix @ x + array(layer.up.bias)) + x
        case "mixture":
            result = x.copy()
            for k, share in enumerate(softmax(array(layer.gate.weight) @ x)):
                v, c, u = (array(matrices[k]).T for matrices in (layer.down, layer.middle, layer.up))
                result += share * anchor * (u @ np.tanh(c @ np.tanh(v.T @ x)) + array(layer.bias))
            return result
        case "gated":
            return anchor * lin(layer.project, x) * sigmoid(array(layer.gate.weight) @ x) + x
        case "half":
            return anchor * _half_term(weight, layer, x, head) + x


def _half_term(weight, layer, x, head):
    inside = weight.get("bias") == "before_mask"
    c = array(layer.project.weight) @ x + (array(layer.project.bias) if inside else 0)
    if weight.get("batch_norm"):
        norm = layer.batch_norm
        c = (c - array(norm.running_mean)[head]) / np.sqrt(array(norm.running_var)[head] + norm.eps)
        c = c * array(norm.weight)[head] + array(norm.bias)[head]
    match weight.get("mask", "self"):
        case "none":
            masked = c
        case "self":
            masked = c * relu(ln(layer.layer_norm, c))
        case "self_no_norm":
            masked = c * relu(c)
        case "bernoulli":
            masked = c * weight["keep"]
        case "top_k":
            masked = np.where(c >= sorted(c)[-round(weight["keep"] * len(c))], c, 0)
    return np.concatenate([c, masked]) + (0 if inside else array(layer.bias))
