"""How a search went: its clock, and the trials that no other beats on both score and cost."""

import math
from collections.abc import Sequence


def pareto_front(costs: Sequence[float], merits: Sequence[float]) -> list[int]:
    """The places of the points on the front, cheapest first. Of equal points, the first stands for all."""
    front, best = [], -math.inf
    for place in sorted(range(len(costs)), key=lambda place: (costs[place], -merits[place])):
        if merits[place] > best:
            front.append(place)
            best = merits[place]
    return front


def search_clock(spans: Sequence[tuple[float, float]]) -> list[float]:
    """When each span ends, on a clock that runs only while some span does. So a pause is not counted."""
    ends, idle, busy_until = [0.0] * len(spans), 0.0, 0.0
    for place in sorted(range(len(spans)), key=spans.__getitem__):
        start, end = spans[place]
        idle += max(start - busy_until, 0)
        busy_until = max(busy_until, end)
        ends[place] = end - idle
    return ends
