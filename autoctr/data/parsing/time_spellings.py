"""Rewriting the times of common programs as a date, a clock and a zone, which is what `times` reads."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import FEW_VALUES, matches, texts, to_numpy

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NEEDS_NOTHING = (
    r"^[\d.]*$|^[\da-f]*$|^\d+[-/.]\d+[-/.]\d+([T ]\d\d?:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?$"
)
_DAY = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
# In order. Each pattern means the same to Python and to Arrow.
_REWRITES = (
    ("[ \u202f]{2,}|\u202f", " "),
    (r"^\[(.*:\d\d.*)\]$", r"\1"),  # [01/Mar/2024:00:05:28 +0000]
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(?i)(\d)(?:st|nd|rd|th)\b(?: of)?", r"\1"),
    (r"(?i)(\d),? at (\d)", r"\1 \2"),
    (rf"(?i)\b{_MONTH}t?\.? ", r"\1 "),  # Sept. 1
    # Dates
    (rf"(?i)^({_MONTH} \d\d?) (\d\d:\d\d.*) (\d{{4}})$", r"\1 \4 \3"),  # Mar 1 00:05:28 CET 2024
    (rf"(?i)^(\d\d?)[/.]?{_MONTH}[/.]?(\d{{4}}|\d\d)(?:[: ]|$)", r"\1 \2 \3 "),  # 01/Mar/2024:00:05:28
    (rf"(?i)^(\d{{4}})[-/ ]{_MONTH}[-/ ](\d\d?)\b", r"\3 \2 \1"),
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?", r"\1-\2-\3 "),
    (rf"^{_DAY}[T_ ]([0-2]\d):?([0-5]\d):?([0-5]\d)", r"\1-\2-\3 \4:\5:\6"),  # 20240301T000528Z
    (rf"^{_DAY}[T ]([0-2]\d):?([0-5]\d)", r"\1-\2-\3 \4:\5"),
    # Clocks
    (r"^(\d+[-/.]\w+[-/.]\d+)[T _-]([0-2]?\d)[.-]([0-5]\d)[.-]([0-5]\d)", r"\1 \2:\3:\4"),  # 12.05.28
    (r"^(\d{4}-\d\d-\d\d)[T _-]([01]\d|2[0-3])$", r"\1 \2:00"),
    (r"(\d:\d\d:\d\d)[,:](\d{3})", r"\1.\2"),  # 00:05:28,123
    (r"(:\d\d\.\d{6})\d+", r"\1"),
    (r"(?i)(:[\d.]+) ?([ap])\.?m\b\.?", r"\1 \2M"),
    # Zones
    (r"(:[\d.]+(?: [AaPp]M)?) ?(?:GMT|UTC) ?([+-]\d)", r"\1 \2"),  # GMT+0100
    (r"(:.*(?:Z|[+-]\d\d:?\d\d))(?:\[.*\]| \(.*\)| [A-Z+-]\w+(?: m=.*)?)$", r"\1"),  # +01:00[Europe/Paris]
    (r"(:[\d.]+)\[([\w/]+)\]$", r"\1 \2"),
    (r" \+(\d(?::\d\d)?)$", r" +0\1"),
    (r" -(\d(?::\d\d)?)$", r" -0\1"),
    (r"(:[\d.]+(?: [AaPp]M)? ?[+-]\d\d)$", r"\1:00"),
    (r" $", ""),
)
_COMPILED = [(re.compile(pattern, re.ASCII), new) for pattern, new in _REWRITES]
_LONGEST = 100  # no time is longer, and Python's patterns would be slow on a long text


def _rewritten(word: str) -> str:
    for pattern, new in _COMPILED if len(word) <= _LONGEST else ():
        word = pattern.sub(new, word)
    return word


def usual_spelling(values: pa.Array) -> pa.Array:
    if len(values) <= FEW_VALUES:  # Arrow compiles a pattern on every call
        return texts([one if re.match(_NEEDS_NOTHING, one) else _rewritten(one) for one in to_numpy(values)])
    unusual = ~matches(values, _NEEDS_NOTHING) & (to_numpy(pc.utf8_length(values)) <= _LONGEST)
    if not unusual.any():
        return values
    own = values.filter(unusual)
    for pattern, new in _REWRITES:
        if matches(own, pattern).any():  # far quicker than replacing
            own = pc.replace_substring_regex(own, pattern, new)
    return pc.replace_with_mask(values, unusual, own)
