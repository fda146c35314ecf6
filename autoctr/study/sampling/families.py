"""Sharing the budget among the model families of a space."""

from statistics import median

from autoctr.config.train import Metric
from autoctr.space.nodes import OneOf
from autoctr.study.storage.records import Entry, ranked


def next_family(families: OneOf, trials: list[Entry], metric: Metric, *, by_time: bool) -> str:
    """The family furthest below its share: the leading one gets half of the budget, the next a quarter...

    Without a time budget trials are counted instead of seconds, which keeps a search repeatable.
    """
    leaders = list(dict.fromkeys(entry.family for entry in ranked(trials, metric)))
    # A family whose trials are refused or pruned at once would otherwise get nearly every trial.
    least = median([entry.seconds for entry in trials if entry.has_model] or [0]) / 2 + 0.01

    def overspent(family: str) -> float:
        spent = sum(max(one.seconds, least) if by_time else 1 for one in trials if one.family == family)
        return float(spent * 2 ** (leaders.index(family) if family in leaders else len(leaders)))

    return str(min(families.options, key=overspent))
