"""Bundles of format 1 and trials of format 2 stored no click rate. Their predictions stand in for one."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from autoctr.bundle.drift import rate_shifts
from autoctr.bundle.provenance import ClickRate, click_rates
from autoctr.data.schema import Rows
from autoctr.learners.base import Model
from autoctr.metrics.scores import label_views, row_losses, weights_of

_LOGLOSS_FACTOR, _STANDARD_ERRORS = 1.25, 3


def shifts_from_predictions(
    model: Model, metrics: Mapping[str, Any], label: str, rows: Rows
) -> Iterator[str]:
    """The model may never have been calibrated, so its logloss must have moved from the stored one too."""
    stored = metrics.get("valid") or metrics.get("valid_before_refit") or {}
    all_logits = model.logits(rows)
    labels = [(one.name, f"logloss_{one.name}", one.own(all_logits), one.rows) for one in label_views(rows)]
    for name, key, logits, own in labels or [(label, "logloss", all_logits, rows)]:
        if not (stored.get(key) and (found := click_rates(own, (name,)))):
            continue
        shares, losses = weights_of(own) / weights_of(own).sum(), row_losses(logits, own.clicks)
        logloss = shares @ losses
        chance = _STANDARD_ERRORS * np.linalg.norm(shares * (losses - logloss)) / logloss
        has_moved = abs(np.log(logloss / stored[key])) > max(np.log(_LOGLOSS_FACTOR), chance)
        predicted = ClickRate(rate=float(shares @ expit(logits)), clicks=len(own), rows=len(own))
        if has_moved and any(rate_shifts({name: predicted}, found)):
            yield f"the rate of '{name}' is {found[name].rate:.2%}, and it predicts {predicted.rate:.2%}"
