"""What a command prints besides its own text: warnings, and the object of `--json`."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autoctr.errors import AutoCTRWarning

_warnings: list[str] = []  # of the running command


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Our own warnings are printed as they come, whatever Python's filters say, and kept for `--json`."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, AutoCTRWarning):
            show_other(message, category, *place, **more)
            return
        from autoctr.report.text import say_warning

        _warnings.append(str(message))
        say_warning(str(message))

    _warnings.clear()
    with warnings.catch_warnings(action="always", category=AutoCTRWarning):
        warnings.showwarning = show
        yield


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result | {"warnings": _warnings}, allow_nan=False))
