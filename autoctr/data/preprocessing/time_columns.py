"""Finding the time columns, and the one that holds the time of the event. This comes before the split."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from autoctr.config.data import DataConfig
from autoctr.data.parsing.cells import Floats, matches
from autoctr.data.parsing.numbers import could_be_numbers
from autoctr.data.parsing.times import DAY, TimeFormat, could_be_times, detect_time_format
from autoctr.data.preprocessing.requests import names_something_lasting, suggests_request
from autoctr.data.preprocessing.roles import open_columns
from autoctr.data.preprocessing.split import follows_the_rows
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers import names
from autoctr.errors import AutoCTRError

_EVENT_WORDS = "event impression request shown served displayed viewed seen log logged"
_PLAIN_WORDS = "t time timestamp ts date datetime dt day hour week period step epoch unixtime when created"
_UNIT_WORDS = "at on ms s utc unix index idx id no num number"
_OTHER_TIME_WORDS = (
    "signup sign register registered registration join joined birth born birthday dob install upload publish "
    "published release launch expiry expires first last prev previous click clicked conversion purchase"
)
_PROBED_ROWS = 200_000
_FEWEST_REPEATS = 20
_COUNTER = TimeFormat(digits="counter")


def _has_word(name: str, words: str) -> bool:
    return not set(names.words_of(name)).isdisjoint(words.split())


def _is_named_plainly(name: str) -> bool:
    own = set(names.words_of(name)) - set(_UNIT_WORDS.split())
    return bool(own) and own <= {*_PLAIN_WORDS.split(), *_EVENT_WORDS.split()} and not suggests_request(name)


def may_hold_times(name: str, first_values: pa.Array, date_format: str | None) -> bool:
    is_long = len(first_values) > 0 and matches(first_values, r"^\d{8,19}(\.\d*)?$").mean() >= 0.9
    return _is_named_plainly(name) or could_be_times(
        first_values, date_format, digits_too=bool(is_long) or names.suggests_time(name)
    )


def find_time_columns(config: DataConfig, staged: StagedRows) -> dict[str, TimeFormat]:
    found, rows = {}, config.planned_rows
    guessable = set(open_columns(config, staged.columns)) - {config.request}
    for name in staged.columns:
        column = config.columns.get(name) or config.planned(name)
        declared = column.kind if column else None
        known = None
        if declared == "time" or name in (config.time, rows and rows.time):
            known = _format_of(config, staged, name, digits_too=True)
            if known is None and (declared == "time" or not could_be_numbers(staged.head(name))):
                raise AutoCTRError(
                    f"{staged.place(0)}: column '{name}' should hold times, but has values such as "
                    f"'{staged.head(name)[0].as_py()[:60]}'. Set data.date_format to their strptime pattern."
                )
            known = known or _COUNTER
        elif name in config.ignore:
            with suppress(AutoCTRError):  # it may be ignored because it cannot be read
                known = None if rows else _guessed(config, staged, name)
        elif not declared and name in guessable:
            known = _guessed(config, staged, name)
        elif declared in ("numeric", "categorical") and not rows and _counts_time(staged, name):
            known = None if name in (config.offset, *config.monotone) else _COUNTER
        if known is not None:
            found[name] = known
    return found


def _format_of(config: DataConfig, staged: StagedRows, name: str, *, digits_too: bool) -> TimeFormat | None:
    cells = staged.column(name)[: staged.starts[1]].compacted()
    with staged.locating_errors(name):
        return detect_time_format(cells, config.date_format, digits_too=digits_too)


def _guessed(config: DataConfig, staged: StagedRows, name: str) -> TimeFormat | None:
    """Bare numbers are times only if the name says so, or if they are in range and the rows follow them."""
    if not may_hold_times(name, staged.head(name), config.date_format):
        return None
    known = _format_of(config, staged, name, digits_too=True)
    if known is None:
        return _COUNTER if _counts_time(staged, name) else None
    if not known.digits or names.suggests_time(name) or _is_named_plainly(name):
        return known
    is_id = names.suggests_id(name) or names_something_lasting(name) or suggests_request(name)
    seconds = staged.seconds(name, known)[: staged.starts[1]]
    return known if not is_id and len(staged.head(name)) > 1 and follows_the_rows(seconds) else None


def _counts_time(staged: StagedRows, name: str) -> bool:
    """Whether numbers such as days 0 to 9 order the rows, and do not go round as a day of the week does."""
    if not (
        _is_named_plainly(name) and _has_word(name, _PLAIN_WORDS) and could_be_numbers(staged.head(name))
    ):
        return False
    numbers = staged.seconds(name, _COUNTER)[: staged.starts[1]]
    if np.isnan(numbers).all():
        return False
    first, last = np.nanmin(numbers), np.nanmax(numbers)
    goes_round = _has_word(name, "day date") and (last <= 7 or (first >= 1 and 28 <= last <= 31))
    is_calendar = _has_word(name, "day date week timestamp ts") and not _has_word(name, "hour time")
    return bool(first < last and (follows_the_rows(numbers) or (is_calendar and not goes_round)))


class _Evidence(NamedTuple):
    """That a column holds the time of the event, the strongest first."""

    is_not_of_something_else: bool  # such as a user's sign-up
    is_named_as_event: bool
    is_followed: bool
    is_named_plainly: bool


def choose_row_times(
    config: DataConfig, staged: StagedRows, times: dict[str, TimeFormat]
) -> tuple[str, Floats] | None:
    """The column that orders the rows, and its seconds."""
    if config.time or config.planned_rows:
        name = config.time or (config.planned_rows and config.planned_rows.time)
        return (name, staged.seconds(name, times[name])) if name and name in times else None
    times = {name: known for name, known in times.items() if not known.is_time_of_day}

    def tier(name: str) -> tuple[bool, bool, bool]:
        return staged.sources[0].is_joined(name), times[name] == _COUNTER, name in config.ignore

    for first in sorted(set(map(tier, times))):
        seconds = {name: staged.seconds(name, known) for name, known in times.items() if tier(name) == first}
        own = {name: one[: staged.starts[1]] for name, one in seconds.items()}
        own = {name: one for name, one in own.items() if np.isnan(one).mean() < 0.5}
        if name := _time_of_event(config, staged, own):
            return name, seconds[name]
    return None


def _time_of_event(config: DataConfig, staged: StagedRows, seconds: dict[str, Floats]) -> str | None:
    varying = {name: one for name, one in seconds.items() if np.nanmin(one) < np.nanmax(one)}
    evidence = {
        name: _Evidence(
            not _is_fixed_for_an_id(staged, one),
            _has_word(name, _EVENT_WORDS),
            follows_the_rows(one),
            _is_named_plainly(name),
        )
        for name, one in (varying or seconds).items()
        if not _has_word(name, _OTHER_TIME_WORDS)
    }
    if not (evidence and any(strongest := max(evidence.values()))):
        return None
    best = [name for name in evidence if evidence[name] == strongest]
    # A date and a timestamp of one event are no rivals, even in different zones.
    alike = [name for name in evidence if (np.abs(seconds[name] - seconds[best[0]]) > 2 * DAY).mean() < 0.05]
    if rivals := [name for name in best if name not in alike]:
        if config.split in ("auto", "time") or config.histories:
            raise AutoCTRError(
                f"Both '{best[0]}' and '{rivals[0]}' could be the time at which a row was shown. Name that "
                "column with data.time, or set data.split=random if there is none."
            )
        return None
    alike = [name for name in alike if evidence[name].is_not_of_something_else >= strongest[0]]
    return max(
        alike, key=lambda one: (round(np.isfinite(seconds[one]).mean(), 1), len(np.unique(seconds[one])))
    )


def _is_fixed_for_an_id(staged: StagedRows, seconds: Floats) -> bool:
    rows = np.flatnonzero(~np.isnan(seconds))
    rows = rows[:: len(rows) // _PROBED_ROWS + 1]
    for name in filter(names_something_lasting, staged.columns):
        codes = staged.cells(name, rows).codes
        order = np.argsort(codes, kind="stable")
        repeats = np.count_nonzero(is_repeat := np.diff(codes[order]) == 0)
        if (
            repeats >= _FEWEST_REPEATS
            and np.count_nonzero(np.diff(seconds[rows[order]])[is_repeat]) <= repeats / 1000
        ):
            return True
    return False
