"""The limits that a model must keep to be usable."""

from collections.abc import Sequence

from autoctr.space.settings import SearchConfig
from autoctr.study.storage.records import Costs, Entry, Outcome, total_costs

_WORDS = {
    "parameters": "{:,} parameters",
    "megabytes": "{:.4g} MB",
    "latency_ms": "{:g} ms",
    "request_ms": "{:g} ms a request",
}


def excess(models: Sequence[Costs], settings: SearchConfig) -> dict[str, float]:
    """For each limited cost, the share by which these models together are over; 0 or less is within."""
    if not (limits := settings.limits):
        return {}
    total = total_costs(models)
    return {key: (getattr(total, key) or 0) / limit - 1 for key, limit in limits.items()}


def is_within_limits(models: Sequence[Costs], settings: SearchConfig) -> bool:
    return all(share <= 0 for share in excess(models, settings).values())


def why_over(models: Sequence[Costs], settings: SearchConfig) -> str | None:
    for key, share in excess(models, settings).items():
        if share > 0:
            cost = _WORDS[key].format(getattr(total_costs(models), key))
            return f"{cost}, and search.max_{key} is {settings.limits[key]:,}"
    return None


def marked_if_over(entry: Entry, settings: SearchConfig) -> Entry:
    reason = why_over([entry], settings)
    return entry.model_copy(update={"outcome": Outcome.OVER_LIMIT, "reason": reason}) if reason else entry


def share_that_fits(costs: Costs, least: Costs, settings: SearchConfig) -> float:
    """How much of what training added to the `least` costs is within the limits."""
    floors, whole = excess([least], settings), excess([costs], settings)
    return min((-floors[key] / (over - floors[key]) for key, over in whole.items() if over > 0), default=1)
