"""The Pareto front of score against cost, and the elapsed time of a search."""

import math
from collections.abc import Sequence


def pareto_front(costs: Sequence[float], scores: Sequence[float]) -> list[int]:
    """The indices of the points on the front, cheapest first. Of equal points, only the first is kept."""
    front, best = [], -math.inf
    for place in sorted(range(len(costs)), key=lambda place: (costs[place], -scores[place])):
        if scores[place] > best:
            front.append(place)
            best = scores[place]
    return front


def search_clock(spans: Sequence[tuple[float, float]]) -> list[float]:
    """The end of each span, on a clock that stops while no span is running, so that pauses do not count."""
    ends, idle, busy_until = [0.0] * len(spans), 0.0, 0.0
    for place in sorted(range(len(spans)), key=spans.__getitem__):
        start, end = spans[place]
        idle += max(start - busy_until, 0)
        busy_until = max(busy_until, end)
        ends[place] = end - idle
    return ends
