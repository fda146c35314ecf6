"""Pieces of Plotly figures, as plain data: Plotly's own classes would take seconds to build them."""

import html
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from autoctr.errors import plain
from autoctr.metrics.paired import Lift

Spec = dict[str, Any]

BLUE, PALE_BLUE, AMBER, GREY, INK, GRID = "#2563eb", "#a9c2f5", "#d97706", "#94a3b8", "#1e293b", "#eaeef4"
GOLD = "#facc15"
TONES = {"better": "#15803d", "worse": "#c62828", "unclear": "#64748b"}
BASELINE_COLOURS = ("#7c3aed", "#0d9488", "#db2777", "#65a30d", "#78716c")
SHADES = [[0, "#f8fafc"], [0.35, "#bcd3fa"], [0.7, "#3b76ee"], [1, "#172b6e"]]
_PHONE_LABEL, _HOVER_LINE = 22, 40  # characters
_LINE_HEIGHT = 14  # pixels
_LEAST_HEIGHT = 130  # in less, Plotly prints an axis title over the ticks


def label(text: object) -> str:
    """Escape text for Plotly, which interprets HTML tags and entities in every string that it shows."""
    return html.escape(plain(text).replace("\n", " "), quote=False)


def wrapped(text: str, width: int) -> str:
    """A `label` in lines of at most `width` characters, broken after a dot, underscore or space."""
    lines = re.findall(rf"(?s).{{1,{width}}}$|.{{1,{width - 1}}}(?:[_ ]|\.(?!\d))|.{{{width}}}", text)
    return "<br>".join(map(label, lines))


def axis(title: str = "", **settings: Any) -> Spec:
    look = {"gridcolor": GRID, "zeroline": False, "automargin": True, "exponentformat": "B", "ticks": ""}
    look |= {"ticklabelstandoff": 4, "autotickangles": [0, 90]}
    return {"title": {"text": label(title), "standoff": 10, "font": {"size": 12}}} | look | settings


def named_axis(
    names: Sequence[str], title: str = "", *, downwards: bool = False, longest: int = 28, **settings: Any
) -> Spec:
    """An axis with these names as ticks at 0, 1, 2 and so on.

    A categorical axis could read names as numbers or dates, or merge equal ones.
    """
    half = longest // 2
    short = [name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}" for name in names]
    ends = [-0.5, len(names) - 0.5]
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name) for name in short]}
    return axis(title, showgrid=False, range=ends[::-1] if downwards else ends, **ticks, **settings)


def log_axis(title: str, values: Sequence[float]) -> Spec:
    """A log axis with full tick labels. Plotly would write a bare 2 and 5 between the powers of ten."""
    low, high = np.log10(min(values)), np.log10(max(values))
    steps = (1,) if high - low > 3 else (1, 3) if high - low > 1.5 else (1, 2, 5)
    ticks = [step * 10.0**power for power in range(int(low) - 2, int(high) + 2) for step in steps]
    if sum(min(values) <= tick <= max(values) for tick in ticks) < 2:
        return axis(title)
    return axis(title, type="log", tickvals=ticks, ticktext=[brief(tick) for tick in ticks])


def brief(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def layout(x: Spec, y: Spec, height: int = 320, **settings: Any) -> Spec:
    return {
        "xaxis": x,
        "yaxis": y,
        "height": max(height, _LEAST_HEIGHT),
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#475569"},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "font": {"size": 11}},
        "hovermode": "closest",
    } | settings


def for_phones(layout: Spec) -> Spec:
    """The same layout for a narrow screen: names on the left are wrapped, and the legend gets room."""
    y, height = layout["yaxis"], layout["height"]
    if names := y.get("ticktext"):
        y = y | {"ticktext": [wrapped(html.unescape(name), _PHONE_LABEL) for name in names]}
        lines = 1 + max(name.count("<br>") for name in y["ticktext"])
        height += _LINE_HEIGHT * (lines - 1) * len(names)
    elif layout.get("showlegend", True):
        height += 2 * _LINE_HEIGHT
    return layout | {"yaxis": y, "height": height}


def _hover(texts: Sequence[str]) -> list[str]:
    """Plotly would cut off a line that is wider than the figure."""
    return [wrapped(text, _HOVER_LINE) for text in texts]


def points(x: Any, y: Any, name: str, hover: Sequence[str], **marker: Any) -> Spec:
    texts = {"name": label(name), "hovertext": _hover(hover), "hoverinfo": "text"}
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": {"size": 8} | marker} | texts


def line(x: Any, y: Any, name: str = "", **look: Any) -> Spec:
    """A line without a name is a guide: it has no legend entry and ignores the pointer."""
    texts = {"name": label(name), "showlegend": bool(name), "hoverinfo": "x+y+name" if name else "skip"}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": look} | texts


def vertical_line(x: float) -> Spec:
    """A vertical line over the whole height, as a Plotly shape."""
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": INK, "width": 1},
    }


def whiskers(lifts: Sequence[Lift], colour: str) -> Spec:
    margins = [lift.high - lift.gain if np.isfinite(lift.high) else None for lift in lifts]
    return {"type": "data", "array": margins, "color": colour, "thickness": 1.5, "width": 4}


def interval_plot(
    lifts: Sequence[tuple[str, Lift]], title: str, findings: Sequence[str] = ()
) -> tuple[list[Spec], Spec]:
    """Traces and a layout: for each name a dot with whiskers. By default a positive one counts as better."""
    traces = []
    for place, (name, lift) in enumerate(lifts):
        colour = TONES[findings[place] if findings else lift.finding]
        dot = points([lift.gain], [place], "", [f"{name}: {interval_text(lift)}"], color=colour, size=10)
        traces.append(dot | {"error_x": whiskers([lift], colour)})
    names, height = named_axis([name for name, _ in lifts], downwards=True), 70 + 30 * max(len(lifts), 2)
    return traces, layout(axis(title), names, height, showlegend=False, shapes=[vertical_line(0)])


def interval_text(lift: Lift) -> str:
    if not np.isfinite(lift.high):
        return f"{lift.gain:+.4f}, with too few clicks or groups for an interval"
    return f"{lift.gain:+.4f} (95% interval {lift.low:+.4f} to {lift.high:+.4f})"


def range_text(lift: Lift) -> str:
    return f"{lift.low:+.4f} to {lift.high:+.4f}" if np.isfinite(lift.high) else "too few clicks"


def bars(values: Sequence[float], colours: Sequence[str], hover: Sequence[str]) -> Spec:
    """Horizontal bars, for a `named_axis`."""
    texts = {"hovertext": _hover(hover), "hoverinfo": "text", "showlegend": False}
    places = {"x": list(values), "y": list(range(len(values))), "orientation": "h", "width": 0.66}
    return {"type": "bar", "marker": {"color": list(colours)}} | places | texts


def heatmap(values: Any, hover: str, colour_format: str = "", **settings: Any) -> Spec:
    """`hover` is a Plotly template, so it must hold no user's text."""
    look = {
        "colorscale": SHADES,
        "xgap": 1,
        "ygap": 1,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": colour_format},
    }
    return {"type": "heatmap", "z": values, "hovertemplate": f"{hover}<extra></extra>"} | look | settings
