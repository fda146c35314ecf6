"""Choosing how many rows the report can score within its time limit."""

import math
import time
from collections.abc import Sequence

import numpy as np

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.data.training import spread_over
from autoctr.learners.base import Model
from autoctr.metrics.scores import is_measurable

_PROBE_ROWS = 512
_MEASURING_SECONDS = 2e-6  # for one row of one model, mostly sorting


def seconds_per_row(models: Sequence[Model], rows: Rows) -> float:
    """Estimate the time to score one row with all these models and to compute its metrics."""
    probe, total = rows[np.arange(_PROBE_ROWS) % len(rows)], 0.0
    for model in models:
        model.logits(probe[:2])  # warm up, since the first call is slower
        started = time.perf_counter()
        model.logits(probe)
        total += (time.perf_counter() - started) / _PROBE_ROWS + _MEASURING_SECONDS
    return total


def round_down(count: float) -> int:
    """Round down to one significant digit, so that a slightly slower run usually picks the same rows."""
    unit = 10 ** math.floor(math.log10(max(count, 1)))
    return int(count // unit * unit)


def sample(rows: Rows, most: int) -> Rows:
    """About `most` rows. Groups are taken whole where they are small enough for that."""
    return rows[spread_over(rows, most)]


def usable_metric(metric: Metric, rows: Rows) -> Metric:
    """Fall back to the plain AUC if no group in these rows has both classes."""
    return metric if is_measurable(metric, rows) else "auc"
