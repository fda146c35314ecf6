"""Pieces of the slow references."""

import numpy as np

from tests.nn.helpers import array


def pairs(fields):
    return [(i, j) for i in range(fields) for j in range(i + 1, fields)]


def per_row(results):
    """A reference that gives these results in turn, for one that depends on a row's ids."""
    results = iter(results)
    return lambda _: next(results)


def slot_weights(field, scales):
    weights = {slot: scales[slot] for slot in field.slots if scales[slot] != 0}
    if field.kind in ("multi", "history"):
        return {slot: 1 / len(weights) for slot in weights}
    return weights


def field_vectors(table, batch):
    """[B,F,w] from a FieldTable, one slot at a time."""
    weight = array(table.table.weight)
    vectors = np.zeros((len(batch.ids), len(table.fields), weight.shape[1]))
    for row, (ids, scales) in enumerate(zip(array(batch.ids), array(batch.scales), strict=True)):
        for index, field in enumerate(table.fields):
            for slot, share in slot_weights(field, scales).items():
                vectors[row, index] += share * weight[table.offsets[field.vocabulary] + ids[slot]]
    return vectors


def field_norm(norm, e):
    scaled = np.array([(v - v.mean()) / np.sqrt(v.var() + 1e-5) for v in e])
    return scaled * array(norm.weight) + array(norm.bias)
