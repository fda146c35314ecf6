"""Gathering a space's mistakes, so that one run lists them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from autoctr.config.document import Section, SettingError
from autoctr.errors import AutoCTRError, first_few

_MOST_LISTED = 30
Built = TypeVar("Built")


class Mistakes:
    def __init__(self) -> None:
        self._found: dict[str, AutoCTRError] = {}
        self.has_gaps = False  # invalid parts were dropped, so later errors may only follow from that

    def add(self, error: AutoCTRError) -> None:
        if not self.has_gaps or (isinstance(error, SettingError) and error.is_standalone):
            self._found.setdefault(str(error), error)

    def take(self, other: "Mistakes") -> bool:
        """Add the mistakes of `other`, and return whether it had any."""
        self._found |= other._found
        return bool(other._found)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except AutoCTRError as error:
            self.add(error)

    def build(self, build: Callable[[Section], Built], document: Section) -> Built | None:
        """Validation stops at a document's first mistake. Drop that key and repeat, to find them all."""
        is_first = True
        while True:
            try:
                built = build(document)
                return built if is_first else None
            except SettingError as error:
                if is_first or error.is_standalone:
                    self.add(error)
                is_tag = error.path[-1:] in (("block",), ("kind",))  # its siblings mean nothing without it
                rest = _without(document, error.path[:-1] if is_tag else error.path)
            if repr(rest) == repr(document):
                return None
            document, is_first = rest, False

    def raise_if_any(self, name: str) -> None:
        if len(self._found) == 1:
            raise next(iter(self._found.values()))
        if self._found:
            lines = first_few([*self._found], _MOST_LISTED, "\n  ")
            raise AutoCTRError(f"{name} has {len(self._found)} mistakes:\n  {lines}")


def _without(value: Any, path: Sequence[str]) -> Any:
    """A list keeps its length, so that its other items keep their places."""
    if isinstance(value, list) and len(path) > 1:
        return [_without(item, path[1:]) if str(n) == path[0] else item for n, item in enumerate(value)]
    if not (path and isinstance(value, Mapping) and path[0] in value):
        return value
    section, inner = Section(value), _without(value[path[0]], path[1:])
    if repr(inner) == repr(value[path[0]]):
        return section.without(path[0])
    section[path[0]] = inner
    return section
