"""Flags, which programs write as 1 and 0, true and false, or yes and no."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import Cells, constants

_DIGITS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), "1"),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off"), "0"),
}
_CERTAIN = {"0", "1", "false", "true", "no", "yes", ""}  # single letters may be codes of their own


def flag_digit(key: str) -> str | None:
    return _DIGITS.get(key.lower())


def are_flags(keys: pa.Array) -> bool:
    return len(keys) <= 2 * len(_CERTAIN) and {key.lower() for key in keys.to_pylist()} <= _CERTAIN


def flag_places(keys: Collection[str]) -> dict[str, int]:
    """Where 1 and 0 are among `keys`. Empty unless they are a flag's, with at most one other word."""
    digits = [flag_digit(key) for key in keys]
    places = {digit: place for place, digit in enumerate(digits) if digit}
    is_flag = len(places) + digits.count(None) == len(keys) and digits.count(None) - ("" in keys) <= 1
    return places if is_flag else {}


def as_flags(cells: Cells) -> Cells:
    """With each flag written as 1 or 0. Other values stay."""
    places = pc.index_in(pc.utf8_lower(cells.keys.values), constants(tuple(_DIGITS)))
    digits = constants(tuple(_DIGITS.values())).take(places)
    return cells.keys.renamed(pc.coalesce(digits, cells.keys.values))
