"""A model against the column of `data.offset`, on the same rows."""

from collections.abc import Mapping
from typing import Any, cast

from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.data.parsing.offsets import as_logits, finite
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import MOST_VALIDATION_ROWS, spread_over
from autoctr.metrics.paired import Interval, PairedScorer, interval
from autoctr.metrics.scores import Floats, Metrics, measure_rows

_COMPARED: tuple[Metric, ...] = ("auc", "group_auc", "logloss")


def offset_logits(rows: Rows, schema: Schema) -> Floats | None:
    """The column as it was logged. A probability of 0 or 1 is infinite."""
    return as_logits(rows.values[:, found[0]], found[1]) if (found := schema.offset) else None


def against_offset(logits: Floats, offsets: Floats, rows: Rows, lines: Any = None) -> Metrics:
    """The column's own metrics, with the model's `gain_in_auc`, its 95% `margin_in_auc`, and so on."""
    offsets = finite(offsets)
    found: dict[str, Any] = dict(measure_rows(offsets, rows))
    for metric in (one for one in _COMPARED if one in found):
        gain, margin = interval(*map(PairedScorer(rows, metric, lines).estimate, (logits, offsets)))
        found |= {f"gain_in_{metric}": gain, f"margin_in_{metric}": margin}
    return cast(Metrics, found)


def offset_metrics(split: str, logits: Floats, rows: Rows, schema: Schema) -> dict[str, Metrics]:
    """What a bundle's metrics gain for this split, which is nothing without an offset."""
    if not schema.offset:
        return {}
    if len(logits) < len(rows):  # a model that learnt from a sample was validated on one
        rows = rows[spread_over(rows, MOST_VALIDATION_ROWS)]
    offsets = offset_logits(rows, schema)
    assert offsets is not None
    return {f"{split}_offset": against_offset(logits, offsets, rows)}


def gains_over_offset(found: Mapping[str, Any]) -> dict[Metric, Interval]:
    """Of what `against_offset` gave. Positive is better, for logloss too."""
    return {
        one: Interval(found[f"gain_in_{one}"], found[f"margin_in_{one}"]) for one in _COMPARED if one in found
    }


def offset_sentence(column: str | None, found: Mapping[str, Any]) -> str:
    gains = gains_over_offset(found)
    own = ", ".join(f"{METRIC_NAMES[one]} {found[one]:.4f}" for one in gains)
    changes = ", ".join(
        f"{'fall' if one == 'logloss' else 'gain'} in {METRIC_NAMES[one]} {gain}"
        for one, gain in gains.items()
    )
    return f"'{column}' alone has {own}. Against it, at 95%: {changes}"
