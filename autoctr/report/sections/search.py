"""The Search section: the leaderboard, progress over time, learning curves, and score against cost."""

import math
from collections.abc import Sequence
from itertools import accumulate

from autoctr.config.train import METRIC_NAMES
from autoctr.metrics.scores import score_of
from autoctr.report.analysis.search_history import pareto_front
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, PageTable, counted
from autoctr.report.sections.trial_plots import (
    baseline_colour,
    describe_run,
    leader_name,
    score_axis,
    trial_points,
)
from autoctr.report.study_results import StudyResults, TrialResult
from autoctr.study.storage.records import Entry, ranked, run_name

_LEADERBOARD_ROWS, _MOST_LISTED = 10, 2000
_MOST_CURVES = 30  # of finished trials, and again of pruned ones


def search(study: StudyResults) -> PageSection:
    best = ranked(study.entries, study.metric)
    parts: list[PagePart] = []
    if best or study.baselines:
        parts.append(_leaderboard(study, best))
    if study.trials:
        parts.append(_all_trials(study))
    if study.scored:
        parts += [_progress(study), _curves(study)]
    else:
        parts.append(
            Notice("No trial has a validation score, so there are no figures of progress or learning.")
        )
    if best:
        parts += [_costs(study, "parameters", "parameters"), _costs(study, "latency_ms", "latency")]
    return PageSection("Search", "How the search went", parts)


def _cells(entry: Entry, metrics: Sequence[str]) -> list[str]:
    scores = (f"{entry.valid[metric]:.4f}" if metric in entry.valid else "" for metric in metrics)
    parameters = "" if entry.parameters is None else f"{entry.parameters:,}"
    latency = "" if entry.latency_ms is None else f"{entry.latency_ms:.2f}"
    return [*scores, parameters, latency, f"{entry.seconds:.1f}"]


def _header(metrics: Sequence[str]) -> list[str]:
    return [*(METRIC_NAMES[metric] for metric in metrics), "parameters", "latency, ms", "seconds"]


def _leaderboard(study: StudyResults, best: list[Entry]) -> PageTable:
    shown = [entry for place, entry in enumerate(best) if place < _LEADERBOARD_ROWS or study.is_leader(entry)]
    board = ranked([*shown, *study.baselines], study.metric)
    metrics = list(dict.fromkeys([study.metric, "auc", "logloss"]))
    finals = {one.run.trial: one for one in study.finalists if len(one.scores) > 1 or one.run.rerun}
    rows = [
        [
            "baseline" if entry.trial is None else str(entry.trial),
            entry.name + " (cut short)" * (entry.outcome == "cut short"),
            *([f"{finals[entry.trial].mean:.4f}" if entry.trial in finals else ""] if finals else []),
            *_cells(entry, metrics),
        ]
        for entry in board
    ]
    caption = "Scores are from validation rows. Latency is for 100 encoded rows."
    if study.trial_rows:
        caption += f" Trials trained on {study.trial_rows:,} of the rows."
    if finals:
        first = study.finalists[0]
        runs = counted(len(first.scores), "seed") + ", on more rows" * bool(first.run.rerun)
        caption += f" The finals decide: the mean {study.metric_name} of {runs}."
    if study.finalists and best and best[0].trial not in (one.run.trial for one in study.finalists):
        caption += f" Trial {best[0].trial} fell out of the finals, or came after them without a clear lead."
    if study.has_winner and study.ending:
        caption += f" Why it stopped: {study.ending}."
    header = ["trial", "model", *["finals"] * bool(finals), *_header(metrics)]
    marked = [place for place, entry in enumerate(board) if study.is_leader(entry)]
    return PageTable("Leaderboard", caption, header, rows, numbers_from=2, marked=marked)


def _all_trials(study: StudyResults) -> PageTable:
    rows = [
        [str(e.trial), e.name, e.outcome + (f": {e.reason}" if e.reason else ""), *_cells(e, [study.metric])]
        for e in study.entries[-_MOST_LISTED:]
    ]
    title = "Every trial" if len(rows) == len(study.trials) else f"The last {len(rows):,} trials"
    caption = " ".join(f"{count:,} abandoned: {reason}." for reason, count in study.abandoned.most_common())
    header = ["trial", "model", "outcome", *_header([study.metric])]
    return PageTable(title, caption, header, rows, numbers_from=3, is_folded=True)


