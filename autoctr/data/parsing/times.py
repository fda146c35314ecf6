"""Dates and times as seconds since 1970. A time with a zone becomes UTC; one without is taken as written."""

import re
from datetime import UTC, datetime
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from autoctr.config.base import Settings
from autoctr.config.recency import duration_text, seconds_of
from autoctr.data.parsing.cells import (
    FEW_VALUES,
    CellError,
    Cells,
    Floats,
    Integers,
    Mask,
    as_keys,
    constants,
    is_empty,
    matches,
    to_numpy,
)
from autoctr.data.parsing.numbers import Numbers, is_missing, read_numbers
from autoctr.data.parsing.sql import evaluate
from autoctr.data.parsing.time_spellings import usual_spelling
from autoctr.data.parsing.zones import as_if_utc, as_written, in_utc
from autoctr.errors import AutoCTRError

TIME_PARTS = ("hour", "weekday", "weekend")
LOCAL_PARTS = ("local_hour", "local_weekday", "local_weekend")  # as written, whatever the zone
DAY = 86_400

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"(?:$|,?[ T_]+\d{1,2}:\d\d)"
_YEAR_FIRST = rf"^\d{{4}}[-/.]\d\d?[-/.]\d\d?{_CLOCK}"
_YEAR_LAST = r"^(?P<first>\d\d?)(?:[-/.](?P<second>\d\d?)[-/.]\d{4}|[-/](?P<short>\d\d?)[-/]\d\d)"
_NAMED_MONTH = rf"(?i)^(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(\d\d)?\d\d{_CLOCK}"
SEVERAL_TIMES = r"[|;\x1f]|(19|20)\d\d[-/]\d.*\D(19|20)\d\d[-/]\d"
TIME_OF_DAY = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?( [AP]M)?$"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%f %p")
_OFFSET = r" ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)$"
_NAMED_DATES = [f"{date} {year}" for year in ("%y", "%Y") for date in ("%d %b", "%d %B", "%b %d", "%B %d")]
_ORDERS = {"day_first": "%d %m", "month_first": "%m %d"}
_DIGIT_PATTERNS = ("%Y%m%d", "%y%m%d%H", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S%g")
_DIGITS = {"%Y": r"(19|20)\d\d", "%g": r"\d{3}"}
_UNIX_YEARS_1973_TO_2100 = (1e8, 4.1e9)
_SERIAL_YEARS_2000_TO_2050 = (36_526, 54_789)
_SERIAL_OF_1970 = 25_569
_PROBED_VALUES = 2000
_FEWEST_CLOCKS = 100
_STRAY_VALUES, _STRAY_SHARE = 9, 0.1  # so many different words, such as "never", may stand among times
_PART_NAMES = ("", *map(str, range(24)))
_ISO = re.compile(
    r"(19|20)\d\d-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|[+-][01]\d:[0-5]\d)?)?", re.ASCII
)

Order = Literal["day_first", "month_first"]


class TimeFormat(Settings):
    """How the training file wrote a column's times, where a single cell does not show it."""

    order: Order | None = None
    digits: str | None = None  # unix, spreadsheet, counter (no calendar, only an order), or a pattern
    pattern: str | None = None  # from data.date_format
    is_local: bool = Field(False, exclude=True)  # read the clock as written, and not in UTC

    @property
    def is_time_of_day(self) -> bool:
        return f" {self.pattern}" in _CLOCKS

    @property
    def is_counter(self) -> bool:
        return self.digits == "counter"

    def length_of(self, duration: str | float, key: str) -> float:
        """A duration from the setting `key`, in the unit of these times."""
        if self.is_counter and isinstance(duration, str):
            raise AutoCTRError(
                f"The time column holds plain numbers, whose unit is not known. Write {key} in that unit."
            )
        return seconds_of(duration)

    def length_text(self, length: float) -> str:
        return f"{length:g}" if self.is_counter else duration_text(length)

    def for_part(self, part: str) -> Self:
        return self.model_copy(update={"is_local": part in LOCAL_PARTS})

    def describe(self) -> str:
        numbers = {"unix": "Unix times", "spreadsheet": "spreadsheet date numbers"}
        if self.digits in numbers:
            return numbers[self.digits]
        if pattern := self.pattern or self.digits:
            return f"times written as {pattern}"
        return f"dates, {self.order.replace('_', ' ')}" if self.order else "dates"


def _is_written_date(values: pa.Array) -> Mask:
    is_date = matches(values, f"{_YEAR_FIRST}|{_YEAR_LAST}{_CLOCK}") | matches(values, _NAMED_MONTH)
    return is_date & ~matches(values, SEVERAL_TIMES)


def _with_patterns(values: pa.Array, patterns: list[str]) -> Floats:
    return to_numpy(evaluate("epoch(try_strptime(v, $patterns))", values, patterns=patterns))


def _with_dates(values: pa.Array, dates: list[str]) -> Floats:
    for pattern, replacement in (
        (r"^(\d+)[-/.](\w+)[-/.](\d+)[ ,T_]*", r"\1 \2 \3 "),
        (r",| ?(UTC|GMT|Z)?$", ""),
    ):
        values = pc.replace_substring_regex(values, pattern, replacement)
    # With %z among the patterns DuckDB turns 31 February into 2 March, so the offset is applied here.
    offset = pc.extract_regex(values, _OFFSET).fill_null({"sign": "+", "hours": "0", "minutes": "0"})
    hours, minutes = (to_numpy(offset.field(unit).cast("int64")) for unit in ("hours", "minutes"))
    ahead = np.where(matches(offset.field("sign"), "-"), -60, 60) * (hours * 60 + minutes)
    local = pc.replace_substring_regex(values, _OFFSET, "")
    return _with_patterns(local, [date + clock for date in dates for clock in _CLOCKS]) - ahead


def _shape_of(pattern: str) -> str:
    return "".join(_DIGITS.get(f"%{part}", r"\d\d") for part in pattern.split("%")[1:])


def _from_digits(values: pa.Array, style: str) -> Floats:
    if "%" in style:
        return np.where(matches(values, f"^{_shape_of(style)}$"), _with_patterns(values, [style]), np.nan)
    return _from_numbers(read_numbers(Cells(values, np.arange(len(values))), ".").values, style)


def _from_numbers(numbers: Floats, style: str) -> Floats:
    if style == "counter":
        return np.where(np.isfinite(numbers), numbers, np.nan)
    low, high = _UNIX_YEARS_1973_TO_2100 if style == "unix" else _SERIAL_YEARS_2000_TO_2050
    if style == "spreadsheet":
        fits = (numbers >= low) & (numbers < high)
        return np.round((np.where(fits, numbers, np.nan) - _SERIAL_OF_1970) * DAY)
    seconds = np.full(len(numbers), np.nan)
    for unit in (1, 1e3, 1e6, 1e9):
        seconds = np.where((numbers >= low * unit) & (numbers < high * unit), numbers / unit, seconds)
    return seconds


def _digit_style(values: pa.Array) -> str | None:
    for style in (*_DIGIT_PATTERNS, "unix", "spreadsheet"):
        if np.isfinite(_from_digits(values, style)).mean() >= 0.9:
            return style
    return None


def _first_two_numbers(values: pa.Array) -> tuple[Integers, Integers]:
    """The two numbers before the year in dates such as 03/04/2024. Both are 0 for other values."""
    parts = pc.extract_regex(values, _YEAR_LAST + _CLOCK)
    first, second, short = (
        pc.struct_field(parts, name).fill_null("0") for name in ("first", "second", "short")
    )
    return to_numpy(first.cast("int8")), to_numpy(pc.if_else(is_empty(second), short, second).cast("int8"))


class DateOrderCheck:
    """Notices a column whose dates show day and month only in the order that was not expected."""

    def __init__(self, known: TimeFormat) -> None:
        self._expected = None if known.pattern else known.order
        self.shown: dict[Order, tuple[int, str]] = {}  # the first row and value that prove each order

    def add(self, cells: Cells, first_row: int = 0) -> None:
        first, second = _first_two_numbers(usual_spelling(pc.utf8_trim_whitespace(cells.values)))
        proofs: dict[Order, Mask] = {"day_first": first > 12, "month_first": second > 12}
        for order, proves in proofs.items():
            if order not in self.shown and proves.any():
                row, value = cells.first(proves)
                self.shown[order] = first_row + row, value

    def raise_if_reversed(self) -> None:
        if self._expected is None or self._expected in self.shown or not self.shown:
            return
        [(order, (row, value))] = self.shown.items()
        raise CellError(
            row,
            f"the dates in this column, such as '{value}', are not {self._expected}. "
            f"Set data.date_format={order}.",
        )


def with_date_format(known: TimeFormat, date_format: str | None) -> TimeFormat:
    if date_format is None:
        return known
    return known.model_copy(update={"pattern" if "%" in date_format else "order": date_format})


def _spelling(values: pa.Array, given: TimeFormat, digits_too: bool) -> TimeFormat | None:
    values = as_keys(values)
    values = values.filter(~is_missing(values))
    if len(values) == 0:
        return None
    if given.pattern and "%Z" in given.pattern:
        values = as_if_utc(values)
    if given.pattern and np.isfinite(_with_own_pattern(values, given.pattern)).mean() >= 0.7:
        return given if digits_too or not matches(values, r"^\d+$").all() else None
    if _is_written_date(usual_spelling(values)).mean() >= 0.7:
        return TimeFormat()
    if not digits_too:
        return None
    if matches(values, TIME_OF_DAY).mean() >= 0.9:
        return _time_of_day(values)
    return TimeFormat(digits=style) if (style := _digit_style(values)) else None


def _time_of_day(values: pa.Array) -> TimeFormat | None:
    """Clocks without a date. A few are better as categories, and those of one hour are durations."""
    for pattern in map(str.strip, _CLOCKS[1:]) if len(values) >= _FEWEST_CLOCKS else ():
        if np.isfinite(seconds := _with_patterns(values, [pattern])).mean() >= 0.9:
            return TimeFormat(pattern=pattern) if np.nanmax(seconds) % DAY >= 3600 else None
    return None


def could_be_times(first_values: pa.Array, date_format: str | None, *, digits_too: bool) -> bool:
    return _spelling(first_values, with_date_format(TimeFormat(), date_format), digits_too) is not None


def _probed(cells: Cells) -> Cells:
    """Values from all over the column, one row each."""
    spread = np.linspace(0, len(cells.values) - 1, min(len(cells.values), _PROBED_VALUES)).astype(int)
    return Cells(cells.values.take(spread), np.arange(len(spread)))


def has_several_zones(cells: Cells, known: TimeFormat) -> bool:
    """Whether the times' offsets differ by more than summer time explains."""
    if known.digits:
        return False
    some = _probed(cells)
    utc, local = (_seconds(some, known.for_part(part)).values for part in ("hour", "local_hour"))
    ahead = (local - utc)[np.isfinite(local - utc)]
    return len(ahead) > 0 and round(np.ptp(ahead)) > 3600


def unreadable_times(cells: Cells, unread: Mask | None = None) -> CellError:
    if unread is None:  # some may be readable, if the column mixes spellings
        head = cells.values[:_PROBED_VALUES]
        unread = ~is_missing(cells.values)
        others = unread[: len(head)] & ~_is_written_date(usual_spelling(as_keys(head)))
        unread = np.pad(others, (0, len(unread) - len(head))) if others.any() else unread
    row, value = cells.first(unread)
    return CellError(
        row,
        f"'{value}' is not a time that can be read, like others in this column. Set data.date_format to "
        "their strptime pattern. Or list the column in data.ignore, or make it categorical in data.columns.",
    )


def detect_time_format(cells: Cells, date_format: str | None, *, digits_too: bool) -> TimeFormat | None:
    """None unless the column holds times. Bare numbers count as times only with `digits_too`."""
    given = with_date_format(TimeFormat(), date_format)
    found = _spelling(_probed(cells).values, given, digits_too)
    if found is None or found.pattern:
        return found
    found = with_date_format(found, given.order)  # kept even if no date needs it yet
    if found.digits:
        return found
    if not (year_last := matches(usual_spelling(as_keys(cells.values)), _YEAR_LAST + _CLOCK)).any():
        return found
    check = DateOrderCheck(found)
    check.add(cells)
    check.raise_if_reversed()
    if found.order is None and len(check.shown) != 1:
        row, value = cells.first(year_last)
        raise CellError(
            row,
            f"the dates in this column, such as '{value}', do not show whether day or month comes first. "
            "Set data.date_format to day_first or month_first.",
        )
    return TimeFormat(order=found.order or next(iter(check.shown)))


def _with_own_pattern(values: pa.Array, pattern: str) -> Floats:
    import duckdb

    try:
        return _with_patterns(values, [pattern])
    except duckdb.InvalidInputException as error:
        raise AutoCTRError(f"data.date_format '{pattern}' is not a strptime pattern: {error}") from None


def _from_any_digits(values: pa.Array) -> Floats:
    """Read bare numbers when training had none. One that fits two patterns, like 20101112, is missing."""
    readings = np.array([_from_digits(values, style) for style in _DIGIT_PATTERNS])  # [patterns, values]
    fits = np.isfinite(readings).sum(axis=0)
    counted = np.fmax(_from_digits(values, "unix"), _from_digits(values, "spreadsheet"))
    return np.select([fits == 1, fits == 0], [np.nansum(readings, axis=0), counted], np.nan)


def _unrecorded_order(row: int, value: str) -> CellError:
    return CellError(
        row,
        f"'{value}' may have the day or the month first, and training did not record the order of day and "
        "month, since its dates were written another way. Set data.date_format to day_first or month_first, "
        "or write the dates with the year first, as in 2024-03-01.",
    )


def _without_query(words: list[str], known: TimeFormat) -> Floats | None:
    """A request's times, if all are plain ISO 8601 or digits. A DuckDB query would take a millisecond."""
    style = None if known.is_local else known.digits
    try:
        if style != "counter" and all(map(_ISO.fullmatch, words)):
            moments = list(map(datetime.fromisoformat, words))
        elif not (style and all(word.isascii() and word.isdigit() for word in words)):
            return None
        elif "%" not in style:
            seconds = _from_numbers(np.array(list(map(float, words))), style)
            return None if np.isnan(seconds).any() else seconds
        elif all(re.fullmatch(_shape_of(style), word) for word in words):
            moments = [datetime.strptime(word, style.replace("%g", "%f")) for word in words]
        else:
            return None
    except ValueError:
        return None
    zoned = (one if one.tzinfo and not known.is_local else one.replace(tzinfo=UTC) for one in moments)
    return np.array([moment.timestamp() for moment in zoned])


def read_times(cells: Cells, known: TimeFormat) -> Numbers:
    """Seconds for each distinct value, in any spelling. Each depends on that value and on `known` alone."""
    read = _seconds(cells, known)
    if read.is_text.sum() > max(_STRAY_VALUES, _STRAY_SHARE * len(cells.values)) and not known.is_local:
        raise unreadable_times(cells, read.is_text)
    return read


def _seconds(cells: Cells, known: TimeFormat) -> Numbers:
    if len(cells.values) <= FEW_VALUES and not known.pattern:
        plain = _without_query(to_numpy(cells.values).tolist(), known)
        if plain is not None:
            return Numbers(plain, np.zeros(len(plain), bool))
    if known.digits and not (known.pattern or known.is_local) and matches(cells.values, r"^\d+$").all():
        seconds = _from_digits(cells.values, known.digits)
        if not np.isnan(seconds).any():
            return Numbers(seconds, np.zeros(len(seconds), bool))
    values = as_keys(cells.values)
    missing = is_missing(values)
    seconds = np.full(len(values), np.nan)

    def unread(pattern: str) -> Mask:
        left = np.isnan(seconds) & ~missing
        return left & matches(values, pattern) if left.any() else left

    if known.is_local and "%z" in (known.pattern or "").lower():
        values = as_written(values)
    if known.pattern and "%Z" not in known.pattern:
        seconds[:] = _with_own_pattern(values, known.pattern)
    if "%Z" not in (known.pattern or ""):
        values = as_written(usual_spelling(values)) if known.is_local else usual_spelling(values)
    values, ahead = in_utc(Cells(values, cells.codes), np.isnan(seconds))
    if known.pattern and "%Z" in known.pattern:
        seconds[:] = _with_own_pattern(values, known.pattern)
    if not known.is_counter:
        if (rows := unread(_YEAR_FIRST)).any():
            seconds[rows] = to_numpy(evaluate("epoch(try_cast(v AS TIMESTAMPTZ))", values.filter(rows)))
        if (rows := unread(_YEAR_FIRST)).any():
            seconds[rows] = _with_dates(values.filter(rows), ["%Y %m %d"])
        if (rows := unread(_NAMED_MONTH)).any():
            seconds[rows] = _with_dates(values.filter(rows), _NAMED_DATES)
        if (rows := unread(_YEAR_LAST + _CLOCK)).any():
            if known.order is None:
                first, second = _first_two_numbers(values)
                if (unsure := (first != second) & (np.maximum(first, second) <= 12)).any():
                    raise _unrecorded_order(*cells.first(unsure))
            orders = [_ORDERS[known.order]] if known.order else _ORDERS.values()
            dates = [f"{order} {year}" for year in ("%y", "%Y") for order in orders]
            seconds[rows] = _with_dates(values.filter(rows), dates)
    if not known.is_local and (rows := unread(r"^-?[\d.,]+$")).any():  # a number shows no local time
        digits = values.filter(rows)
        seconds[rows] = _from_digits(digits, known.digits) if known.digits else _from_any_digits(digits)
    seconds[np.isinf(seconds)] = np.nan
    return Numbers(seconds - ahead, np.isnan(seconds - ahead) & ~missing)


def time_part(seconds: Floats, part: str) -> Cells:
    """Hours run 0 to 23, weekdays 0 (Monday) to 6, and weekend is 0 or 1. No time gives an empty cell."""
    part = part.removeprefix("local_")
    hours = np.floor(np.nan_to_num(seconds) / 3600).astype(np.int64)
    weekdays = (hours // 24 + 3) % 7  # 1970 began on a Thursday
    numbers = hours % 24 if part == "hour" else weekdays if part == "weekday" else weekdays >= 5
    return Cells(constants(_PART_NAMES), np.where(np.isnan(seconds), 0, numbers + 1).astype(np.int8))
