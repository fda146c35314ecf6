"""The Answers section: what `autoctr ablate` found for each design choice."""

from autoctr.ablation.answers import HEADER, Ablation, Answer
from autoctr.report.page.parts import PagePart, PageSection, PageTable, Paragraph, Statements, Tone

_TONES: dict[str, Tone] = {"better": "better", "equivalent": "neutral", "undecided": "unclear"}


def answers(found: Ablation) -> PageSection:
    verdicts = [(_TONES[one.verdict], f"{one.name}:", one.summary) for one in found.choices]
    parts: list[PagePart] = [
        Statements(verdicts, "whole"),
        Paragraph(found.method),
        *map(_options, found.choices),
    ]
    return PageSection("Answers", "Which options suit this log", parts)


def _options(answer: Answer) -> PageTable:
    caption = " ".join([f"Compared in {answer.setting}.", *answer.notes])
    taken = [place for place, one in enumerate(answer.options) if one.name == answer.take]
    return PageTable(answer.name, caption, HEADER, [one.cells() for one in answer.options], marked=taken)
