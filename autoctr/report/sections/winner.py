"""The verdict: who won, by how much, and how sure that is."""

from collections import Counter

from autoctr.console.text import METRIC_NAMES, run_name
from autoctr.data.summary import Summary
from autoctr.report.evaluation import Findings, Judgement, Rival
from autoctr.report.page import charts
from autoctr.report.page.parts import (
    Figure,
    Gap,
    Part,
    Section,
    Statements,
    Text,
    Tiles,
    Tone,
    counted,
    listed,
)
from autoctr.report.study_results import Facts
from autoctr.study.storage.records import Entry

_LEADS = {"better": "Better than", "worse": "Worse than", "unclear": "No clear difference from"}
_MOST_REASONS, _MOST_WARNINGS = 3, 2


def verdict(facts: Facts, findings: Findings, data: DatasetSummary | None) -> Section:
    if facts.leader is None:
        return _without_a_model(facts)
    judgement = findings.judgement
    heading, tone = _headline(facts, findings)
    parts: list[Part] = [Text(_who(facts, facts.leader)), _tiles(facts, facts.leader)]
    compared = {rival.entry.name for rival in _baselines(judgement)}
    statements = [_statement(rival, facts, judgement) for rival in judgement.rivals] if judgement else []
    statements += [
        _uncompared(entry, facts, findings) for entry in facts.baselines if entry.name not in compared
    ]
    if judgement and judgement.rivals:
        parts += [Statements(statements), _lift_figure(facts, judgement)]
    elif statements:
        parts.append(Statements(statements, "whole"))
    if not judgement:
        parts.append(Gap(f"No rows were scored, so no lead has an interval: {findings.obstacle}."))
    if not facts.baselines:
        parts.append(Gap(f"No baseline was trained, so there is none to compare the {facts.subject} with."))
    parts += (Gap(text, is_warning=True) for text in [*facts.warnings, *_cautions(facts, judgement)])
    if data:
        parts += (Gap(text, is_warning=True) for text in _data_warnings(data, facts))
    return Section("Verdict", heading, parts, tone)


def _data_warnings(data: DatasetSummary, facts: Facts) -> list[str]:
    """Every suspected leak that the search's own warnings leave out, and the first few of the others."""
    leaks = [leak for leak in data.leaks if not any(leak in said for said in facts.warnings)]
    others = [warning for warning in data.warnings if warning not in data.leaks]
    rest = [f"All {len(data.warnings)} warnings about the data are at the end."]
    return leaks + others[:_MOST_WARNINGS] + rest * (len(others) > _MOST_WARNINGS)


def _baselines(judgement: Judgement | None) -> list[Rival]:
    return [rival for rival in judgement.rivals if rival.entry.trial is None] if judgement else []


def _headline(facts: Facts, findings: Findings) -> tuple[str, Tone]:
    baselines = _baselines(findings.judgement)
    subject = "the winner" if facts.has_winner else "the leader so far"

    def names(finding: str) -> str:
        found = [rival.entry.name for rival in baselines if rival.lift.finding == finding]
        return f"baseline{'s' * (len(found) > 1)} {listed(found)}" if found else ""

    if names("worse"):
        return f"{subject.capitalize()} is worse than {names('worse')}", "worse"
    if names("unclear"):
        return f"No clear difference between {subject} and {names('unclear')}", "unclear"
    if baselines:
        is_all = 1 < len(baselines) == len(facts.baselines)
        return f"{subject.capitalize()} beats {'every baseline' if is_all else names('better')}", "better"
    assert facts.leader
    return f"{subject.capitalize()} is {'a blend' if facts.blend else facts.leader.name}", "neutral"


def _who(facts: Facts, leader: Entry) -> str:
    name = f"{run_name(leader)}, {leader.name}"
    if not facts.has_winner:
        return (
            f"{_progress(facts)} The best trial so far is {name}. Test rows are kept for the final choice, "
            "so every score here is from validation rows."
        )
    seeds = len(facts.finalists[0].scores) if facts.finalists else 1
    how = f"the best validation {facts.metric_name}" + (f" over {seeds} seeds" if seeds > 1 else "")
    if facts.blend:
        return (
            f"The winner is a blend of {len(facts.blend.members)} models, chosen on validation rows and "
            f"saved as best/. The top finalist is {name}."
        )
    return f"The winner is {name}. It had {how} among the finalists, and is saved as best/."


def _progress(facts: Facts) -> str:
    if facts.ending:
        return f"The search stopped without a winner: {facts.ending.rstrip('.')}."
    return "The search has recorded no end: it is still running, was killed, or stopped with an error."


def outcomes(facts: Facts) -> str:
    counts = Counter[str](entry.outcome for entry in facts.entries)
    counts += Counter({"running": facts.running, "abandoned": facts.abandoned.total()})
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())


def _tiles(facts: Facts, leader: Entry) -> Tiles:
    test, valid = facts.metrics.get("test"), facts.metrics["valid"]
    tiles = [
        (f"Test {METRIC_NAMES[metric]}", f"{test[metric]:.4f}", f"validation {valid[metric]:.4f}")
        if test and metric in test
        else (f"Validation {METRIC_NAMES[metric]}", f"{valid[metric]:.4f}", "")
        for metric in dict.fromkeys([facts.metric, "auc", "logloss"])
    ]
    members = facts.blend.members if facts.blend else [leader]
    latency = sum(member.latency_ms or 0 for member in members)
    size = charts.brief(sum(member.parameters or 0 for member in members))
    tiles.append(("Parameters", size, f"{charts.brief(latency)} ms to score 100 rows"))
    trials = len(facts.trials) + facts.running + facts.abandoned.total()
    return Tiles([*tiles, ("Trials", f"{trials:,}", outcomes(facts))])


