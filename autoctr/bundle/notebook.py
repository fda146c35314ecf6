"""HTML tables for a notebook. Every text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any


def html_table(caption: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Empty if there are no rows."""
    if not (body := "".join(_row("td", row) for row in rows)):
        return ""
    head = f"<thead>{_row('th', header)}</thead>" if header else ""
    # These classes keep MathJax from reading the text between two dollar signs as a formula.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{escape(caption)}</caption>{head}<tbody>{body}</tbody></table>"


def metrics_table(caption: str, by_rows: Mapping[str, Mapping[str, Any]]) -> str:
    """A line for each metric, and a column for each set of rows."""
    names = dict.fromkeys(name for metrics in by_rows.values() for name in metrics)
    lines = ([name, *(metrics.get(name) for metrics in by_rows.values())] for name in names)
    return html_table(caption, ["metric", *by_rows], lines)


def _row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)
