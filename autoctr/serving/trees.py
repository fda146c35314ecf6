"""The trees' features as graph nodes."""

import numpy as np

from autoctr.data.schema import PADDING
from autoctr.features.graph import FLOAT32, Graph, Value
from autoctr.features.sequence_counts import counted_values
from autoctr.learners.calibration import Calibrator
from autoctr.learners.trees.boosting import TreeModel
from autoctr.learners.trees.features import LARGEST, TreeFeatures


def add_tree_features(graph: Graph, model: TreeModel, derived: Value | None, calibrator: Calibrator) -> None:
    """Gives the graph the output `features`, which is what `model.features.matrix` holds.

    With offsets it also gets `base_margin`, which is to be added to the margin of the trees.
    """
    features, parts = model.features, []
    if features.schema.categorical and features.raw_ids:
        ids, most = graph.fold_unknown(graph.ids, features.limits), features.max_categories
        parts.append(graph("Mod", ids, most) if features.limits.max() > most else ids)
    if features.schema.numeric:
        clipped = graph.clip(graph("Sub", graph.values, features.medians), -LARGEST, LARGEST)
        parts.append(graph("Where", graph("IsNaN", graph.values), np.nan, clipped))
    parts += _counts(graph, features)
    if features.schema.vectors:
        parts.append(graph.vectors)
    parts += [one for one in (derived, graph.monotone) if one is not None]
    graph.add_output("features", graph.join(parts), model.booster.num_features())
    if graph.offsets is not None:
        graph.add_output("base_margin", graph("Mul", graph.offsets, np.array(calibrator.slope, np.float32)))


def _counts(graph: Graph, features: TreeFeatures) -> list[Value]:
    def count(matches: Value) -> Value:  # [B,n,T] -> [B,n]
        return graph("ReduceSum", graph.cast(matches, FLOAT32), [2], keepdims=0)

    schema = features.schema
    names = [field.name for field in schema.categorical]
    counts = []
    for field, span in schema.sequence_spans():
        steps = graph("Unsqueeze", graph.columns(graph.sequences, span.start, span.stop), [1])
        counts.append(count(graph("Greater", steps, PADDING)))
        commonest = np.array(counted_values(schema, field.vocabulary), np.int64)
        if len(commonest):
            found = graph.cast(graph("Equal", steps, commonest[:, None]), FLOAT32)
            if field.weight_unit:
                weights = graph.columns(graph.entry_weights, span.start, span.stop)
                found = graph("Mul", found, graph("Unsqueeze", weights, [1]))
            counts.append(count(found))
        if field.target in names:
            target = graph("Gather", graph.ids, [[names.index(field.target)]], axis=1)  # [B,1,1]
            counts.append(count(graph("Equal", steps, target)))
    return counts
