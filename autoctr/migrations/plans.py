"""The plan that formats 1 and 2 did not store, derived from the rows by their rules of inference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.config.plan import ColumnPlan, DataPlan, RowPlan
from autoctr.config.reading import Reading
from autoctr.data.fingerprint import content_digest, hashed_settings, short_hash
from autoctr.data.joins.reading import SideSource
from autoctr.data.parsing.cells import Floats, Mask, as_keys, matches
from autoctr.data.parsing.numbers import is_missing
from autoctr.data.parsing.times import TimeFormat, could_be_times, detect_time_format
from autoctr.data.preprocessing.roles import history_targets
from autoctr.data.preprocessing.split import TEST, TRAIN, VALID
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.formats import open_file
from autoctr.data.readers.source import Source
from autoctr.data.readers.streams import explaining_errors
from autoctr.migrations.column_rules import ColumnRules, is_named_like_time

_KEYS_OF_FORMAT_1 = (
    "format encoding separator header skip_lines decimal date_format skip_bad_rows simulated_rows label "
    "positive negative positive_from negative_up_to columns ignore weight group time crosses histories "
    "min_count max_size split valid_share test_share negative_rate seed"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(\d+[-/.]\d+[-/.]\d+|([a-z]{{3}},? )?(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(\d\d)?\d\d)"
    r"($|,?[ T_]+\d\d?:\d\d)"
)
_UNREAD_ENDING = r"\]$|:\d\d,\d|GMT[+-].*\)$| m="
_COLUMN_KEYS_OF_FORMAT_1 = "kind min_count max_size hash_buckets separator length target"


def recognised(
    config: DataConfig, fingerprint: str, sources: Mapping[str, Source], sides: Sequence[SideSource]
) -> DataConfig:
    """The config with today's `fingerprint`, if its own is what format 1 computed for the same log."""
    if not (config.plan and config.plan.derive_as) or config.fingerprint in (None, fingerprint):
        return config
    changed, everything = hashed_settings(config, sides), config.model_dump(mode="json")
    everything["columns"] = {
        name: {key: column[key] for key in _COLUMN_KEYS_OF_FORMAT_1.split()} | changed["columns"][name]
        for name, column in everything["columns"].items()
    }
    settings: dict[str, Any] = {key: everything[key] for key in _KEYS_OF_FORMAT_1.split()}
    settings |= {key: value for key, value in changed.items() if key not in settings}
    contents = {name: content_digest(source, config.ignore) for name, source in sources.items()}
    if config.fingerprint != short_hash([settings, contents]):
        return config
    plan = DataPlan(derive_as=1, raw_keys=True, reading=_reading_of_format_1(config, sources["train"]))
    return config.model_copy(update={"fingerprint": fingerprint, "plan": plan})


def _reading_of_format_1(config: DataConfig, source: Source) -> Reading | None:
    """Every quote enclosed a cell, and libffm and Vowpal Wabbit lines were split into columns."""
    for path in source.files[:1]:
        with explaining_errors(path):
            reader = open_file(path, config.reading, ReaderHints(label=config.first_label))
        if type(reader).__module__.endswith((".csv", ".libffm", ".vw")) and config.format in (None, "csv"):
            return Reading(format="csv", quoting=config.quoting is not False)
    return None


def with_row_plan(
    config: DataConfig, staged: StagedRows, labels: NDArray[np.int8], given: NDArray[np.int8]
) -> DataConfig:
    """The first step, before the split. `given` holds each row's part according to its file."""
    if not (config.plan and (version := config.plan.derive_as)):
        return config
    times = _time_columns(config, staged, version)
    clock, seconds = _clock(config, staged, times)
    rows = RowPlan(split=_split(config, seconds, labels, given, version), time=clock)
    columns = {name: ColumnPlan(kind="time") for name, known in times.items() if not known.is_counter}
    return config.model_copy(
        update={"plan": config.plan.model_copy(update={"rows": rows, "columns": columns})}
    )


