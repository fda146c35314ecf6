"""A comparison of two models, as tables and as JSON."""

from collections.abc import Mapping
from typing import Any

from autoctr.bundle.evaluation import SegmentScore
from autoctr.comparison.differences import Differences, name_of
from autoctr.comparison.result import (
    SEGMENTS_NOTE,
    Comparison,
    basis,
    gate_verdict,
    metrics_table,
    segments_summary,
    segments_table,
)
from autoctr.config.train import METRIC_NAMES
from autoctr.console.text import json_numbers, say, say_table
from autoctr.metrics.scores import RATIO


def say_comparison(found: Comparison) -> None:
    tables = [(basis(found), metrics_table(found))] if found.metrics else []
    if any(one.is_judged for one in found.segments):
        tables.append((SEGMENTS_NOTE, segments_table(found)))
    for note, (header, rows) in tables:
        say_table(header, rows, numeric=header[1:-1])
        say(f"{note}\n")
    if found.segments:
        say(f"{segments_summary(found)}\n")


def say_segments(by: str, segments: list[SegmentScore]) -> None:
    """Of one model alone."""
    scores: list[Mapping[str, Any]] = [one.metrics or {} for one in segments]
    keys = [key for key in (*METRIC_NAMES, RATIO) if any(key in own for own in scores)]
    rows = [
        [one.value, f"{one.rows:,}", *(f"{own[key]:.4f}" if key in own else "–" for key in keys)]
        for one, own in zip(segments, scores, strict=True)
    ]
    header = [by, "rows", *map(name_of, keys)]
    say_table(header, rows, numeric=header[1:])


def say_gate(found: Comparison) -> None:
    say(f"{gate_verdict(found)}.", "green" if found.passed else "red")
    for reason in found.shortfalls:
        say(f"  {reason}")


def comparison_json(found: Comparison) -> dict[str, Any]:
    segments = [one._asdict() | {"metrics": _json(one.metrics)} for one in found.segments]
    return {
        **{key: getattr(found, key) for key in ("rows", "group", "by", "require", "passed", "shortfalls")},
        "metrics": _json(found.metrics),
        "segments": segments,
    }


def _json(metrics: Differences) -> dict[str, Any]:
    return {key: json_numbers(one._asdict()) for key, one in metrics.items()}
