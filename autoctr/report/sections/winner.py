"""The Verdict section: the winner, and its lift over each baseline with a confidence interval."""

from collections import Counter
from collections.abc import Iterable

from autoctr.bundle.offset import gains_over_offset, offset_sentence
from autoctr.config.train import METRIC_NAMES
from autoctr.data.summary import DatasetSummary
from autoctr.metrics.paired import Lift
from autoctr.metrics.scores import RATIO
from autoctr.report.evaluation import HeldOutScores, ModelAnalysis, RivalScores
from autoctr.report.page import charts
from autoctr.report.page.parts import (
    Figure,
    Notice,
    PagePart,
    PageSection,
    Paragraph,
    Statements,
    Tiles,
    Tone,
    counted,
    listed,
)
from autoctr.report.study_results import SCORE_NAMES, StudyResults
from autoctr.study.storage.records import Entry

_LEADS = {"better": "Better than", "worse": "Worse than", "unclear": "No clear difference from"}
_MOST_REASONS, _MOST_WARNINGS = 3, 2


def verdict(study: StudyResults, analysis: ModelAnalysis, data: DatasetSummary | None) -> PageSection:
    if study.leader is None:
        return _without_a_model(study)
    scored = analysis.scored
    heading, tone = _headline(study, analysis)
    parts: list[PagePart] = [
        Paragraph(_introduction(study, study.leader)),
        _tiles(study, study.leader, scored),
    ]
    parts += _against_offset(study)
    compared = {other.entry.name for other in _baselines(scored)}
    statements = [_statement(other, study, scored) for other in scored.comparisons] if scored else []
    statements += [
        _uncompared(entry, study, analysis)
        for entry in study.baselines
        if entry.name not in compared and (study.is_blend or not study.share_of(entry))
    ]
    if scored and scored.comparisons:
        parts += [Statements(statements), _lift_figure(scored)]
    elif statements:
        parts.append(Statements(statements, "whole"))
    if not scored:
        parts.append(Notice(f"No rows were scored, so no lift has an interval: {analysis.skip_reason}."))
    if study.freshness:
        parts.append(Notice(f"On the validation rows, {study.freshness}."))
    if not study.baselines:
        parts.append(
            Notice(f"No baseline was trained, so there is none to compare the {study.subject} with.")
        )
    parts += (Notice(text, is_warning=True) for text in [*study.warnings, *_warnings(study, scored)])
    if data:
        parts += (Notice(text, is_warning=True) for text in _data_warnings(data, study))
    return PageSection("Verdict", heading, parts, tone)


def _against_offset(study: StudyResults) -> list[Statements]:
    split, rows = ("test", "test") if "test" in study.metrics else ("valid", "validation")
    if not (study.winner and (found := study.metrics.get(f"{split}_offset"))):
        return []
    gains = gains_over_offset(found)
    gain, margin = gains.get(study.metric, gains["auc"])
    finding, column = Lift(gain, gain - margin, gain + margin).finding, study.winner.config["data"]["offset"]
    text = f"On the {rows} rows, {offset_sentence(column, found)}."
    return [Statements([(finding, f"{_LEADS[finding]} the score that it starts from", text)], "whole")]


def _data_warnings(data: DatasetSummary, study: StudyResults) -> list[str]:
    """Every suspected leak that the search's own warnings leave out, and the first few of the others."""
    leaks = [leak for leak in data.leaks if not any(leak in said for said in study.warnings)]
    others = [warning for warning in data.warnings if warning not in data.leaks]
    rest = [f"All {len(data.warnings)} warnings about the data are at the end."]
    return leaks + others[:_MOST_WARNINGS] + rest * (len(others) > _MOST_WARNINGS)


def _baselines(scored: HeldOutScores | None) -> list[RivalScores]:
    return [other for other in scored.comparisons if other.entry.trial is None] if scored else []


