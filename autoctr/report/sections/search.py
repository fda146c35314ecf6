"""The Search section: the leaderboard, progress over time, learning curves, and score against cost."""

import math
import shlex
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from autoctr.metrics.paired import Lift
from autoctr.metrics.scores import metrics_by_label, score_of
from autoctr.report.analysis.search_history import pareto_front
from autoctr.report.page import charts
from autoctr.report.page.parts import Figure, Notice, PagePart, PageSection, PageTable, counted
from autoctr.report.sections.trial_plots import (
    baseline_colour,
    describe_run,
    member_name,
    score_axis,
    trial_points,
    winner_point,
)
from autoctr.report.study_results import (
    RATIO,
    SCORE_NAMES,
    StudyResults,
    TrialResult,
    is_same_candidate,
)
from autoctr.study.storage.records import Entry, Finalist, ranked

_LEADERBOARD_ROWS, _MOST_LISTED = 8, 2000
_MOST_CURVES = 30  # of finished trials, and again of pruned ones
_TIMES = {"latency_ms": "ms to score 100 rows", "request_ms": "ms for a request"}


def search(study: StudyResults, behind: Mapping[str, Lift]) -> PageSection:
    best = ranked(study.entries, study.metric)
    parts: list[PagePart] = []
    if best or study.baselines:
        parts.append(_leaderboard(study, best, behind))
    if study.trials:
        parts.append(_all_trials(study))
    if study.scored:
        parts += [_progress(study), _curves(study)]
    else:
        parts.append(
            Notice("No trial has a validation score, so there are no figures of progress or learning.")
        )
    if best:
        time = "request_ms" if best[0].request_ms else "latency_ms"
        parts += [_costs(study, "parameters", "parameters"), _costs(study, time, "latency")]
        parts.append(_front_table(study, time))
    return PageSection("Search", "How the search went", parts)


def _cells(valid: Mapping[str, float], keys: Sequence[str], size: int | None, ms: float | None) -> list[str]:
    scores = (f"{valid[key]:.{3 if key == RATIO else 4}f}" if key in valid else "" for key in keys)
    return [*scores, "" if size is None else f"{size:,}", "" if ms is None else f"{ms:.2f}"]


def _trial_cells(entry: Entry, keys: Sequence[str]) -> list[str]:
    return [*_cells(entry.valid, keys, entry.parameters, entry.latency_ms), f"{entry.seconds:.1f}"]


def _header(keys: Sequence[str]) -> list[str]:
    return [
        *(SCORE_NAMES.get(key) or _label_metric(key) for key in keys),
        "parameters",
        "latency, ms",
        "seconds",
    ]


def _label_metric(key: str) -> str:
    """Such as "AUC click" for `auc_click`."""
    metric = next(one for one in SCORE_NAMES if key.startswith(f"{one}_"))
    return f"{SCORE_NAMES[metric]} {key.removeprefix(f'{metric}_')}"


def _role(study: StudyResults, entry: Entry) -> str:
    if share := study.share_of(entry):
        return f"{share:.0%} of the winner" if study.winner else "leader"
    return "finalist" if any(is_same_candidate(entry, one.run) for one in study.finalists) else ""


def _finals_cell(finalist: Finalist) -> str:
    return f"{finalist.mean:.4f}" + (f" ± {finalist.gap.margin:.4f}" if finalist.gap else "")


def _leaderboard(study: StudyResults, best: list[Entry], behind: Mapping[str, Lift]) -> PageTable:
    # A search dwells on its best family, whose trials would fill the table.
    first_of_family = {entry.family: entry.key for entry in reversed(best)}.values()
    shown = [
        entry
        for place, entry in enumerate(best)
        if place < _LEADERBOARD_ROWS or _role(study, entry) or entry.key in first_of_family
    ]
    board, winner = ranked([*shown, *study.baselines], study.metric), study.winner
    keys = [*dict.fromkeys([study.metric, "auc", "logloss"]), *[RATIO] * any(RATIO in e.valid for e in board)]
    keys += dict.fromkeys(
        f"{study.metric}_{name}" for entry in board for name in metrics_by_label(entry.valid)
    )
    finals = [one for one in study.finalists if len(one.scores) > 1 or one.run.rerun]
    gaps = {
        key: charts.range_text(lift) if place else "best run"
        for place, (key, lift) in enumerate(behind.items())
    }
    rows = [
        [
            "baseline" if entry.trial is None else str(entry.trial),
            entry.name + " (cut short)" * (entry.outcome == "cut short"),
            _role(study, entry),
            *_trial_cells(entry, keys),
            next((_finals_cell(one) for one in finals if is_same_candidate(entry, one.run)), ""),
            gaps.get(entry.key, ""),
        ]
        for entry in board
    ]
    if winner:
        cells = _cells(winner.metrics["valid"], keys, winner.parameters, winner.latency_ms)
        rows.insert(0, ["best/", winner.description, "winner", *cells, "", "", ""])
    header = ["trial", "model", "role", *_header(keys), "finals", "gap, 95% interval"]
    used = [place for place in range(len(header)) if place < 3 or any(row[place] for row in rows)]
    caption = (
        "Scores are from validation rows" + ", and the winner's from before finishing" * study.is_finished
    )
    caption += ". The best trial of each family is listed too. Latency is for 100 encoded rows."
    if RATIO in keys:
        caption += " Calibration uses these rows, so only test rows can check predicted over observed."
    if study.trial_rows:
        caption += f" Trials trained on {study.trial_rows:,} of the rows."
    if finals:
        runs = counted(len(finals[0].scores), "seed") + ", on more rows" * bool(finals[0].run.rerun_rows)
        runs += finals[0].run.variant and f", {finals[0].run.variant}"
        caption += f" Finals is the mean {study.metric_name} of {runs}"
        caption += ", with the 95% margin of its gap to the top finalist." if finals[-1].gap else "."
    if len(behind) > 1:
        caption += (
            " The gap to the best run is given where scores were kept; if it spans zero, it is not clear."
        )
    if study.finalists and best and not _role(study, best[0]):
        caption += f" Trial {best[0].trial} fell out of the finals, or came after them without a clear lead."
    if winner and study.ending:
        caption += f" Why it stopped: {study.ending}."
    marked = [place for place, row in enumerate(rows) if row[2] in ("winner", "leader")]
    header, *rows = ([row[place] for place in used] for row in (header, *rows))
    return PageTable("Leaderboard", caption, header, rows, numbers_from=3, marked=marked)


