"""The rules of `data.offset` and `data.monotone` as graph nodes."""

import numpy as np

from autoctr.data.parsing.offsets import RANGES
from autoctr.features.graph import FLOAT32, Graph, Value
from autoctr.learners.rules.curves import Curve
from autoctr.learners.rules.rules import LARGEST, Rules


def add_rules(graph: Graph, rules: Rules) -> None:
    """Does to the graph's arrays what `rules.applied_to` does to those of rows."""
    values, total = graph.values, None
    for column, field in enumerate(rules.whole.numeric):
        if curve := rules.curves.by_field.get(field.name):
            own = graph.columns(values, column, column + 1)  # [B,1]
            if field.offset in ("probability", "percent"):
                rest = graph("Sub", np.float64(RANGES[field.offset][1]), own)
                own = graph("Sub", graph("Log", own), graph("Log", rest))
            # A row without an offset has no score.
            heights = _heights(graph, curve, own, np.nan if field.offset else curve.empty)
            total = heights if total is None else graph("Add", total, heights)
    if total is not None:
        graph.offsets = graph.cast(total if rules.whole.labels else graph("Squeeze", total, [1]), FLOAT32)
    graph.has_monotone_curves = rules.has_monotone_curves
    if rules.shown:
        shown = graph("Gather", values, rules.shown, axis=1)
        centred = graph("Mul", graph("Sub", shown, rules.medians), rules.signs)
        graph.monotone = graph("Where", graph("IsNaN", shown), np.nan, graph.clip(centred, -LARGEST, LARGEST))
    if rules.kept:
        graph.values = (
            graph("Mul", values, np.nan) if rules.blanks else graph("Gather", values, rules.kept, axis=1)
        )


def _heights(graph: Graph, curve: Curve, values: Value, empty: object) -> Value:
    """[B,K], as a sum of each piece's rise times the share of it that lies below the value."""
    starts, ends = curve.knots[:-1], curve.knots[1:]
    shares = graph("Div", graph("Sub", graph.clip(values, starts, ends), starts), ends - starts)  # [B,pieces]
    heights = graph("Add", graph("MatMul", shares, np.diff(curve.heights, axis=0)), curve.heights[0])
    return graph("Where", graph("IsNaN", values), empty, heights)
