"""Measuring what live events would add to the best run. A search never assumes that a scorer gets them."""

import numpy as np

from autoctr.bundle.bundle import model_of
from autoctr.config.recency import seconds_of
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.training import at_true_rate
from autoctr.features.freshness import worth_of_events
from autoctr.signals import Interruption
from autoctr.study.finishing.finisher import Finisher
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.storage.records import Freshness

_DELAY = "10m"
_MOST_ROWS = 60_000


class WorthOfEvents(Stage):
    """It reads the validation rows as the refit does, because only there do new values have their own ids."""

    def __init__(self, search: Search, finisher: Finisher) -> None:
        super().__init__(search)
        self.finisher = finisher

    def run(self, allowance: Allowance) -> None:
        search, dataset = self.search, self.runner.dataset
        plan, times = dataset.encoder.plan, dataset.valid.times
        if (
            dataset.training.split_by != "time"
            or times is None
            or plan.recency
            or not plan.clock
            or plan.clock[1].is_counter
        ):
            return
        if isinstance(search.stopped, Interruption) or not (wider := self.finisher.widen(allowance())):
            return
        assert search.selection and search.single and wider.train.times is not None
        places = np.flatnonzero(wider.train.times >= np.nanmin(times))[:_MOST_ROWS]
        rows = at_true_rate(wider.train[places], wider.training.negative_rate)
        ids = Renumbering.between(dataset.encoder.vocabularies, wider.encoder.vocabularies)
        logits = model_of(search.single).logits(ids.with_old_ids(rows, wider.schema)).reshape(len(rows), -1)
        if gain := worth_of_events(
            rows.for_label(0) if rows.label_fields else rows, logits[:, 0], seconds_of(_DELAY)
        ):
            search.selection.freshness = Freshness(delay=_DELAY, gain=gain)
