"""The column of `data.offset`: another model's scores, whose scale is declared and never guessed."""

import numpy as np
import pyarrow.compute as pc

from autoctr.config.data import Scale
from autoctr.data.parsing.cells import CellError, Cells, Floats, Mask, to_numpy
from autoctr.data.parsing.numbers import Numbers

RANGES: dict[Scale, tuple[float, float]] = {
    "probability": (0, 1),
    "percent": (0, 100),
    "logit": (-np.inf, np.inf),
}
NEAREST_TO_CERTAIN = 1e-6  # where a probability of 0 or 1 is put, to keep the logloss finite


def checked_offsets(cells: Cells, read: Numbers, scale: Scale, needed: Mask) -> Floats:
    """Each distinct cell's number, on that scale. The `needed` rows must all have one."""
    values, (lowest, highest) = read.values, RANGES[scale]
    if scale == "percent":  # a cell with the sign has been divided
        has_sign = to_numpy(pc.ends_with(pc.utf8_trim_whitespace(cells.values), "%"))
        values = np.where(has_sign, 100 * values, values)
    is_bad = ~((values >= lowest) & (values <= highest))[cells.codes] & needed
    if not is_bad.any():
        return values
    row = int(is_bad.argmax())
    code = int(cells.codes[row])
    written = f"'{cells.values[code].as_py()[:60]}'"
    if np.isnan(values[code]):
        raise CellError(
            row,
            f"{f'{written} is not a number' if read.is_text[code] else 'the score is missing'}, and every "
            "row needs one, since data.offset starts from it. Where there is none, give the usual score.",
        )
    raise CellError(
        row,
        f"{written} is not a {'percentage' if scale == 'percent' else scale} from 0 to {highest:g}. Correct "
        "it, or train with data.offset_scale set to what the column holds: probability, percent or logit.",
    )


def as_logits(values: Floats, scale: Scale) -> Floats:
    """Infinite for a probability of 0 or 1."""
    if scale == "logit":
        return values
    with np.errstate(divide="ignore"):
        return np.log(values) - np.log(RANGES[scale][1] - values)


def finite_bound(logits: Floats) -> float:
    """How far from 0 to put the infinite ones, so that all keep their order."""
    return float(max(-np.log(NEAREST_TO_CERTAIN), np.abs(logits[np.isfinite(logits)]).max(initial=0) + 1))


def finite(logits: Floats) -> Floats:
    bound = finite_bound(logits)
    return np.clip(logits, -bound, bound)
