"""Looking up the keys of columns and pairs, as graph nodes.

ONNX has no hash table, and a binary search takes a hundred nodes. So the keys get a perfect hash:

    slot = key mod moduli[key mod len(moduli)]
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from autoctr.features.columns import ALONE, MOST_CODES, ColumnCodes
from autoctr.features.graph import FLOAT64, INT64, Graph, Value
from autoctr.features.keys import Keys
from autoctr.features.numeric_graph import encode_numbers

_LIFT = 2**60  # added to every key, so that its remainder changes much with the modulus
_TRIES, _LARGEST_BUCKET = 1000, 16


def find_keys(
    graph: Graph, columns: ColumnCodes, sources: NDArray[np.integer], keys: Sequence[Keys]
) -> Value:
    """[B·K]: places in a table that starts with a row for the other keys of each of the K sources."""
    offsets = columns.offsets(sources) + _LIFT
    stored = np.hstack([own + offset for own, offset in zip(keys, offsets, strict=True)])
    moduli, slots = _perfect_hash(stored)
    by_slot, steps = np.zeros((2, moduli.max()), np.int64)
    by_slot[slots] = stored
    steps[slots] = (
        len(sources) + np.arange(len(stored)) - np.repeat(np.arange(len(sources)), list(map(len, keys)))
    )

    wanted = graph("Reshape", graph("Add", _keys(graph, columns, sources), offsets), [-1])
    slot = graph("Mod", wanted, graph("GatherElements", moduli, graph("Mod", wanted, len(moduli))))
    is_known = graph.cast(graph("Equal", graph("GatherElements", by_slot, slot), wanted), INT64)
    step = graph("Mul", graph.cast(graph("GatherElements", steps.astype(np.int32), slot), INT64), is_known)
    return graph(
        "Reshape", graph("Add", graph("Reshape", step, [-1, len(sources)]), np.arange(len(sources))), [-1]
    )


def _keys(graph: Graph, columns: ColumnCodes, sources: NDArray[np.integer]) -> Value:
    """[B,K]. A product of matrices is the quickest way, and float64 holds every key exactly."""
    ids = len(columns) - len(columns.buckets)
    parts = [graph("Mod", graph.ids, MOST_CODES) if MOST_CODES in columns.sizes else graph.ids] if ids else []
    if has_numbers := sources.max() >= ids:
        parts.append(encode_numbers(graph, columns.buckets)[0])
    strides, (first, second), each = (
        np.zeros((len(columns) + 1, len(sources))),
        sources.T,
        np.arange(len(sources)),
    )
    strides[first, each], strides[second, each] = np.array([*columns.sizes, 1])[second], 1
    strides = strides[: ALONE if has_numbers else ids]
    return graph.cast(graph("MatMul", graph.join(parts, FLOAT64), strides), INT64)


def _perfect_hash(keys: Keys) -> tuple[Keys, Keys]:
    """The moduli, and each key's slot. A bucket tries one modulus after another until its keys fit."""
    size = len(keys)
    while True:
        size += 1
        buckets, moduli, slots = keys % size, np.ones(size, np.int64), np.empty_like(keys)
        if np.bincount(buckets, minlength=1).max() > _LARGEST_BUCKET:
            continue
        owners, left = np.full(2 * size + _TRIES, -1), np.arange(len(keys))
        is_taken = np.zeros(len(owners), bool)
        for modulus in range(len(owners), len(owners) - _TRIES, -1):
            tried = keys[left] % modulus
            owners[tried] = left
            has_failed = np.zeros(size, bool)
            has_failed[buckets[left[is_taken[tried] | (owners[tried] != left)]]] = True
            is_placed = ~has_failed[buckets[left]]
            placed, left = left[is_placed], left[~is_placed]
            moduli[buckets[placed]], slots[placed] = modulus, tried[is_placed]
            is_taken[slots[placed]] = True
            if not len(left):
                return moduli, slots