def with_column_plans(config: DataConfig, staged: StagedRows, used: Mask, trains: Mask) -> DataConfig:
    """The second step, which completes the plan."""
    if not (config.plan and (version := config.plan.derive_as)):
        return config
    rules, columns = ColumnRules(config, staged, used, trains, version), {}
    for name in staged.columns:
        with staged.locating_errors(name):
            if name in _unread(staged, version):
                columns[name] = ColumnPlan(kind="ignored", reason="not read when this was first trained")
            elif not _has_role(config, name) and (planned := rules.plan(name)):
                columns[name] = planned
    plan = config.plan.model_copy(update={"columns": columns, "derive_as": None})
    return config.model_copy(update={"plan": plan})


def _has_role(config: DataConfig, name: str) -> bool:
    return name in (*config.labels, config.weight, config.impressions, config.position, *config.ignore)


def _unread(staged: StagedRows, version: int) -> set[str]:
    """Format 1 read no columns from the names of folders, and no keys that the first file lacks."""
    source = staged.sources[0]
    own = {name for name in staged.columns if not source.is_joined(name)}
    return own - set(source.parts[0].columns) if version == 1 else set()


def _time_columns(config: DataConfig, staged: StagedRows, version: int) -> dict[str, TimeFormat]:
    found, others = {}, {*config.columns, *history_targets(config), *_unread(staged, version)}
    for name in staged.columns:
        required = name == config.time or (name in config.columns and config.columns[name].kind == "time")
        digits_too = required or is_named_like_time(name)
        if required or (
            not (_has_role(config, name) or name in others)
            and could_be_times(staged.head(name), config.date_format, digits_too=digits_too)
        ):
            cells = staged.column(name)[: staged.starts[1]].compacted()
            with staged.locating_errors(name):
                known = detect_time_format(cells, config.date_format, digits_too=digits_too)
            if required or (known and _was_read(staged.head(name), known)):
                found[name] = known or TimeFormat(digits="counter")
    return found


def _was_read(head: pa.Array, known: TimeFormat) -> bool:
    """Those formats knew fewer spellings of times."""
    if known.digits or known.pattern:
        return not known.is_time_of_day
    head = as_keys(head).filter(~is_missing(head))
    return bool((matches(head, _DATE) & ~matches(head, _UNREAD_ENDING)).mean() >= 0.7)


def _clock(
    config: DataConfig, staged: StagedRows, times: dict[str, TimeFormat]
) -> tuple[str | None, Floats | None]:
    """The time column with the fewest gaps, and then the most values."""

    def merit(name: str) -> tuple[float, int]:
        seconds = staged.seconds(name, times[name])[: staged.starts[1]]
        return round(float(np.isfinite(seconds).mean()), 1), len(np.unique(seconds))

    own = [name for name in times if not staged.sources[0].is_joined(name)]
    name = config.time or max(own or times, key=merit, default=None)
    return name, staged.seconds(name, times[name]) if name else None


def _split(
    config: DataConfig, times: Floats | None, labels: NDArray[np.int8], given: NDArray[np.int8], version: int
) -> Any:
    if (given == VALID).any():
        if times is None:
            return "files"
        train, valid = times[given == TRAIN], times[given == VALID]
        is_timed = max(np.isnan(train).mean(), np.isnan(valid).mean()) <= (0 if version == 1 else 0.05)
        return "time" if is_timed and np.nanmax(train) <= np.nanmin(valid) else "files"
    if config.split != "auto" or times is None:
        return "random" if config.split == "auto" else config.split
    free = times[(given == TRAIN) & (labels >= 0)]
    test_share = 0 if (given == TEST).any() else config.test_share
    ends = np.cumsum(np.unique(np.nan_to_num(free, nan=-np.inf), return_counts=True)[1]) / len(free)
    misses = np.abs(ends[: -2 if test_share else -1] - (1 - config.valid_share - test_share))
    return "time" if misses.min(initial=1) <= 0.3 and np.isnan(free).mean() <= 0.05 else "random"
