"""What a space takes from autoctr itself. A study stores it, so that no later release changes its space."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from autoctr.config.defaults import Defaults, changed_since, with_defaults
from autoctr.config.document import Section
from autoctr.config.presets import expand_preset

Built = TypeVar("Built")


class Shipped(BaseModel):
    """Whatever is not here is as this release has it."""

    spaces: dict[str, dict[str, Any]] = {}
    presets: dict[str, dict[str, Any]] = {}
    defaults: Defaults = {}

    @cached_property
    def _changed_defaults(self) -> Defaults:
        return changed_since(self.defaults)

    def expanded(self, document: Mapping[str, Any]) -> Section:
        return expand_preset(document, self.presets)

    def completed(self, settings: Built) -> Built:
        return with_defaults(settings, self._changed_defaults)
