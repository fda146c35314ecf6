"""Configs and spaces of formats 1 and 2."""

from functools import cache
from typing import Any, TypeVar

from autoctr.config.defaults import Defaults, changed_since, with_defaults
from autoctr.config.document import Section
from autoctr.errors import warn
from autoctr.migrations.releases import defaults_of

Config = TypeVar("Config", bound=Any)  # its module imports this one

_REMOVED_SEARCH_KEYS: dict[str, str] = {  # and what to do instead
    "distill": "To train a network that imitates a blend, set model.teacher.",
}


@cache
def _changed_defaults(version: int) -> Defaults:
    return changed_since(defaults_of(version))


def migrated_config(config: Config) -> Config:
    """It keeps the defaults of its format, so that it still gives the same model."""
    if config.version > 2:
        return config
    kept = with_defaults(config, _changed_defaults(config.version))
    today = type(config).model_fields["version"].default
    return kept.model_copy(update={"version": today})


def with_plan_to_derive(document: Section) -> Section:
    """These formats stored a fingerprint and no plan. `plans` derives it once the rows are there."""
    data = document.get("data")
    if document.get("version") not in (1, 2) or not (isinstance(data, dict) and data.get("fingerprint")):
        return document
    data = Section({"plan": {"derive_as": 2}} | data, Section(data).origins)
    return Section(document | {"data": data}, document.origins)


def migrated_layer(layer: Section) -> Section:
    """One document of a space."""
    if not isinstance(search := layer.get("search"), dict):
        return layer
    removed = search.keys() & _REMOVED_SEARCH_KEYS.keys()
    warn(*(f"search.{key} is gone, so remove it. {_REMOVED_SEARCH_KEYS[key]}" for key in removed))
    return Section(layer | {"search": Section(search).without(*removed)}, layer.origins)
