"""The Inside section: permutation importance, and measurements of cross layers and Brokers."""

import numpy as np

from autoctr.bundle.importance import Importance
from autoctr.config.train import METRIC_NAMES
from autoctr.metrics.paired import Lift
from autoctr.metrics.scores import metrics_by_label
from autoctr.report.analysis.internals import FieldView, Internals
from autoctr.report.evaluation import ModelAnalysis
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, Paragraph, Width, listed
from autoctr.report.sections.inputs import input_parts
from autoctr.report.study_results import StudyResults

_MOST_COLUMNS, _MOST_FIELDS = 20, 24
_PIXELS_OF_A_HALF = 370  # in the narrowest window that puts two figures side by side
_EXPERT_COLOURS = ("#2563eb", "#0d9488", "#d97706", "#7c3aed", "#db2777", "#64748b")


def inside(study: StudyResults, analysis: ModelAnalysis) -> PageSection:
    if analysis.importance:
        parts = importance_parts(analysis.importance, "validation rows")
    else:
        parts = [Notice(f"The importance of columns is left out: {analysis.skip_reason}.")]
    if analysis.inputs:
        parts += input_parts(analysis.inputs)
    if analysis.internals is None:
        parts.append(Notice(f"Any cross layers and Brokers are left out: {analysis.skip_reason}."))
    elif metrics_by_label(study.metrics["valid"]):
        parts.append(Notice("Any cross layers and Brokers are not measured with several labels."))
    elif not analysis.internals:
        parts.append(Notice(f"The {study.subject} has no cross layer or Broker to look into."))
    shown = set[str]()
    for entry, found in analysis.internals or ():
        kinds = {kind for kind in ("fields", "masks", "gates") if getattr(found, kind)}
        if shown and kinds <= shown:  # show another member only if it adds a kind of figure
            continue
        shown |= kinds
        if study.is_blend:
            parts.append(Paragraph(f"Inside one model of the blend: {entry.title}."))
        parts += _network(found)
    if study.is_finished:
        parts.insert(
            0, Paragraph("This is the winner before finishing, which had not learnt from these rows.")
        )
    return PageSection("Inside", "Inside the model", parts)


def importance_parts(importance: Importance, rows: str) -> list[PagePart]:
    return [_importance(importance, rows), Paragraph(importance.advice)]


def _importance(importance: Importance, rows: str) -> Figure:
    names = list(importance.losses)[:_MOST_COLUMNS]
    lifts = [Lift(*importance.losses[name]) for name in names]  # of the intact rows over the shuffled
    colours = [charts.BLUE if lift.finding == "better" else "#cbd5e1" for lift in lifts]
    hover = [f"{name}: {charts.interval_text(lift)}" for name, lift in zip(names, lifts, strict=True)]
    trace = charts.bars([lift.gain for lift in lifts], colours, hover)
    change = (
        "rise in logloss" if importance.metric == "logloss" else f"{METRIC_NAMES[importance.metric]} lost"
    )
    rest = len(importance.losses) - len(names)
    return Figure(
        "Permutation importance of columns",
        f"Each column is shuffled in turn among {importance.rows:,} {rows}, with every feature that "
        "is made from it. Whiskers are 95% intervals, and grey bars are not clearly above zero."
        + (f" Another {rest:,} matter less." if rest else ""),
        [trace | {"error_x": charts.whiskers(lifts, charts.INK)}],
        charts.layout(
            charts.axis(f"{change} when shuffled"),
            charts.named_axis(names, downwards=True),
            70 + 22 * len(names),
        ),
        "whole",
    )


def _network(found: Internals) -> list[PagePart]:
    parts: list[PagePart] = [figure for view in found.fields for figure in field_figures(view)]
    if found.masks:
        parts.append(_masks(found))
    if found.gates:
        parts.append(_gates(found))
    if found.mixed:
        reason = "all fields are mixed before its first cross layer, so no unit belongs to one"
        parts.append(
            Notice(f"There are no field strengths or weight map for {listed(found.mixed)}: {reason}.")
        )
    return parts


