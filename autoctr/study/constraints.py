"""The limits that a model must keep to be usable: its size and its latency."""

from collections.abc import Sequence

import numpy as np

from autoctr.config.config import Config
from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData
from autoctr.learners.base import Model
from autoctr.learners.faults import explaining_faults
from autoctr.learners.registry import learner_for
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Clock
from autoctr.study.storage.records import Entry, Outcome

LATENCY_ROWS = 100  # about one request's candidates
_TIMINGS = 7


@explaining_faults()
def latency_ms(model: Model, rows: Rows, clock: Clock) -> float:
    """The median time to score a small batch of encoded rows."""
    batch, seconds = rows[np.arange(LATENCY_ROWS) % len(rows)], []
    for _ in range(_TIMINGS):
        started = clock()
        model.raw_logits(batch)
        seconds.append(clock() - started)
    return round(1000 * float(np.median(seconds)), 3)


def untrained_costs(
    config: Config, data: TrainingData, settings: SearchConfig, clock: Clock
) -> tuple[int | None, float | None]:
    """Lower bounds on the parameters and latency, where they are limited and known before training."""
    learner = learner_for(config)
    parameters = learner.count_parameters(data.schema) if settings.max_parameters else None
    model = learner.untrained_model(data.schema, LATENCY_ROWS) if settings.max_latency_ms else None
    return parameters, None if model is None else latency_ms(model, data.valid, clock)


def excess(entries: Sequence[Entry], settings: SearchConfig) -> dict[str, float]:
    """For each limit that is set, the share by which these models together exceed it; 0 or less is within."""
    costs = {
        "max_parameters": sum(entry.parameters or 0 for entry in entries),
        "max_latency_ms": sum(entry.latency_ms or 0 for entry in entries),
    }
    return {key: cost / getattr(settings, key) - 1 for key, cost in costs.items() if getattr(settings, key)}


def is_within_limits(entries: Sequence[Entry], settings: SearchConfig) -> bool:
    return all(share <= 0 for share in excess(entries, settings).values())


def marked_if_over(entry: Entry, settings: SearchConfig) -> Entry:
    for key, share in excess([entry], settings).items():
        if share > 0:
            cost = (
                f"{entry.parameters:,} parameters" if key == "max_parameters" else f"{entry.latency_ms:g} ms"
            )
            reason = f"{cost}, and search.{key} is {getattr(settings, key):,}"
            return entry.model_copy(update={"outcome": Outcome.OVER_LIMIT, "reason": reason})
    return entry
