"""A model's logits on labelled rows, which of those rows are fresh to it, and its metrics on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.bundle.offset import against_offset, offset_logits
from autoctr.config.data import SOURCE_RATE_KEY
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.learnt import VALIDATED
from autoctr.data.encoding.row_keys import RowKeys
from autoctr.data.encoding.stream import EncodedChunk
from autoctr.data.parsing.cells import Cells, Mask
from autoctr.data.schema import Rows
from autoctr.data.timeline import are_young
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError, warn
from autoctr.learners.base import Model
from autoctr.metrics.scores import Floats, Metrics, has_both_classes, measure_rows, weights_of

MOST_SEGMENTS = 50


class SegmentScore(NamedTuple):
    value: str
    rows: int
    metrics: Metrics | None  # None unless the rows have a click and a non-click


@dataclass(frozen=True)
class ScoredRows:
    logits: Floats
    rows: Rows  # without features
    lines: NDArray[np.int64]  # [N], ascending; in a log of counts, a line's clicks and non-clicks share one
    is_fresh: Mask  # [N]; neither learnt, nor used to choose or calibrate the model, nor young
    is_young: Mask  # [N]; the label may still change
    offsets: Floats | None = None  # [N]; the logits of `data.offset`

    @classmethod
    def of(cls, model: Model, chunks: Iterable[EncodedChunk], encoder: Encoder, label_delay: float) -> Self:
        parts = [
            (
                model.logits(one.rows),
                offset_logits(one.rows, encoder.schema),
                one.rows.without_features(),
                one.source_rows,
                one.keys,
            )
            for one in chunks
        ]
        if not parts:
            raise AutoCTRError("There are no labelled rows to evaluate.")
        logits, offsets, featureless, source_rows, keys = zip(*parts, strict=True)
        rows = Rows.joined(featureless)
        lines = np.arange(len(rows)) if source_rows[0] is None else np.concatenate(source_rows)
        is_fresh, is_young = np.ones(len(rows), bool), np.zeros(len(rows), bool)
        if keys[0] is not None:
            of_lines, own_line = RowKeys.joined(keys), np.cumsum(np.diff(lines, prepend=-1) > 0) - 1
            is_fresh = (encoder.learnt.uses_of(of_lines) > VALIDATED)[own_line]
            is_young = are_young(of_lines.times, label_delay)[own_line] if label_delay else is_young
        if label_delay and (is_young.all() or not is_young.any()):
            cause = "are too young for their labels to be known" if is_young.any() else "lack a time"
            raise AutoCTRError(
                f"All of these rows {cause}, and the model has a data.label_delay. If their labels are "
                "complete, add --set data.label_delay=0."
            )
        logged = None if offsets[0] is None else np.concatenate(offsets)
        return cls(np.concatenate(logits), rows, lines, is_fresh & ~is_young, is_young, logged)

    def __getitem__(self, places: Mask) -> Self:
        return type(self)(*(one[places] for one in vars(self).values() if one is not None))

    @property
    def count(self) -> int:
        """Of the log's own rows."""
        return int(np.count_nonzero(np.diff(self.lines, prepend=-1)))

    def at_rate(self, negative_rate: float, *, is_assumed: bool) -> Self:
        """For rows that hold this share of their non-clicks. An assumed share must fit the rows."""
        weighted = replace(self, rows=at_true_rate(self.rows, negative_rate))
        if is_assumed and negative_rate < 1:
            taken = f"Like the training log, these rows are taken to hold a share of {negative_rate:g}"
            if self._miscalibration() < weighted._miscalibration():
                raise AutoCTRError(
                    f"{taken} of the non-clicks, but have a complete log's click rate. Add --set "
                    f"data.{SOURCE_RATE_KEY}=1, or give the share that they hold."
                )
            warn(f"{taken} of the non-clicks. For another, add --set data.{SOURCE_RATE_KEY}.")
        return weighted

    def _miscalibration(self) -> float:
        weights, first_label = weights_of(self.rows), self.logits.reshape(len(self.rows), -1)[:, 0]
        with np.errstate(divide="ignore"):
            return float(abs(np.log(weights @ expit(first_label)) - np.log(weights @ self.rows.clicks)))

    def metrics(self) -> Metrics:
        if not has_both_classes(self.rows):
            counted = self.rows.clicks[weights_of(self.rows) > 0]
            clicks = int(counted.sum())
            raise AutoCTRError(
                f"AUC needs both classes, and {clicks:,} of these {len(counted):,} rows are clicks. Add rows."
            )
        metrics = measure_rows(self.logits, self.rows)
        for name in (label.name for label in self.rows.label_fields or ()):
            if f"auc_{name}" not in metrics:
                warn(f"These rows lack a class of the label '{name}', so it has no AUC and no part in one.")
        return metrics

    def against_offset(self) -> Metrics | None:
        return (
            None if self.offsets is None else against_offset(self.logits, self.offsets, self.rows, self.lines)
        )

    def segments(self, values: Cells) -> list[SegmentScore]:
        parts = ((name, self[mask]) for name, mask in segment_masks(values))
        return [
            SegmentScore(
                name, own.count, measure_rows(own.logits, own.rows) if has_both_classes(own.rows) else None
            )
            for name, own in parts
        ]


def segment_masks(values: Cells) -> list[tuple[str, Mask]]:
    """The rows of each of the commonest values, and then all others as one."""
    values = values.compacted()
    commonest = np.argsort(-values.counts, kind="stable")
    parts = {code: values.values[code].as_py() or "(empty)" for code in commonest[:MOST_SEGMENTS].tolist()}
    masks = [(name, values.codes == code) for code, name in parts.items()]
    if rest := len(commonest) - len(parts):
        masks.append((f"({rest:,} more)", ~np.isin(values.codes, list(parts))))
    return masks
