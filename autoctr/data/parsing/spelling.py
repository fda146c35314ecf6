"""One spelling for keys that formats write differently: UUIDs, times, accents and padded numbers."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import FEW_VALUES, matches, may_contain, to_numpy
from autoctr.data.parsing.sql import evaluate

_UUID = r"(?i)\b([\da-f]{8})-([\da-f]{4})-([\da-f]{4})-([\da-f]{4})-([\da-f]{12})\b"
_UUID_END = r"-[\da-fA-F]{4}-[\da-fA-F]{12}"
_ZONED_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?[+-]\d\d:\d\d$"
_TIME_REWRITES = (
    (r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:\.\d+)?)(?:Z| UTC|\+00(?::?00)?)?($|\x1f)", r"\1 \2\3"),
    (r"(\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)($|\x1f)", r"\1\2\3"),
    (r"(\d{4}-\d\d-\d\d) 00:00:00($|\x1f)", r"\1\2"),
)


def have_one_spelling(words: Sequence[str]) -> bool:
    """A quick test that `common_spelling` leaves these as they are."""
    joined = " ".join(words)
    return (
        joined.isascii()
        and ":" not in joined
        and "." not in joined
        and not ("-" in joined and re.search(_UUID_END, joined))
    )


def common_spelling(keys: pa.Array, are_numbers: bool) -> pa.Array:
    if len(keys) <= FEW_VALUES and have_one_spelling(to_numpy(keys).tolist()):
        return keys
    if may_contain(keys, b"-") and (uuids := matches(keys, _UUID)).any():
        is_alone = to_numpy(pc.binary_length(keys)) == 36
        digits = pc.replace_substring_regex(keys, _UUID, r"\1\2\3\4\5")
        keys = pc.if_else(uuids & is_alone, pc.ascii_lower(digits), digits)
    if may_contain(keys, b":") and matches(keys, r"\d\d:\d\d:\d\d").any():
        if (zoned := matches(keys, _ZONED_TIME)).any():
            in_utc = evaluate("coalesce(try_cast(v AS TIMESTAMPTZ)::VARCHAR, v)", keys.filter(zoned))
            keys = pc.replace_with_mask(keys, zoned, in_utc.cast(keys.type))
        for pattern, replacement in _TIME_REWRITES:
            keys = pc.replace_substring_regex(keys, pattern, replacement)
    if pc.all(pc.string_is_ascii(keys)).as_py() is False:
        keys = pc.utf8_normalize(keys, "NFD")  # macOS writes an accent apart from its letter
    if are_numbers:
        keys = pc.replace_substring_regex(keys, r"^(-?\d+\.\d*[1-9])0+$", r"\1")
    return keys
