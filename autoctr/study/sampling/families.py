"""Sharing the budget among the model families of a space."""

from statistics import median

from autoctr.config.train import Metric
from autoctr.metrics.scores import score_of
from autoctr.space.nodes import OneOf
from autoctr.study.storage.records import Entry, ranked

_NEAR = 0.01  # of the best score; each such gap halves a family's share once more
_MOST_HALVINGS = 3  # for the gap


def next_family(families: OneOf, trials: list[Entry], metric: Metric, *, by_time: bool) -> str:
    """The family furthest below its share: the leading one gets half of the budget, the next a quarter...

    One that is far behind gets less. Without a time budget trials are counted instead of seconds, which
    keeps a search repeatable.
    """
    scores = {one.family: score_of(one.valid, metric) for one in reversed(ranked(trials, metric))}
    leaders = sorted(scores, key=lambda family: -scores[family])
    # A family whose trials are refused or pruned at once would otherwise get nearly every trial.
    least = median([entry.seconds_to_repeat for entry in trials if entry.has_model] or [0]) / 2 + 0.01

    def halvings(family: str) -> float:
        if family not in scores:
            return len(leaders)
        best = scores[leaders[0]]
        return leaders.index(family) + min((best - scores[family]) / (_NEAR * abs(best) or 1), _MOST_HALVINGS)

    def overspent(family: str) -> float:
        own = [one.seconds_to_repeat for one in trials if one.family == family]
        if not by_time:
            return float(len(own) * 2 ** halvings(family))
        # An untried family may be dear, so it waits until the leading one has had a few trials.
        return float((sum(max(seconds, least) for seconds in own) or least) * 2 ** halvings(family))

    return str(min(families.options, key=overspent))
