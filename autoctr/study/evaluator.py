"""Comparing models on one fixed set of validation rows, whatever each was trained on."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.data.training import MOST_VALIDATION_ROWS, spread_over
from autoctr.learners.base import Fit
from autoctr.metrics.paired import Estimate, PairedScorer, paired_difference
from autoctr.metrics.scores import groups_of, is_measurable, score_of_logits

BEYOND_LUCK = 2.0  # paired standard errors


class Evaluator:
    def __init__(self, valid: Rows, metric: Metric) -> None:
        self.metric, self._places = metric, spread_over(valid, MOST_VALIDATION_ROWS)
        self.rows = valid[self._places]

    @cached_property
    def within_requests(self) -> Metric | None:
        """The AUC within requests, if there are any. A search by overall AUC misses much of their order."""
        if self.metric != "auc" or self.rows.requests is None:
            return None
        metric: Metric = "group_auc" if groups_of(self.rows, "request_auc") is None else "request_auc"
        return metric if is_measurable(metric, self.rows) else None

    def own_logits(self, result: Fit) -> NDArray[np.float64]:
        """The fit's logits on `rows`. A model that trained on a sample was validated on only those."""
        return self.select(result.logits)

    def select(self, logits: NDArray[np.float64]) -> NDArray[np.float64]:
        return logits if len(logits) == len(self.rows) else logits[self._places]

    def score(self, logits: NDArray[Any]) -> float:
        return score_of_logits(logits, self.rows, self.metric)

    def blend_score(self, logits: NDArray[Any]) -> float:
        within = self.within_requests
        return self.score(logits) + (score_of_logits(logits, self.rows, within) if within else 0)

    def gain(
        self, logits: NDArray[Any], over: NDArray[Any], metric: Metric | None = None
    ) -> tuple[float, float]:
        return paired_difference(logits, over, self.rows, metric or self.metric)

    def estimate(self, *runs: NDArray[Any]) -> Estimate:
        """The mean score of these runs' logits, with its sampling error."""
        scores, influences, freedom = zip(
            *map(PairedScorer(self.rows, self.metric).estimate, runs), strict=True
        )
        return Estimate(float(np.mean(scores)), np.mean(influences, axis=0), freedom[0])
