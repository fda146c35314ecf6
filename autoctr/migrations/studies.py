"""Studies of formats 1 and 2."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from autoctr.config.config import blend_of, build_config
from autoctr.errors import AutoCTRError
from autoctr.migrations.releases import shipped_with
from autoctr.space.shipped import Shipped

_RERUN_LABEL = re.compile(r"(?:([\d,]+) rows)?(?:, )?(?:seed \+(\d+))?")
_DISCARD_SENTENCES = {  # the two that lead to a retry
    "its process was killed or fell silent": "LOST",
    "its worker had to stop": "WORKER_STOPPED",
}


def migrated_study(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of `study.json`. Its version stays until a search resumes it, and so completes it."""
    if stored["version"] > 2:
        return stored
    stored = _with_reruns_described(stored)
    if (summary := stored.get("summary")) and not summary.get("model"):
        summary["model"] = _best_model(summary)
    return {"plan": {"derive_as": 2}} | stored


def possibly_shipped(version: int) -> Iterator[Shipped]:
    """What a study that does not say so may have begun with. One of format 2 may have begun in format 1."""
    for earlier in range(version, 0, -1):
        yield Shipped(**shipped_with(earlier))


def discard_name(attributes: Mapping[str, Any]) -> str | None:
    """Format 1 stored only a sentence on why a trial was discarded."""
    return _DISCARD_SENTENCES.get(str(attributes.get("reason")))


def _with_reruns_described(value: Any) -> Any:
    """Format 1 described a rerun only by its label. Format 2 could distil a blend."""
    if isinstance(value, list):
        return list(map(_with_reruns_described, value))
    if not isinstance(value, dict):
        return value
    if value.get("is_distilled"):
        return value | {"variant": "distilled"}
    if "outcome" in value and (label := _RERUN_LABEL.fullmatch(str(value.get("rerun")))):
        return {"rerun_rows": (label[1] or "0").replace(",", ""), "rerun_seed": label[2] or 0} | value
    return {key: _with_reruns_described(item) for key, item in value.items()}


def _best_model(summary: dict[str, Any]) -> dict[str, Any]:
    blend = summary["ensemble"]
    if not (blend and blend["is_taken"]):
        blend = {"members": [summary["finalists"][0]["run"]], "weights": [1.0]}
    members, weights = blend["members"], blend["weights"]
    configs = []
    for member in members:
        try:
            configs.append(build_config(member["config"]))
        except AutoCTRError:  # its block is not registered, which only those who build the config must hear
            config = member["config"]
            break
    else:
        config = blend_of(configs, weights).to_document()
    return {
        "config": config,
        "members": members,
        "weights": weights,
        "metrics": summary["best"],
    } | {cost: sum(member[cost] or 0 for member in members) for cost in ("parameters", "latency_ms")}
