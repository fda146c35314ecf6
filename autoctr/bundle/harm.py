"""Sentences on how an update's own held-out rows show that it would harm a model."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from autoctr.config.train import METRIC_NAMES
from autoctr.data.schema import Rows
from autoctr.metrics.auc import auc
from autoctr.metrics.paired import PairedScorer, lift
from autoctr.metrics.scores import Floats

_NEGLIGIBLE = 0.005  # of AUC; of logloss, as a share of it
_STANDARD_ERRORS = 3


def clear_losses(rows: Rows, after: Floats, before: Floats) -> Iterator[str]:
    for metric in ("auc", "logloss"):
        new, old = map(PairedScorer(rows, metric).estimate, (after, before))
        change, negligible = lift(new, old), _NEGLIGIBLE * (-old.score if metric == "logloss" else 1)
        if change.high < -negligible:
            yield f"its {METRIC_NAMES[metric]} is {abs(new.score):.4f}, against {abs(old.score):.4f} before"


class _Auc(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, parts: Sequence[tuple[Rows, Floats]]) -> "_Auc":
        """Of the first label, with the standard error that random scores have."""
        clicks = np.concatenate([rows.clicks for rows, _ in parts])
        value = auc(np.concatenate([_first_label(logits) for _, logits in parts]), clicks)
        pairs = int(clicks.sum()) * int(len(clicks) - clicks.sum())
        return cls(value, math.sqrt((len(clicks) + 1) / (12 * pairs)) if pairs else math.inf)

    def has_collapsed_from(self, usual: "_Auc") -> bool:
        """Whether it has clearly fallen, and by over half of the way to chance."""
        is_clear = usual.value - self.value > _STANDARD_ERRORS * math.hypot(self.error, usual.error)
        return is_clear and self.value < (usual.value + 0.5) / 2 < usual.value


def lost_ranking(
    stored_auc: float, trained_on: tuple[Rows, Floats], held_out: Sequence[tuple[Rows, Floats, Floats]]
) -> Iterator[str]:
    """Rows on which the starting model is near chance, and the updated one too, have lost their meaning.

    A paired comparison cannot show this: there the update wins, by forgetting what the model knew.
    `trained_on` has the starting model's logits, and `held_out` the updated model's and then those.
    """
    before = [(rows, logits) for rows, _, logits in held_out]
    after = _Auc.of([(rows, logits) for rows, logits, _ in held_out if len(logits) == len(rows)] or before)
    # An AUC from few rows may have been luck, and an overconfident model expects too much.
    usual = _Auc(min(stored_auc, _expected_auc(_first_label(trained_on[1]))), 0)
    for expected, found, rows in (
        (usual, _Auc.of([trained_on, *before]), "the new rows"),
        (_Auc.of([trained_on]), _Auc.of(before), "the held-out rows"),
    ):
        has_recovered = after.value > min((expected.value + 0.5) / 2, 0.5 + _STANDARD_ERRORS * after.error)
        if found.has_collapsed_from(expected) and not has_recovered:
            yield (
                f"the model's AUC falls from {expected.value:.3f} to {found.value:.3f} on {rows}, and "
                f"training brings it only to {after.value:.3f}, as if labels or ids were mixed up"
            )
            return


def _expected_auc(logits: Floats) -> float:
    """If the probabilities were the true ones."""
    clicks = expit(logits)
    return auc(np.tile(logits, 2), np.repeat([1, 0], len(logits)), np.r_[clicks, 1 - clicks])


def _first_label(logits: Floats) -> Floats:
    return logits.reshape(len(logits), -1)[:, 0]