def field_figures(view: FieldView) -> list[Figure]:
    # A layer's scale depends on its neighbours, so only shares within one layer are comparable.
    shares = view.strength / np.maximum(view.strength.sum(1, keepdims=True), 1e-30)  # [layers,F]
    kept = np.argsort(-shares.mean(0), kind="stable")[:_MOST_FIELDS]
    names, layers = [view.fields[place] for place in kept], [f"layer {n + 1}" for n in range(len(shares))]
    some = f" The strongest {len(kept)} of {len(view.fields)} fields." if len(kept) < len(view.fields) else ""
    fields, height = charts.named_axis(names, downwards=True), 170 + 17 * max(len(names), 10)
    pixels = 200 + 16 * len(names)
    width: Width = "half" if pixels <= _PIXELS_OF_A_HALF else "whole"
    strength = Figure(
        f"Field strength by layer: {view.stack}",
        f"Each field's share of what a cross layer adds, by root mean square length over rows.{some}",
        [
            charts.heatmap(
                shares[:, kept].T.round(5),
                "%{y}, %{x}: %{z:.1%}",
                zmin=0,
                zmax=shares.max(),
                colour_format="~%",
            )
        ],
        charts.layout(charts.named_axis(layers), fields, height),
        width,
    )
    maps = view.weights[:, kept][:, :, kept].round(5)
    layout = charts.layout(charts.named_axis(names, tickangle=-90), fields, height)
    if len(maps) > 1:
        buttons = [
            {"label": name, "method": "restyle", "args": [{"z": [z]}]}
            for name, z in zip(layers, maps, strict=True)
        ]
        place = {"x": 0, "xanchor": "left", "y": 1.02, "yanchor": "bottom"}
        layout["updatemenus"] = [{"buttons": buttons, "bordercolor": charts.GRID, "bgcolor": "#fff"} | place]
    weights = Figure(
        f"Field-by-field weight map: {view.stack}",
        "The norm of the cross weights from the field named below into the one on the left. With vector "
        "weights, all rows are alike. On a narrow screen it scrolls sideways.",
        [charts.heatmap(maps[0], "from %{x} into %{y}: %{z:.3g}")],
        layout,
        width,
        least_pixels=pixels,
    )
    return [strength, weights]


def _masks(found: Internals) -> Figure:
    traces = [
        {"type": "bar", "name": charts.label(stack), "y": shares, "marker": {"color": _colour(place)}}
        | {"texttemplate": "%{y:.0%}", "textposition": "outside", "cliponaxis": False}
        for place, (stack, shares) in enumerate(found.masks.items())
    ]
    layers = [f"layer {n + 1}" for n in range(max(map(len, found.masks.values())))]
    y = charts.axis("units set to zero", range=[0, 1], tickformat=".0%")
    return Figure(
        "The mask's sparsity",
        "The share of the masked half that is zero, on validation rows.",
        traces,
        charts.layout(charts.named_axis(layers), y, 220, showlegend=True, bargap=0.6),
        "half" if found.gates else "whole",
    )


def _gates(found: Internals) -> Figure:
    names = [f"{broker}: {tower}" for broker in found.gates for tower in ("explicit", "implicit")]
    rows = [weights for pair in found.gates.values() for weights in pair]
    traces = []
    for expert in range(max(map(len, rows))):
        shares = [float(row[expert]) if expert < len(row) else 0.0 for row in rows]
        hover = [
            f"{name}, expert {expert + 1}: {share:.1%}" for name, share in zip(names, shares, strict=True)
        ]
        trace = charts.bars(shares, [_colour(expert)] * len(rows), hover)
        texts = {"texttemplate": "%{x:.0%}", "textposition": "inside", "insidetextanchor": "middle"}
        traces.append(trace | texts | {"name": f"expert {expert + 1}", "showlegend": True})
    layout = charts.layout(
        charts.axis("mean gate weight", range=[0, 1], tickformat=".0%"),
        charts.named_axis(names, downwards=True, longest=44),
        100 + 28 * len(names),
        barmode="stack",
    )
    layout["legend"] |= {"traceorder": "normal"}
    return Figure(
        "Brokers: each tower's gate weights over the experts",
        "Where a Broker's two bars differ, its towers draw on different experts. These are means over "
        "validation rows, so gates that vary by row can look even.",
        traces,
        layout,
        "half" if found.masks else "whole",
    )


def _colour(place: int) -> str:
    return _EXPERT_COLOURS[place % len(_EXPERT_COLOURS)]
