"""The page of a backtest."""

from datetime import UTC, datetime
from pathlib import Path

from autoctr.backtesting.result import COMPARED, TABLE_NOTE, WAYS, Backtest, Way, change_text
from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.metrics.scores import RATIO
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, PageTable, Paragraph, counted
from autoctr.report.page.render import write_page

_COLOURS = dict(zip(WAYS, (charts.BLUE, charts.AMBER, charts.GREY), strict=True))
_MOST_TICKS, _MOST_NOTES = 12, 20


def write_backtest(path: Path, title: str, found: Backtest) -> None:
    scores = {key: METRIC_NAMES[key] for key in COMPARED} | {RATIO: "predicted over observed"}
    first: list[PagePart] = [*map(Paragraph, found.findings.values())]
    first += [_scores(found, key, name) for key, name in scores.items()]
    sections = [PageSection("Periods", "Each period, scored by models of its past", first)]
    for way, name, heading in (
        (WAYS[2], "Ageing", "How fast a model goes stale"),
        (WAYS[1], "Updates", "Whether updating matches retraining"),
    ):
        if found.gains(way):
            sections.append(PageSection(name, heading, [_changes(found, way, key) for key in COMPARED]))
    notes = [Notice(f"{one.name}: {note}", True) for one in found.periods for note in one.notes]
    table = PageTable("All periods", TABLE_NOTE, *found.table())
    sections.append(PageSection("Table", "The figures", [table, *notes[:_MOST_NOTES]]))
    periods = counted(len(found.periods), "period") + ("" if found.is_complete else ", then interrupted")
    write_page(path, title, f"{periods} · written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC", sections)


def _axis(names: list[str], title: str) -> charts.Spec:
    axis, step = charts.named_axis(names, title), len(names) // _MOST_TICKS + 1
    return axis | {key: axis[key][::step] for key in ("tickvals", "ticktext")}


def _scores(found: Backtest, key: str, name: str) -> Figure:
    places, names = list(range(len(found.periods))), [one.name for one in found.periods]
    traces = [charts.line([-0.5, len(places) - 0.5], [1, 1], color=charts.INK, width=1)] * (key == RATIO)
    for way in reversed(WAYS):
        values = [one.scores.get(way, {}).get(key) for one in found.periods]
        hover = [
            f"{period}: {value:.4f}" if value else "" for period, value in zip(names, values, strict=True)
        ]
        dots = charts.points(places, values, way.replace("_", " "), hover, color=_COLOURS[way], size=6)
        traces.append(dots | {"mode": "lines+markers", "line": {"color": _COLOURS[way]}})
    return Figure(
        name[0].upper() + name[1:], "", traces, charts.layout(_axis(names, ""), charts.axis(name)), "third"
    )


def _changes(found: Backtest, way: Way, metric: Metric) -> Figure:
    name, sign = METRIC_NAMES[metric], -1 if metric == "logloss" else 1
    lifts = {
        n: one.gains[way][metric].lift
        for n, one in enumerate(found.periods)
        if metric in one.gains.get(way, {})
    }
    hover = [f"{found.periods[n].name}: {change_text(metric, lift)}" for n, lift in lifts.items()]
    dots = charts.points(
        list(lifts), [sign * one.gain for one in lifts.values()], "", hover, color=_COLOURS[way]
    )
    traces = [
        charts.line([-0.5, len(found.periods) - 0.5], [0, 0], color=charts.INK, width=1),
        dots | {"error_y": charts.whiskers(list(lifts.values()), _COLOURS[way])},
    ]
    x = _axis(found.ages, "time since the first training")
    caption = "Against a model that was retrained for the period, on the same rows, with 95% intervals."
    return Figure(f"Change in {name}", caption, traces, charts.layout(x, charts.axis(name), showlegend=False))
