"""What a page is made of. All strings here are plain text, which the template escapes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Width = Literal["whole", "half", "third"]
Tone = Literal["better", "worse", "unclear", "neutral"]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notice:
    """A note on what is left out and why, or a warning."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    data: list[dict[str, Any]]  # Plotly's traces and layout, where users' text must pass through `label`
    layout: dict[str, Any]
    width: Width = "half"
    least_pixels: int = 0  # on a screen narrower than this, the figure scrolls sideways


@dataclass(frozen=True)
class PageTable:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers_from: int = 1  # the first column that holds numbers
    marked: Collection[int] = ()  # the indices of highlighted rows
    is_folded: bool = False
    width: Width = "whole"


@dataclass(frozen=True)
class Tiles:
    items: Sequence[tuple[str, str, str]]  # a name, a figure and a remark


@dataclass(frozen=True)
class Statements:
    items: Sequence[tuple[Tone, str, str]]  # a tone, a bold opening and the rest
    width: Width = "half"


@dataclass(frozen=True)
class Box:
    title: str
    detail: str = ""
    role: Literal["data", "block", "join"] = "block"
    inside: Flow = ()


@dataclass(frozen=True)
class Branches:
    """Flows that run side by side, each under a heading that may be empty."""

    flows: Sequence[tuple[str, Flow]]


Flow = Sequence[Box | Branches]


@dataclass(frozen=True)
class Diagram:
    title: str
    flow: Flow
    caption: str
    is_folded: bool = False


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    caption: str = ""
    is_folded: bool = False


PagePart = Paragraph | Notice | Figure | PageTable | Tiles | Statements | Diagram | Code


@dataclass(frozen=True)
class PageSection:
    name: str  # in the page's menu
    heading: str
    parts: Sequence[PagePart]
    tone: Tone = "neutral"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
