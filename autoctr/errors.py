"""The errors and warnings that users can act on. Commands print each as one message, with no traceback."""

import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_MOST_NAMES_LISTED = 12
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class AutoCTRError(Exception):
    """Bad input. The message names the place, the cause and the remedy."""


class UnsuitableModelError(AutoCTRError):
    """A valid config that cannot run on this data or in this much memory."""


class DivergedError(AutoCTRError):
    """Training produced a loss or a score that is not finite."""


class AutoCTRWarning(UserWarning):
    """The work went on, but its result may not be what was meant."""


def warn(*messages: str) -> None:
    """Issue an AutoCTRWarning for each message, at the line that called into the package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("autoctr", "contextlib"):
        frame = frame.f_back
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", "")
    for message in messages:
        # With no registry of what was shown, tomorrow's rows get the warning that today's did.
        warnings.warn_explicit(plain(message), AutoCTRWarning, *place, registry=None)


def plain(text: object) -> str:
    """Without the control codes that a terminal would obey."""
    return _CONTROL.sub("?", str(text))


def first_few(names: Sequence[str]) -> str:
    hidden = len(names) - _MOST_NAMES_LISTED
    return ", ".join(names[:_MOST_NAMES_LISTED]) + (f" and {hidden} more" if hidden > 0 else "")


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them when none is near."""
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {first_few(names)}."