def _winning_score(study: StudyResults) -> list[float]:
    return [study.metrics["valid"][study.metric]] if study.winner else []


def _all_trials(study: StudyResults) -> PageTable:
    rows = [
        [
            str(e.trial),
            e.name,
            e.outcome + (f": {e.reason}" if e.reason else ""),
            *_trial_cells(e, [study.metric]),
        ]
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
    traces += [winner_point(study, end / unit)] if study.winner else []
    scores_of_trials = [trial.entry.valid[study.metric] for trial in trials]
    y, hidden = score_axis(study, scores_of_trials, [*levels.values(), *_winning_score(study)])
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
    leaders = [trial for trial in trials if study.share_of(trial.entry)]
    others = [one for one in trials if one.entry.outcome != "pruned" and not study.share_of(one.entry)]
    others.sort(key=lambda one: -score_of(one.entry.valid, study.metric))
    others, pruned = others[:_MOST_CURVES], pruned[:: math.ceil(len(pruned) / _MOST_CURVES) or 1]
    shown = [*leaders, *others, *pruned]
    traces = [
        _curves_trace(study, own, name, colour, width)
        for own, name, colour, width in (
            (others, "finished", charts.PALE_BLUE, 1.2),
            (pruned, "pruned", charts.AMBER, 1.2),
            (leaders, member_name(study), charts.INK, 2),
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
    return f"{entry.title}: {study.metric_name} {score:.4f} after {rows:,} rows"


class _CostPoint(NamedTuple):
    run: Entry | None  # None for the winner
    cost: float
    score: float


def _cost_points(study: StudyResults, key: str) -> list[_CostPoint]:
    runs = (run for run in (*study.entries, *study.baselines) if study.metric in run.valid)
    points = [_CostPoint(run, cost, run.valid[study.metric]) for run in runs if (cost := getattr(run, key))]
    if own_cost := getattr(study.winner, key, None):
        points.insert(0, _CostPoint(None, own_cost, *_winning_score(study)))  # first, so that it wins a tie
    return points


def _front(study: StudyResults, points: list[_CostPoint]) -> list[_CostPoint]:
    scores = [score_of({study.metric: point.score}, study.metric) for point in points]
    return [points[place] for place in pareto_front([point.cost for point in points], scores)]


def _costs(study: StudyResults, key: str, name: str) -> Figure:
    points = _cost_points(study, key)
    front, look = _front(study, points), {"color": charts.GREY, "shape": "hv", "width": 1.5}
    traces = [charts.line([one.cost for one in front], [one.score for one in front], "Pareto front", **look)]
    trials = [one.run for one in points if one.run and one.run.trial is not None]
    traces += trial_points(study, [getattr(run, key) for run in trials], trials)
    others = [one for one in points if one.run is None or one.run.trial is None]
    for run, cost, score in others:
        if run:
            look = {"color": baseline_colour(study, run.name), "symbol": "diamond", "size": 10}
            traces.append(charts.points([cost], [score], run.name, [describe_run(run, study)], **look))
    traces += [winner_point(study, one.cost) for one in others if one.run is None]
    y, hidden = score_axis(study, [one.score for one in points] or [0], [one.score for one in others])
    x = charts.log_axis(_TIMES.get(key, name), [one.cost for one in points] or [1])
    kinds = " Diamonds are baselines." * any(one.run for one in others)
    kinds += " The winner has its finished size, and its score from before finishing." * study.is_finished
    kinds += " The table below has the commands that export each model on it." * (key in _TIMES)
    caption = f"On the front, nothing cheaper is better.{kinds}{hidden}"
    return Figure(f"{study.metric_title} against {name}", caption, traces, charts.layout(x, y))


def _front_table(study: StudyResults, key: str) -> PageTable:
    front = _front(study, _cost_points(study, key))
    rows = [
        [run.title if run else "the winner", _export_commands(study, run), f"{score:.4f}", f"{cost:.2f}"]
        for run, cost, score in front
    ]
    caption = "Fastest first. A model whose weights were not kept is trained again from its config."
    if any(run and run.key not in study.kept and not run.setting("data", "path") for run, _, _ in front):
        caption += " Unless the log was simulated, add --data FILE to `train`: the search was given no file."
    header = ["model", "to export it", study.metric_name, _TIMES[key]]
    return PageTable("Models on the latency front", caption, header, rows, numbers_from=2)


def _export_commands(study: StudyResults, run: Entry | None) -> str:
    """They end with an export in the folder `served`."""
    if run is None or run.key in study.kept:
        bundle = study.path.absolute() / (f"trials/{run.key}" if run else "best")
        return shlex.join(["autoctr", "onnx", str(bundle), "-o", "served"])
    choice = ["--baseline", run.name] if run.trial is None else ["--trial", str(run.trial)]
    export = shlex.join(["autoctr", "export", str(study.path.absolute()), *choice, "-o", "chosen.yaml"])
    return f"{export} && autoctr train chosen.yaml -o chosen && autoctr onnx chosen -o served"
