"""The numeric encodings as graph nodes, for all M columns at once. Numbers stay float64 throughout.

The rows are the last axis, since onnxruntime is slow along a short one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.features.graph import FLOAT64, INT64, Graph, Value
from autoctr.features.numeric import LogBuckets, NumericEncoding, PiecewiseLinear, QuantileBuckets, Scaled

Positions = tuple[Value, Value | float]  # zero-based positions and their scales, [M,slots,B]


def encode_numbers(graph: Graph, encodings: Sequence[NumericEncoding]) -> tuple[Value, Value]:
    """Ids and scales, both [B,M·slots]."""
    values = graph("Unsqueeze", graph("Transpose", graph.values), [1])  # [M,1,B]
    missing = graph("IsNaN", values)
    lowest, highest = (_column([one.quantiles[end] for one in encodings]) for end in (0, -1))
    inside = graph.clip(graph("Where", missing, lowest, values), lowest, highest)
    positions, scales = _ENCODERS[type(encodings[0])](graph, inside, encodings)
    ids = graph("Where", missing, 0, graph("Add", positions, 1))
    scales = graph("Where", missing, 1 / encodings[0].slots, scales)
    return graph("Transpose", graph("Flatten", ids, axis=2)), graph(
        "Transpose", graph("Flatten", scales, axis=2)
    )


def _column(numbers: Sequence[Any]) -> NDArray[Any]:
    return np.array(numbers)[:, None, None]


def _padded(rows: Sequence[NDArray[np.float64]], filler: float) -> NDArray[np.float64]:
    width = max(1, *map(len, rows))
    return np.array([[*row, *[filler] * (width - len(row))] for row in rows])[..., None]


def _quantile_buckets(graph: Graph, x: Value, encodings: Sequence[QuantileBuckets]) -> Positions:
    passed = graph("Greater", x, _padded([one.edges for one in encodings], np.inf))  # [M,edges,B]
    return graph("ReduceSum", graph.cast(passed, INT64), [1]), 1.0


def _log_buckets(graph: Graph, x: Value, encodings: Sequence[LogBuckets]) -> Positions:
    log = graph("Log", graph("Max", graph("Abs", x), 1.0))
    squared_log = graph.cast(graph("Mul", log, log), INT64)  # a cast truncates
    whole = graph.cast(graph.clip(x, -3.0, 2.0), INT64)
    small = graph("Where", graph("Less", x, -3.0), graph("Sub", -3, squared_log), whole)
    tokens = graph("Where", graph("Greater", x, 2.0), squared_log, small)
    return graph("Sub", tokens, _column([one.lowest for one in encodings])), 1.0


def _scaled(graph: Graph, x: Value, encodings: Sequence[Scaled]) -> Positions:
    """Runtimes have no Asinh for float64. With m = max(|z|,1) and a = |z|/m, nothing overflows in
    asinh|z| = ln m + ln(a + √(a² + 1/m²))."""
    centred = graph("Sub", x, _column([one.median for one in encodings]))
    z = graph("Div", centred, _column([one.spread for one in encodings]))
    size = graph("Abs", z)
    m = graph("Max", size, 1.0)
    a, inverse = graph("Div", size, m), graph("Div", 1.0, m)
    root = graph("Sqrt", graph("Add", graph("Mul", a, a), graph("Mul", inverse, inverse)))
    asinh = graph("Add", graph("Log", m), graph("Log", graph("Add", a, root)))
    signed = graph("Where", graph("Less", z, 0.0), graph("Neg", asinh), asinh)
    return graph("Expand", 0, graph("Shape", x)), signed


def _piecewise_linear(graph: Graph, x: Value, encodings: Sequence[PiecewiseLinear]) -> Positions:
    """A value's position is the sum, over the segments between knots, of the share that lies below it."""
    starts = _padded([one.knots[:-1] for one in encodings], np.inf)
    widths = _padded([np.diff(one.knots) for one in encodings], 1.0)
    covered = graph.clip(graph("Div", graph("Sub", x, starts), widths), 0.0, 1.0)  # [M,segments,B]
    position = graph("ReduceSum", covered, [1])
    lower = graph.cast(position, INT64)
    upper = graph("Min", graph("Add", lower, 1), _column([len(one.knots) - 1 for one in encodings]))
    share = graph("Sub", position, graph.cast(lower, FLOAT64))
    return graph("Concat", lower, upper, axis=1), graph("Concat", graph("Sub", 1.0, share), share, axis=1)


_ENCODERS: dict[type[NumericEncoding], Callable[[Graph, Value, Any], Positions]] = {
    QuantileBuckets: _quantile_buckets,
    LogBuckets: _log_buckets,
    Scaled: _scaled,
    PiecewiseLinear: _piecewise_linear,
}
