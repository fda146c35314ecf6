"""Abbreviated time zones. DuckDB would read BST as Bangladesh's time, and shift PST in summer."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import CellError, Cells, Floats, Mask, is_among, matches, texts, to_numpy

_NAMES_BY_HOURS = {
    -10: "HST",
    -9: "AKST HDT",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT COT PET",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    0: "UTC GMT UT WET",
    1: "CET MET MEZ WAT WEST",
    2: "CEST MEST MESZ EET CAT SAST",
    3: "EEST MSK EAT IDT TRT",
    5: "PKT",
    5.75: "NPT",
    7: "ICT WIB",
    8: "HKT SGT MYT PHT AWST WITA",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}
_AMBIGUOUS = {
    "AMT": "Amazon (-04:00) or Armenian time (+04:00)",
    "AST": "Atlantic (-04:00) or Arabian time (+03:00)",
    "BST": "British Summer Time (+01:00) or Bangladesh's time (+06:00)",
    "CST": "US Central (-06:00) or China's time (+08:00)",
    "GST": "Gulf (+04:00) or South Georgia's time (-02:00)",
    "IST": "India's (+05:30), Israel's (+02:00) or Ireland's time (+01:00)",
    "SST": "Samoa's (-11:00) or Singapore's time (+08:00)",
}
_CLOCK = r"\d:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?"
_ZONE = rf"(?P<clock>{_CLOCK}) ?(?P<name>[A-Za-z]{{3,4}}|UT)(?P<rest>$| \d{{4}}$)"
_AFTER_OFFSET = rf"({_CLOCK} ?[+-]\d\d:?\d\d) \(?[A-Z]{{3,4}}\)?$"


def as_if_utc(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(values, _ZONE, r"\1 UTC\3")


def as_written(values: pa.Array) -> pa.Array:
    """With any zone replaced by UTC, so that the times are read as their own clocks showed them."""
    for zone, utc in ((r"[+-]\d\d(?::?\d\d)?", "+00:00"), (r"[A-Z]\w+(?:/[\w+-]+)+", "UTC")):
        values = pc.replace_substring_regex(values, rf"({_CLOCK} ?){zone}", rf"\1{utc}")
    return as_if_utc(values)


def in_utc(cells: Cells, chosen: Mask) -> tuple[pa.Array, Floats]:
    """Replace zone names with UTC. Also return the `chosen` values' offsets in seconds, NaN if unknown."""
    values, ahead = cells.values, np.zeros(len(cells.values))
    if not (chosen := chosen & matches(values, r":\d\d.*[A-Za-z]{2}")).any():
        return values, ahead
    values = pc.replace_substring_regex(values, _AFTER_OFFSET, r"\1")
    names = pc.ascii_upper(pc.struct_field(pc.extract_regex(values, _ZONE), "name").fill_null("UTC"))
    if (unsure := chosen & is_among(names, list(_AMBIGUOUS))).any():
        row, value = cells.first(unsure)
        name = names[int(cells.codes[row])].as_py()
        raise CellError(
            row,
            f"the zone in '{value}' is ambiguous: {name} may be {_AMBIGUOUS[name]}. "
            "Replace it with its offset, or put it in a data.date_format pattern to read local times.",
        )
    known = to_numpy(pc.index_in(names, texts(list(_HOURS))).fill_null(-1))
    ahead[chosen] = np.array([*_HOURS.values(), np.nan])[known[chosen]] * 3600
    return as_if_utc(values), ahead