def _headline(study: StudyResults, analysis: ModelAnalysis) -> tuple[str, Tone]:
    baselines = _baselines(analysis.scored)
    subject = "the winner" if study.winner else "the leader so far"
    first = study.members[0][0]
    if first.trial is None and not (study.is_blend or first.variant):
        return f"The winner is baseline {first.name}: no trial did better", "unclear"

    def named(rivals: Iterable[RivalScores]) -> str:
        found = [other.entry.name for other in rivals]
        return f"baseline{'s' * (len(found) > 1)} {listed(found)}" if found else ""

    def names(finding: str) -> str:
        return named(other for other in baselines if other.lift.finding == finding)

    if names("worse"):
        return f"{subject.capitalize()} is worse than {names('worse')}", "worse"
    if names("unclear"):
        return f"No clear difference between {subject} and {names('unclear')}", "unclear"
    fair = named(other for other in baselines if not other.entry.had_less_than(first))
    if unfair := named(other for other in baselines if other.entry.had_less_than(first)):
        if not fair:
            return f"No fair comparison: {unfair} had too little time or too few rows", "unclear"
        return f"{subject.capitalize()} beats {fair}, but {unfair} had no fair run", "unclear"
    if fair:
        return f"{subject.capitalize()} beats {fair}", "better"
    return f"{subject.capitalize()} is {'a blend' if study.is_blend else first.name}", "neutral"


def _introduction(study: StudyResults, leader: Entry) -> str:
    if study.winner is None:
        return (
            f"{_progress(study)} The best trial so far is {leader.title}. Test rows are kept for the "
            "final choice, so every score here is from validation rows."
        )
    text = f"The winner is the model in best/: {study.winner.description}. No test row chose or trained it."
    if study.winner.serving_costs:
        text += f" It takes {study.winner.serving_costs}."
    if study.is_finished:
        text += (
            " Its validation scores are from before that finishing step, since it has now learnt from those "
            "rows. The models that it is compared with learnt from the training rows only."
        )
    return text


def _progress(study: StudyResults) -> str:
    if study.ending:
        return f"The search stopped without a winner: {study.ending.rstrip('.')}."
    return "The search has recorded no end: it is still running, was killed, or stopped with an error."


def outcomes(study: StudyResults) -> str:
    counts = Counter[str](
        "too slow" if entry.outcome == "pruned" and not entry.valid else entry.outcome
        for entry in study.entries
    )
    counts += Counter({"running": study.running, "abandoned": study.abandoned.total()})
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common())


def _tiles(study: StudyResults, leader: Entry, scored: HeldOutScores | None) -> Tiles:
    test, valid, tiles = study.metrics.get("test", {}), study.metrics["valid"], []
    if scored and scored.rows == scored.of_rows:  # for studies that recorded no predicted over observed
        ratio = {RATIO: scored.own.card[RATIO]}
        test, valid = (ratio | test, valid) if scored.split == "test" else (test, ratio | valid)
    when = "before finishing" * study.is_finished
    for key in dict.fromkeys([study.metric, "auc", "logloss", RATIO]):
        digits = 3 if key == RATIO else 4
        if key in test:
            remark = f"validation {valid[key]:.{digits}f} {when}".strip() if key in valid else ""
            tiles.append((f"Test {SCORE_NAMES[key]}", f"{test[key]:.{digits}f}", remark))
        elif key in valid:
            tiles.append((f"Validation {SCORE_NAMES[key]}", f"{valid[key]:.{digits}f}", when))
    own = study.winner or leader
    latency = f"{charts.brief(own.latency_ms or 0)} ms to score 100 rows"
    tiles.append(("Parameters", charts.brief(own.parameters or 0), latency))
    trials = len(study.trials) + study.running + study.abandoned.total()
    return Tiles([*tiles, ("Trials", f"{trials:,}", outcomes(study))])


def _compared_name(entry: Entry) -> str:
    return entry.name if entry.trial is None else "the top finalist"


def _statement(other: RivalScores, study: StudyResults, scored: HeldOutScores) -> tuple[Tone, str, str]:
    metric, lift = scored.metric, other.lift
    scores = f"{METRIC_NAMES[metric]} {scored.own.card[metric]:.4f} against {other.scores.card[metric]:.4f}"
    text = f"{scores}: {'a fall of ' * (metric == 'logloss')}{charts.interval_text(lift)}."
    for name, its in other.other_lifts.items():
        if its.finding == "worse" != lift.finding:
            text += f" But the {study.subject} is clearly worse in {METRIC_NAMES[name]}."
    text += _caveats(other.entry, study)
    if (
        lift.finding == "better"
        and other.entry.trial is None
        and other.entry.had_less_than(study.members[0][0])
    ):
        return "unclear", f"No fair comparison with {other.entry.name}", text
    return lift.finding, f"{_LEADS[lift.finding]} {_compared_name(other.entry)}", text


