"""Whether the evidence shows that the new model is better, or no worse. Lack of evidence never passes."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from autoctr.comparison.differences import (
    Differences,
    PairedLogits,
    as_gain,
    name_of,
    split_key,
)
from autoctr.metrics.paired import ratio_interval
from autoctr.metrics.scores import RATIO, weights_of

Requirement = Literal["better", "no-worse"]
MARGIN = 0.005  # of AUC and the other metrics up to 1; of logloss, as a share of it
FEWEST_OF_A_CLASS = 100  # on fewer rows two models may agree by chance, which gives a narrow interval
_FARTHEST_RATIO = 1.5
_MAIN = ("auc", "logloss")


def shortfalls(pair: PairedLogits, found: Differences, require: Requirement, margin: float) -> list[str]:
    """A sentence for each condition that is not met."""
    non_clicks, clicks = np.bincount(pair.rows.clicks[weights_of(pair.rows) > 0], minlength=2)
    if min(non_clicks, clicks) < FEWEST_OF_A_CLASS:
        return [
            f"The rows are too few: {clicks:,} have a click and {non_clicks:,} a non-click, and "
            f"{FEWEST_OF_A_CLASS} of each are needed."
        ]
    reasons = [*_absent_labels(pair), *_miscalibrations(pair), *_losses(found, margin, require)]
    if require == "better" and not any(found[key].finding == "better" for key in _MAIN):
        reasons.append("Neither AUC nor logloss is clearly better.")
    return reasons


def _losses(found: Differences, margin: float, require: Requirement) -> Iterator[str]:
    """The main metrics must be shown to lie within the margin. The noisier ones fail if shown not to."""
    for key, one in found.items():
        if (metric := split_key(key)[0]) == RATIO:
            continue
        gain, allowed = as_gain(key, one), margin * (one.other if metric == "logloss" else 1)
        if gain.high < -allowed:
            yield f"The {name_of(key)} is worse by {-gain.gain:.4f}, beyond the margin of {allowed:.2g}."
        elif key in _MAIN and require == "better" and one.finding == "worse":
            yield f"The {name_of(key)} is clearly worse, by {-gain.gain:.4f}."
        elif key in _MAIN and not gain.low >= -allowed:
            yield (
                f"The {name_of(key)} may be worse by up to {-gain.low:.4f}, and the margin is {allowed:.2g}. "
                "More rows would narrow the interval."
            )


def _absent_labels(pair: PairedLogits) -> Iterator[str]:
    measured = pair.by_label()
    for field in pair.rows.label_fields or ():
        if field.name not in measured:
            yield f"The rows lack a class of '{field.name}', so they show nothing of it. Check its tracking."


def _miscalibrations(pair: PairedLogits) -> Iterator[str]:
    """If the rows lost clicks as the new model's log did, only the other model's ratio shows it."""
    for label, own in (pair.by_label() or {"": pair}).items():
        scorer, what = own.by_rows, f"'{label}'" if label else "clicks"
        for model, logits in (("new", own.new), ("other", own.other)):
            low, high = ratio_interval(ratio := scorer.predicted_over_observed(logits))
            if low > _FARTHEST_RATIO or high < 1 / _FARTHEST_RATIO:
                doubt = " Either it is far off, or these rows are: check their labels." * (model == "other")
                yield f"The {model} model predicts {ratio.score:.2f} times the observed {what}.{doubt}"
