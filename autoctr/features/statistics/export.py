"""Click statistics as graph nodes."""

import numpy as np
from numpy.typing import NDArray

from autoctr.features.columns import ALONE, ColumnCodes
from autoctr.features.graph import INT64, Graph, Value
from autoctr.features.numeric_graph import encode_numbers
from autoctr.features.statistics.table import StatisticsTable


def look_up_statistics(graph: Graph, table: StatisticsTable) -> Value:
    """[B,2K]: what `table.features` gives."""
    keys, (rates, counts) = table.arrays["keys"], table.arrays["known"]
    places, seen = find_keys(graph, table.columns, table.arrays["sources"].astype(np.int64), keys)
    parts = [
        graph("Where", seen, graph("Gather", known, places), unseen)
        for known, unseen in ((rates, np.float32(0)), (counts, table.arrays["unseen"]))
    ]
    return graph.join(parts)


def find_keys(
    graph: Graph, columns: ColumnCodes, sources: NDArray[np.int64], keys: NDArray[np.int64]
) -> tuple[Value, Value]:
    """Where each source's key is among the rising `keys`, and whether it is there. Both are [B,K]."""
    stored, wanted = graph("Identity", keys), _keys(graph, columns, sources)
    places = graph("Mul", wanted, 0)
    for bit in reversed(range((len(keys) - 1).bit_length())):  # a binary search, which ONNX lacks
        further = graph("Min", graph("Add", places, 1 << bit), len(keys) - 1)
        places = graph("Where", graph("Greater", graph("Gather", stored, further), wanted), places, further)
    return places, graph("Equal", graph("Gather", stored, places), wanted)


def _keys(graph: Graph, columns: ColumnCodes, sources: NDArray[np.int64]) -> Value:
    """[B,K]: each source's key, plus its offset."""
    parts = [graph.ids] if len(columns) > len(columns.buckets) else []
    if columns.buckets:
        parts.append(encode_numbers(graph, columns.buckets)[0])
    codes = graph("Mod", graph.join(parts, INT64), columns.sizes)
    first, second = (graph("Gather", codes, side, axis=1) for side in sources.T)
    is_pair = sources[:, 1] != ALONE
    strides = np.where(is_pair, np.take(columns.sizes, sources[:, 1]), 1)
    keys = graph("Add", graph("Mul", first, strides), graph("Mul", second, is_pair.astype(np.int64)))
    return graph("Add", keys, columns.offsets(sources))
