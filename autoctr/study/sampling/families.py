"""Fitting a search to its data and budget: the rows of a trial, the first trials, and the next family."""

import math
from statistics import median

from autoctr.config.config import Config
from autoctr.config.train import Metric, TrainConfig
from autoctr.space.nodes import OneOf
from autoctr.space.settings import SearchConfig
from autoctr.study.storage.records import Entry, ranked

_FEWEST_TRIAL_ROWS, _TRIAL_ROWS_PER_SECOND, _UNTIMED_TRIAL_ROWS = 150_000, 200, 1_000_000
_STEPS_PER_EPOCH = 64
_PAIR_CELLS = 12_000_000  # rows times pairs, in a first trial


def trial_rows(settings: SearchConfig, rows: int, seconds: float | None) -> int | None:
    """How many training rows each trial gets, or None for all. Over half of them would save too little."""
    if settings.trial_rows == "auto":
        wanted = (
            max(_FEWEST_TRIAL_ROWS, int(seconds * _TRIAL_ROWS_PER_SECOND)) if seconds else _UNTIMED_TRIAL_ROWS
        )
        return wanted if 2 * wanted < rows else None
    return None if settings.trial_rows == "all" or settings.trial_rows >= rows else settings.trial_rows


def sized(config: Config, rows: int) -> Config:
    """A starting config with a batch size (unless it has its own) and as many pairs as suit the rows."""
    if config.model.kind == "network" and config.train.batch_size == TrainConfig().batch_size:
        config = config.with_training(
            batch_size=2 ** min(max(round(math.log2(rows / _STEPS_PER_EPOCH)), 8), 12)
        )
    if config.model.kind != "ensemble" and (statistics := config.model.statistics):
        statistics = statistics.model_copy(update={"pairs": min(statistics.pairs, _PAIR_CELLS // rows + 1)})
        config = config.model_copy(
            update={"model": config.model.model_copy(update={"statistics": statistics})}
        )
    return config


def next_family(families: OneOf, trials: list[Entry], metric: Metric, *, by_time: bool) -> str:
    """The family furthest below its due: half of the budget for the leading one, a quarter for the next...

    Without a time budget trials are counted instead of seconds, which keeps a search repeatable.
    """
    leaders = list(dict.fromkeys(entry.family for entry in ranked(trials, metric)))
    # A family whose trials are refused or pruned at once would otherwise get nearly every turn.
    least = median([entry.seconds for entry in trials if entry.has_model] or [0]) / 2 + 0.01

    def overspent(family: str) -> float:
        spent = sum(max(one.seconds, least) if by_time else 1 for one in trials if one.family == family)
        return float(spent * 2 ** (leaders.index(family) if family in leaders else len(leaders)))

    return str(min(families.options, key=overspent))
