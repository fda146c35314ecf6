"""The errors that users can act on. Commands print them as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES_LISTED = 12


class AutoCTRError(Exception):
    """Bad input. The message names the place, the cause and the remedy."""


class UnsuitableModelError(AutoCTRError):
    """A valid config that cannot run on this data or in this much memory."""


class DivergedError(AutoCTRError):
    """Training produced a loss or a score that is not finite."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them when none is near."""
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    hidden = len(names) - _MOST_NAMES_LISTED
    more = f" and {hidden} more" if hidden > 0 else ""
    return f"Choose from: {', '.join(names[:_MOST_NAMES_LISTED])}{more}."
