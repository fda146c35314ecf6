"""The errors and warnings that users can act on. Commands print each as one message, with no traceback."""

import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class AutoCTRError(Exception):
    """Bad input. The message names the place, the cause and the remedy."""


class UnsuitableModelError(AutoCTRError):
    """A valid config that cannot run on this data or in this much memory."""


class NothingNewError(AutoCTRError):
    """A warm start was given too few rows that are new to its bundle."""


class RefusedUpdateError(AutoCTRError):
    """A warm start would have harmed the model that it replaces."""


class DivergedError(AutoCTRError):
    """Training produced a loss or a score that is not finite."""


class AutoCTRWarning(UserWarning):
    """The work continued, but its result may not be what was meant."""


def warn(*messages: str) -> None:
    """Issue an AutoCTRWarning for each message, at the line that called into the package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("autoctr", "contextlib"):
        frame = frame.f_back
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "")
    for message in messages:
        # Without a registry, Python does not suppress a repeat of the warning on a later call.
        warnings.warn_explicit(plain(message), AutoCTRWarning, *place, registry=None)


def plain(text: object) -> str:
    """`text` with terminal control codes replaced."""
    return _CONTROL.sub("?", str(text))


def first_few(names: Sequence[str], limit: int = 12, separator: str = ", ") -> str:
    """Join at most `limit` names, as in "a, b and 3 more". Listed by lines, the count has its own line."""
    listed, hidden = separator.join(names[:limit]), len(names) - limit
    gap = separator if "\n" in separator else " "
    return f"{listed}{gap}and {hidden} more" if hidden > 0 else listed


def quoted(names: Iterable[str], limit: int = 12) -> str:
    return first_few([f"'{name}'" for name in names], limit)


def check_version(source: object, version: object, newest: int) -> None:
    """Refuse a stored file or folder whose format version is not one of 1 to `newest`."""
    if version not in range(1, newest + 1):
        raise AutoCTRError(f"{source} has format {version}, not known here. Upgrade autoctr.")


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them when none is near."""
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {first_few(names)}."
