"""Encoders of formats 1 and 2."""

from typing import Any

from autoctr.data.encoding.plan import FORMAT_VERSION
from autoctr.data.parsing.numbers import BY_FILE, WHOLE


def migrated_encoder(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of `encoder.json`. Format 1 has no decimal marks, but quantiles show large integers."""
    if stored["version"] > 2:
        return stored
    stored = dict(stored)
    raw_keys = stored.pop("first_release_keys", stored["version"] == 1)
    marks = {
        one["name"]: WHOLE if _are_large_integers(one["quantiles"]) else BY_FILE
        for one in stored["fields"]["numeric"]
    }
    marks |= stored.get("decimals", {})
    return stored | {"version": FORMAT_VERSION, "raw_keys": raw_keys, "decimals": marks}


def _are_large_integers(quantiles: list[float]) -> bool:
    return abs(quantiles[len(quantiles) // 2]) >= 1000 and all(one % 1 == 0 for one in quantiles)