def _caveats(entry: Entry, study: StudyResults) -> str:
    if entry.trial is not None:
        return f" That is {entry.title}, alone and as it was validated."
    assert study.leader
    own, leaders = ((one.config or {}).get("train", {}).get("sample_rows") for one in (entry, study.leader))
    notes = [" Time ran out before this baseline had finished training."] * (entry.outcome == "cut short")
    if entry.reason:
        notes.append(f" It was {entry.reason}.")
    if own and own != leaders:
        notes.append(f" It trained on only {own:,} rows, and the {study.subject} on more.")
    return "".join(notes)


def _uncompared(entry: Entry, study: StudyResults, analysis: ModelAnalysis) -> tuple[Tone, str, str]:
    lead = f"Not compared with {entry.name}"
    if not entry.has_model:
        return "unclear", lead, f"That baseline gave no model ({entry.outcome}): {entry.reason}"
    own = study.metrics["valid"][study.metric]
    scores = f"Validation {study.metric_name} is {own:.4f} against {entry.valid[study.metric]:.4f}"
    why = f", without an interval: {analysis.missing[entry.name]}" if entry.name in analysis.missing else ""
    return "unclear", lead, f"{scores}{why}."


def rows_text(scored: HeldOutScores) -> str:
    sampled = f"a sample of {scored.rows:,} of the " if scored.rows < scored.of_rows else "all "
    return f"{sampled}{scored.of_rows:,} {scored.split} rows"


def _lift_figure(scored: HeldOutScores) -> Figure:
    lifts = [
        (other.entry.name if other.entry.trial is None else "top finalist", other.lift)
        for other in scored.comparisons
    ]
    gain = "fall in logloss" if scored.metric == "logloss" else f"gain in {METRIC_NAMES[scored.metric]}"
    traces, layout = charts.interval_plot(lifts, gain)
    units = "groups" if scored.by_group else "rows"
    caption = (
        f"Paired 95% intervals on {rows_text(scored)}. They cover which {units} were held "
        "out, not the variation between seeds. Baselines are presets, untuned."
    )
    return Figure(f"Lift of the {scored.subject}", caption, traces, layout)


def _warnings(study: StudyResults, scored: HeldOutScores | None) -> list[str]:
    stopped = [run.title for run, _ in study.members if run.outcome == "cut short"]
    warnings = [f"Time ran out during the training of: {'; '.join(stopped)}."] if stopped else []
    if scored is None:
        return warnings
    if scored.split == "validation":
        why = "The data has no test rows. " if study.winner else ""
        if "test" in study.metrics:
            why = "The study has lost the winner's scores of test rows, so validation rows are used. "
        warnings.append(
            f"{why}The {scored.subject} was picked on these same rows, so its lift is optimistic."
        )
    if scored.rows < scored.of_rows and scored.comparisons:
        warnings.append(
            f"The lifts come from {rows_text(scored)}, so their intervals are wider than they could be. "
            "'autoctr report' with a longer --time scores more rows, up to a million."
        )
    if scored.metric != study.metric:
        warnings.append("No group in these rows has both a click and a non-click, so lifts are in plain AUC.")
    return warnings


def _without_a_model(study: StudyResults) -> PageSection:
    reasons = Counter(entry.reason for entry in study.entries if entry.reason) + study.abandoned
    statements: list[tuple[Tone, str, str]] = [
        ("worse", counted(count, "trial"), reason) for reason, count in reasons.most_common(_MOST_REASONS)
    ]
    has_ended_trials = bool(study.trials or study.abandoned)
    trials = f"Trials: {outcomes(study)}." if outcomes(study) else "No trial has started."
    return PageSection(
        "Verdict",
        "No trial has given a model" if has_ended_trials else "No trial has ended yet",
        [
            Paragraph(f"{_progress(study)} {trials}"),
            *([Statements(statements, "whole")] if statements else []),
            Notice("With no model there is no winner, so Model, Quality and Inside are left out."),
        ],
        "worse" if has_ended_trials else "neutral",
    )
