"""Sharing the budget among the model families of a space."""

from statistics import median

from autoctr.config.train import Metric
from autoctr.metrics.scores import score_of
from autoctr.space.nodes import OneOf
from autoctr.study.storage.records import Entry, ranked

_NEAR = 0.004  # of the best score; each such gap halves a family's share
_MOST_HALVINGS = 4


def next_family(families: OneOf, trials: list[Entry], metric: Metric, *, by_time: bool) -> str:
    """The family that would be furthest below its share after one more trial, so cheap ones come first.

    Families that score alike have equal shares, since a small lead may be luck. Without a time budget trials
    are counted instead of seconds, which keeps a search repeatable.
    """
    scores = {one.family: score_of(one.valid, metric) for one in reversed(ranked(trials, metric))}
    best = max(scores.values(), default=0)
    whole = [entry for entry in trials if entry.has_model]
    # A family whose trials are refused or pruned at once would otherwise get nearly every trial.
    least = median([entry.seconds_to_repeat for entry in whole] or [0]) / 2 + 0.01

    def spent(family: str) -> float:
        own = [max(one.seconds_to_repeat, least) for one in trials if one.family == family]
        if not by_time:
            return len(own) + 1
        known = [one.seconds_to_repeat for one in whole if one.family == family]
        # An untried family may be dear.
        return sum(own) + (min(known) if known else max((one.seconds for one in whole), default=least))

    def halvings(family: str) -> float:
        if family not in scores:
            return _MOST_HALVINGS / 2
        return min((best - scores[family]) / (_NEAR * abs(best) or 1), _MOST_HALVINGS)

    return str(min(families.options, key=lambda family: spent(family) * 2 ** halvings(family)))
