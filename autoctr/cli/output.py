"""What a command prints besides its own text: warnings, errors, and the object of `--json`."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from autoctr.errors import AutoCTRError, AutoCTRWarning, plain


@dataclass
class _Printed:
    warnings: list[str] = field(default_factory=list)
    has_json: bool = False


_printed = _Printed()  # what the running command has printed


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print each AutoCTRWarning at once, whatever Python's filters say, and keep it for `--json`."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, AutoCTRWarning):
            show_other(message, category, *place, **more)
            return
        from autoctr.console.text import say_warning

        _printed.warnings.append(str(message))
        say_warning(str(message))

    _printed.warnings.clear()
    with warnings.catch_warnings(action="always", category=AutoCTRWarning):
        warnings.showwarning = show
        yield


@contextmanager
def showing_errors(*, as_json: bool) -> Iterator[None]:
    """Turn bad input into one message. With `--json`, a command that ends early still prints an object."""
    _printed.has_json, message = False, ""
    try:
        yield
    except (AutoCTRError, OSError) as error:
        message = plain(error)
        if isinstance(error, OSError) and error.strerror:
            message = plain(f"{error.filename or 'A file cannot be read or written'}: {error.strerror}.")
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
    except SystemExit as stop:
        # Typer exits while it handles a usage error, whose class differs between its versions.
        if describe := getattr(stop.__context__, "format_message", None):
            message = describe()
        elif stop.code:
            message = "Interrupted."
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        raise
    finally:
        if as_json and message and not _printed.has_json:
            print_json({"error": message})


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result | {"warnings": _printed.warnings}, allow_nan=False))
    _printed.has_json = True