def _progress(study: StudyResults) -> Figure:
    trials = sorted(study.scored, key=lambda trial: trial.ended_at)
    end = max(trial.ended_at for trial in study.trials)
    unit, name = (3600, "hours") if end > 3 * 3600 else (60, "minutes") if end > 300 else (1, "seconds")
    traces = []
    if finished := [trial for trial in trials if trial.entry.has_model]:
        scores = (trial.entry.valid[study.metric] for trial in finished)
        best = list(accumulate(scores, min if study.metric == "logloss" else max))
        times = [*(trial.ended_at / unit for trial in finished), end / unit]
        traces.append(charts.line(times, [*best, best[-1]], "best so far", color=charts.BLUE, shape="hv"))
    traces += trial_points(study, [one.ended_at / unit for one in trials], [one.entry for one in trials])
    levels = {entry.name: entry.valid[study.metric] for entry in study.baselines if entry.has_model}
    for baseline, level in levels.items():
        look = {"color": baseline_colour(study, baseline), "dash": "dot", "width": 1.5}
        traces.append(charts.line([0, end / unit], [level, level], baseline, **look))
    y, hidden = score_axis(study, [trial.entry.valid[study.metric] for trial in trials], [*levels.values()])
    return Figure(
        f"Best {study.metric_name} against time",
        f"Each point is a trial{', and dotted lines are baselines' * bool(levels)}.{hidden}",
        traces,
        charts.layout(charts.axis(f"{name} during which trials ran", rangemode="tozero"), y, 340),
    )


def _curves(study: StudyResults) -> PagePart:
    trials = [trial for trial in study.scored if trial.curve]
    if not trials:
        return Notice("There are no learning curves, since only networks record them.")
    pruned = [trial for trial in trials if trial.entry.outcome == "pruned"]
    leaders = [trial for trial in trials if study.is_leader(trial.entry)]
    others = [one for one in trials if one.entry.outcome != "pruned" and not study.is_leader(one.entry)]
    others.sort(key=lambda one: -score_of(one.entry.valid, study.metric))
    others, pruned = others[:_MOST_CURVES], pruned[:: math.ceil(len(pruned) / _MOST_CURVES) or 1]
    shown = [*leaders, *others, *pruned]
    traces = [
        _curves_trace(study, own, name, colour, width)
        for own, name, colour, width in (
            (others, "finished", charts.PALE_BLUE, 1.2),
            (pruned, "pruned", charts.AMBER, 1.2),
            (leaders, leader_name(study), charts.INK, 2.5),
        )
        if own
    ]
    rows, scores = zip(*(point for trial in shown for point in trial.curve), strict=True)
    y, hidden = score_axis(study, scores)
    return Figure(
        "Learning curves",
        "A dot ends each curve. A trial keeps its best point, not its last."
        + f" These are {len(shown)} of {len(trials):,} curves: the best, and a sample of the pruned."
        * (len(shown) < len(trials))
        + " Trees have no curves." * (len(trials) < len(study.scored))
        + " The worst points are off the scale." * bool(hidden),
        traces,
        charts.layout(charts.log_axis("training rows seen", rows), y, 340),
    )


def _curves_trace(
    study: StudyResults, trials: list[TrialResult], name: str, colour: str, width: float
) -> charts.Spec:
    """One trace with gaps between the trials, since Plotly is slow with thousands of traces."""
    steps = [
        (*point, _describe_point(study, trial.entry, *point), 6 * (point == trial.curve[-1]))
        if point[0]
        else (None, None, "", 0)
        for trial in trials
        for point in [*trial.curve, (0, 0)]
    ]
    x, y, hover, sizes = map(list, zip(*steps, strict=True))
    trace = charts.points(x, y, name, hover, color=colour, size=sizes, opacity=1, line={"width": 0})
    return trace | {"mode": "lines+markers", "line": {"color": colour, "width": width}}


def _describe_point(study: StudyResults, entry: Entry, rows: int, score: float) -> str:
    return f"{run_name(entry)}, {entry.name}: {study.metric_name} {score:.4f} after {rows:,} rows"


def _costs(study: StudyResults, key: str, name: str) -> Figure:
    trials, baselines = (
        [entry for entry in entries if study.metric in entry.valid and getattr(entry, key)]
        for entries in (study.entries, study.baselines)
    )
    entries = [*trials, *baselines]
    costs, scores = (
        [getattr(entry, key) for entry in entries],
        [entry.valid[study.metric] for entry in entries],
    )
    front = pareto_front(costs, [score_of(entry.valid, study.metric) for entry in entries])
    look = {"color": charts.GREY, "shape": "hv", "width": 1.5}
    traces = [charts.line([costs[n] for n in front], [scores[n] for n in front], "Pareto front", **look)]
    traces += trial_points(study, costs[: len(trials)], trials)
    for entry in baselines:
        place, hover = ([getattr(entry, key)], [entry.valid[study.metric]]), [describe_run(entry, study)]
        colour = baseline_colour(study, entry.name)
        traces.append(charts.points(*place, entry.name, hover, color=colour, symbol="diamond", size=10))
    y, hidden = score_axis(study, scores or [0], scores[len(trials) :])
    x = charts.log_axis("ms to score 100 rows" if key == "latency_ms" else name, costs or [1])
    kinds = " Diamonds are baselines." * bool(baselines)
    caption = f"On the front, nothing cheaper is better.{kinds}{hidden}"
    return Figure(f"{study.metric_title} against {name}", caption, traces, charts.layout(x, y))
