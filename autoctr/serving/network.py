"""A network as graph nodes: the id lookup is built node by node, and torch traces the rest."""

import logging
import warnings
from copy import deepcopy

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn

from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import PADDING, UNKNOWN, Schema
from autoctr.errors import AutoCTRError
from autoctr.features.graph import BATCH, INT64, OPSET, Graph, Value
from autoctr.features.layout import LARGEST_SCALE, Layout
from autoctr.features.numeric import NUMERIC_ENCODINGS
from autoctr.features.numeric_graph import encode_numbers
from autoctr.learners.calibration import Calibrator
from autoctr.nn.network import Network
from autoctr.nn.outcomes import LabelHeads


def add_network(
    graph: Graph,
    network: Network,
    schema: Schema,
    features: FeaturesConfig,
    derived: Value | None,
    calibrator: Calibrator,
) -> None:
    """Gives the graph the outputs `logit` and `probability`."""
    raw = graph.inline(_traced(network), _lookup(graph, network.layout, schema, features, derived))
    if (
        graph.has_monotone_curves
    ):  # a runtime rounds by the place in the batch, which could reverse two prices
        raw = graph("Gather", raw, graph.first_alike(with_values=bool(schema.numeric)))
    raw = raw if graph.offsets is None else graph("Add", raw, graph.offsets)
    slope, intercept = (np.array(one, np.float32) for one in (calibrator.slope, calibrator.intercept))
    widths = [len(schema.labels)] if isinstance(network.head, LabelHeads) else []
    logit = graph("Add", graph("Mul", raw, slope), intercept)
    graph.add_output("logit", logit, *widths)
    # onnxruntime's own Sigmoid is too coarse for the smallest probabilities.
    inverse_odds = graph("Exp", graph("Neg", logit))
    graph.add_output("probability", graph("Reciprocal", graph("Add", inverse_odds, np.float32(1))), *widths)


def _lookup(
    graph: Graph, layout: Layout, schema: Schema, features: FeaturesConfig, derived: Value | None
) -> tuple[Value, Value]:
    """What `layout.lookup` gives: ids and scales, both [B,S]."""
    parts = []
    if schema.categorical:
        parts.append((graph.ids, graph.filled(np.ones(len(schema.categorical)), like=graph.ids)))
    if schema.numeric:
        encoding = NUMERIC_ENCODINGS[features.numeric]
        parts.append(
            encode_numbers(graph, [encoding(one.quantiles, features.bins) for one in schema.numeric])
        )
    bounds = np.float32(-LARGEST_SCALE), np.float32(LARGEST_SCALE)
    if schema.vectors:
        standard = graph("Div", graph("Sub", graph.vectors, layout.means), layout.spreads)
        scales = graph("Where", graph("IsNaN", standard), np.float32(0), graph.clip(standard, *bounds))
        parts.append((graph.filled(layout.entry_ids, like=graph.vectors), scales))
    if derived is not None:
        own_ids = [n for field in layout.fields if field.kind == "derived" for n in range(len(field.slots))]
        parts.append((graph.filled(own_ids, like=derived), derived))
    if schema.sequences:
        if schema.has_entry_weights:
            weights = graph.clip(graph("Div", graph.entry_weights, layout.weight_units), *bounds)
        else:
            weights = graph("Greater", graph.sequences, PADDING)
        parts.append((graph("Max", graph.sequences, UNKNOWN), weights))
    all_ids, all_scales = zip(*parts, strict=True)
    limits = [layout.sizes[field.vocabulary] for field in layout.fields for _ in field.slots]
    return graph.fold_unknown(graph.join(all_ids, INT64), limits), graph.join(all_scales)


class _Logit(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, scales: Tensor) -> Tensor:
        return self.network(ids, scales).logit


def _traced(network: Network) -> ir.Graph:
    module = _Logit(network if network.head.bias.is_cpu else deepcopy(network).cpu()).eval()
    shape = (3, network.layout.slot_count)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):  # they report what they did not optimise
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                (torch.zeros(shape, dtype=torch.int64), torch.ones(shape)),
                input_names=["slot_ids", "slot_scales"],
                output_names=["raw_logit"],
                dynamic_shapes=({0: BATCH}, {0: torch.export.Dim.DYNAMIC}),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise AutoCTRError(
            f"torch cannot export this network: {cause} In evaluation mode, a block of your own must not "
            "branch on its input's values or on the number of rows."
        ) from error
    assert program is not None
    return program.model.graph
