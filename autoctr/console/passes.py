"""A status line for long passes over rows."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from autoctr.data.progress import reporting_to


class _StatusLine:
    def __init__(self) -> None:
        self._status: Any = None

    def __call__(self, text: str | None) -> None:
        if text and self._status:
            self._status.update(text)
        elif text:
            from autoctr.console.text import console  # slow to import, for a command such as --help

            if (screen := console(stderr=True)).is_terminal:
                self._status = screen.status(text)
                self._status.start()
        elif self._status:
            self._status.stop()
            self._status = None


def showing_passes(*, verbose: bool = True) -> AbstractContextManager[None]:
    """Only on a terminal, and gone when the pass ends."""
    return reporting_to(_StatusLine()) if verbose else nullcontext()
