"""A column of logged scores, as logits. Their scale is declared and never guessed."""

import numpy as np
import pyarrow.compute as pc
from scipy.special import expit, logit

from autoctr.config.data import Scale
from autoctr.data.parsing.cells import CellError, Mask, to_numpy
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.offsets import NEAREST_TO_CERTAIN, finite
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError, warn
from autoctr.metrics.scores import Floats, weights_of

_SUSPECT_RATIO = 10  # of predicted over observed clicks


def read_logits(batch: CellBatch, column: str, used: Mask, *, scale: Scale, skip_bad_rows: bool) -> Floats:
    """NaN where there is no score, and infinite for a probability of 0 or 1."""
    cells = batch.columns[column]
    values, is_text = read_numbers(cells, batch.decimals[column])
    if scale == "percent":  # a cell with the sign has been divided already
        has_sign = to_numpy(pc.ends_with(pc.utf8_trim_whitespace(cells.values), "%"))
        values = np.where(has_sign, values, values / 100)

    def refuse(is_bad: Mask, problem: str) -> None:
        if (rows := is_bad[cells.codes] & used).any():
            row = int(rows.argmax())
            raise CellError(row, f"'{cells.values[int(cells.codes[row])].as_py()[:60]}' {problem}")

    if not skip_bad_rows:
        refuse(is_text, "is not a number. Leave the cell empty, or set data.skip_bad_rows=true.")
    if scale == "logit":
        return values[cells.codes]
    refuse(
        (values < 0) | (values > 1),
        f"is not a {'percentage from 0 to 100' if scale == 'percent' else 'probability from 0 to 1'}. "
        "Say what the scores are with --scale percent or --scale logit, and leave a missing one empty.",
    )
    return logit(values)[cells.codes]


def scored_places(logits: Floats, column: str) -> Mask:
    has_score = ~np.isnan(logits)
    if not has_score.any():
        raise AutoCTRError(f"No labelled row has a score in '{column}'. Name another column.")
    if missing := int((~has_score).sum()):
        warn(
            f"{missing:,} of {len(logits):,} rows have no score in '{column}'. "
            "Both models are compared without them."
        )
    return has_score


def finite_logits(logits: Floats, rows: Rows, column: str, scale: Scale) -> Floats:
    """Keeps the order of the scores, and warns of those that would make the comparison too easy to win."""
    is_certain, weights = np.isinf(logits), weights_of(rows)
    if wrong := int((is_certain & ((logits > 0) != rows.clicks)).sum()):
        warn(
            f"In {wrong:,} rows, '{column}' has a probability of 0 for a click or of 1 for a non-click. To "
            f"keep the logloss finite, each is moved by up to {NEAREST_TO_CERTAIN:g}. Log more digits."
        )
    ratio = weights @ expit(logits) / (weights @ rows.clicks)
    if ratio > _SUSPECT_RATIO and scale == "probability":
        warn(
            f"'{column}' predicts {ratio:.0f} times the clicks. If it holds percentages, add --scale percent."
        )
    return finite(logits)