def _rival_name(entry: Entry) -> str:
    return entry.name if entry.trial is None else "the top finalist"


def _statement(rival: Rival, facts: Facts, judgement: Judgement) -> tuple[Tone, str, str]:
    metric, lift = judgement.metric, rival.lift
    scores = (
        f"{METRIC_NAMES[metric]} {judgement.own.card[metric]:.4f} against {rival.scores.card[metric]:.4f}"
    )
    text = f"{scores}: {charts.interval_text(lift)}.{_handicap(rival.entry, facts)}"
    return lift.finding, f"{_LEADS[lift.finding]} {_rival_name(rival.entry)}", text


def _handicap(entry: Entry, facts: Facts) -> str:
    if entry.trial is not None:
        return ""
    assert facts.leader
    own, leaders = ((one.config or {}).get("train", {}).get("sample_rows") for one in (entry, facts.leader))
    notes = [" Time ran out before this baseline had finished training."] * (entry.outcome == "cut short")
    if own and own != leaders:
        notes.append(f" It trained on only {own:,} rows, and the {facts.subject} on more.")
    return "".join(notes)


def _uncompared(entry: Entry, facts: Facts, findings: Findings) -> tuple[Tone, str, str]:
    lead = f"Not compared with {entry.name}"
    if not entry.has_model:
        return "unclear", lead, f"That baseline gave no model ({entry.outcome}): {entry.reason}"
    own = facts.metrics["valid"][facts.metric]
    scores = f"Validation {facts.metric_name} is {own:.4f} against {entry.valid[facts.metric]:.4f}"
    why = f", without an interval: {findings.missing[entry.name]}" if entry.name in findings.missing else ""
    return "unclear", lead, f"{scores}{why}."


def rows_text(judgement: Judgement) -> str:
    sampled = f"a sample of {judgement.rows:,} of the " if judgement.rows < judgement.of_rows else "all "
    return f"{sampled}{judgement.of_rows:,} {judgement.split} rows"


def _lift_figure(facts: Facts, judgement: Judgement) -> Figure:
    rivals, traces = judgement.rivals, []
    for place, (entry, _, lift) in enumerate(rivals):
        colour, hover = charts.TONES[lift.finding], f"{_rival_name(entry)}: {charts.interval_text(lift)}"
        dot = charts.points([lift.gain], [place], "", [hover], color=colour, size=10)
        traces.append(dot | {"error_x": charts.whiskers([lift], colour)})
    names = [rival.entry.name if rival.entry.trial is None else "top finalist" for rival in rivals]
    gain = "fall in logloss" if judgement.metric == "logloss" else f"gain in {METRIC_NAMES[judgement.metric]}"
    layout = charts.layout(
        charts.axis(gain),
        charts.named_axis(names, downwards=True),
        height=70 + 30 * max(len(rivals), 2),
        showlegend=False,
        shapes=[charts.upright(0)],
    )
    units = "groups" if judgement.by_group else "rows"
    caption = (
        f"Paired 95% intervals on {rows_text(judgement)}. They cover the luck of which {units} were held "
        "out, not that of seeds. Baselines are presets, untuned."
    )
    return Figure(f"The {facts.subject}'s lift", caption, traces, layout)


def _cautions(facts: Facts, judgement: Judgement | None) -> list[str]:
    assert facts.leader
    cautions = []
    if facts.leader.outcome == "cut short":
        cautions.append(f"Time ran out before {run_name(facts.leader)} had finished training.")
    if judgement is None:
        return cautions
    if judgement.split == "validation":
        why = "The data has no test rows. " if facts.has_winner else ""
        cautions.append(f"{why}The {facts.subject} was picked on these same rows, so its lead is optimistic.")
    if judgement.rows < judgement.of_rows and judgement.rivals:
        cautions.append(
            f"The lifts come from {rows_text(judgement)}, so their intervals are wider than they could be. "
            "'autoctr report' with a longer --time scores more rows, up to a million."
        )
    if judgement.metric != facts.metric:
        cautions.append("No group in these rows has both a click and a non-click, so lifts are in plain AUC.")
    return cautions


def _without_a_model(facts: Facts) -> Section:
    reasons = Counter(entry.reason for entry in facts.entries if entry.reason) + facts.abandoned
    statements: list[tuple[Tone, str, str]] = [
        ("worse", counted(count, "trial"), reason) for reason, count in reasons.most_common(_MOST_REASONS)
    ]
    has_ended_trials = bool(facts.trials or facts.abandoned)
    trials = f"Trials: {outcomes(facts)}." if outcomes(facts) else "No trial has started."
    return Section(
        "Verdict",
        "No trial has given a model" if has_ended_trials else "No trial has ended yet",
        [
            Text(f"{_progress(facts)} {trials}"),
            *([Statements(statements, "whole")] if statements else []),
            Gap("With no model there is no winner, so its diagram, its scores and its insides are left out."),
        ],
        "worse" if has_ended_trials else "neutral",
    )
