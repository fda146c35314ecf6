"""The first step of building a dataset: open the sources, stage their rows, and read labels and times."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.joins.source import JoinedSource
from autoctr.data.parsing.cells import Floats
from autoctr.data.parsing.labels import (
    DROPPED,
    UNREADABLE,
    BadCells,
    LabelRule,
    bad_label_error,
    bad_label_warning,
)
from autoctr.data.parsing.times import TimeFormat
from autoctr.data.preprocessing.impressions import expand
from autoctr.data.preprocessing.requests import suggests_request
from autoctr.data.preprocessing.roles import columns_to_read, resolve_names
from autoctr.data.preprocessing.rules import with_rules_declared
from autoctr.data.preprocessing.split import SPLIT_NAMES, Parts
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.time_columns import choose_row_times, find_time_columns, may_hold_times
from autoctr.data.readers import names
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.records import LIBFM_LIST
from autoctr.data.readers.source import Source, unused_reading_keys
from autoctr.errors import AutoCTRError
from autoctr.migrations.plans import with_row_plan


@dataclass
class Messages:
    """What the steps have to tell the user."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)  # the warnings that cast doubt on every score


@dataclass(frozen=True)
class Log:
    config: DataConfig  # with its column names resolved
    staged: StagedRows
    given: Parts  # [rows]; the part that each row's source was given as
    rule: LabelRule
    labels: NDArray[np.int8]  # [rows]; below 0 if the row is not to be used
    class_weights: NDArray[np.float32] | None  # [2], for a log of counts
    times: dict[str, TimeFormat]  # of each time column
    clock: tuple[str, Floats] | None  # the column that orders the rows, and its seconds


def read_log(
    config: DataConfig,
    sources: Mapping[str, JoinedSource],
    scratch: Path,
    plan: EncodingPlan | None,
    say: Messages,
) -> Log:
    """`sources` are keyed by part, training first. With a model's `plan`, they are read as that says."""
    config, columns = _open_as_planned(config, sources, plan) if plan else _open(config, sources, say)
    staged = _stage(config, sources, columns, scratch, say)
    assert config.first_label is not None
    class_weights = None
    if config.impressions:
        rule = LabelRule(column=config.first_label)
        labels, class_weights, note, warnings = expand(staged, config)
        say.notes.append(note)
        say.warnings += warnings
    else:
        rule, labels = _read_labels(config, staged, plan.label if plan else None, say)
    given = np.repeat(np.array(list(map(SPLIT_NAMES.index, sources)), np.int8), np.diff(staged.starts))
    if plan:
        times = plan.times | dict([plan.clock] if plan.clock else [])
        clock = (plan.clock[0], staged.seconds(*plan.clock)) if plan.clock else None
    else:
        config = with_row_plan(config, staged, labels, given)
        times = find_time_columns(config, staged)
        clock = choose_row_times(config, staged, times)
    return Log(config, staged, given, rule, labels, class_weights, times, clock)


def _open(
    config: DataConfig, sources: Mapping[str, JoinedSource], say: Messages
) -> tuple[DataConfig, list[str]]:
    """Return the config with its names resolved, and the columns to read."""
    main = sources["train"]
    as_list, raw_keys = LIBFM_LIST in config.columns, bool(config.plan and config.plan.raw_keys)
    main.open(ReaderHints(label=config.first_label, as_list=as_list, raw_keys=raw_keys))
    config, notes = resolve_names(config, main)
    config = with_rules_declared(config, main)
    say.notes += notes
    for label in config.labels:
        main.require_own(label, "the label")
    main.require_own(config.position, "the position")
    main.require_own(config.impressions, "the count of impressions")
    _open_held_out(config, sources)
    wanted = {*columns_to_read(config, main), *_telling_though_ignored(config, sources.values())}
    return config, [name for name in main.columns if name in wanted]


def _open_held_out(config: DataConfig, sources: Mapping[str, JoinedSource]) -> None:
    main, *held_out = sources.values()
    for source in held_out:
        source.open(main.hints_for_held_out(config.first_label))


def _open_as_planned(
    config: DataConfig, sources: Mapping[str, JoinedSource], plan: EncodingPlan
) -> tuple[DataConfig, list[str]]:
    main = sources["train"]
    splitting = {plan.clock and plan.clock[0], config.request}
    main.open(replace(plan.reader_hints, dropped=[name for name in plan.dropped if name not in splitting]))
    roles = {
        "label": plan.label_columns if plan.later_labels else plan.label.column,
        "impressions": plan.impressions,
        "weight": plan.weight,
        "group": plan.group,
        "position": plan.position and plan.position.column,
    }
    _open_held_out(config.model_copy(update=roles), sources)
    needed = {*plan.feature_columns, *plan.label_columns, *roles.values(), *_planned_columns(config)}
    needed.add(plan.clock and plan.clock[0])
    request: str | bool = False
    if config.request:
        request = names.require(config.request, plan.columns, "data.request", "The model's log")
    elif config.request is None and plan.request and _offers(main, plan.request):
        request = plan.request
    columns = [name for name in plan.columns if name in needed or name == request]
    return config.model_copy(update={**roles, "request": request}), columns


def _planned_columns(config: DataConfig) -> set[str | None]:
    """Those that the split was made by, which need not be features."""
    rows = config.planned_rows
    return {rows.time, rows.request, *rows.copies} if rows else set()


def _offers(source: JoinedSource, name: str) -> bool:
    return bool(names.find(name, source.columns))


def _telling_though_ignored(config: DataConfig, sources: Iterable[JoinedSource]) -> set[str | None]:
    """An ignored column is no feature, but the split still follows it if it holds the time or the request."""
    if config.planned_rows or (config.plan and config.plan.derive_as):
        return _planned_columns(config)
    main, *held_out = sources
    telling: set[str | None] = set()
    for name in config.ignore:
        if name in main.own_columns and all(_offers(source, name) for source in held_out):
            with suppress(AutoCTRError, StopIteration):  # it may be ignored because it cannot be read
                head = next(Source.batches(main, [name])).columns[name].values[:200]
                if suggests_request(name) or may_hold_times(name, head, config.date_format):
                    telling.add(name)
    return telling


def _stage(
    config: DataConfig, sources: Mapping[str, JoinedSource], columns: list[str], scratch: Path, say: Messages
) -> StagedRows:
    main = sources["train"]
    held_out = {name: source for name, source in sources.items() if source is not main}
    for source in sources.values():
        source.watch_for_totals(config.first_label, config.impressions)
    staged = StagedRows([main, *held_out.values()], columns, scratch / "staged.arrows")
    say.notes += main.notes
    say.warnings += [*unused_reading_keys(config.reading, staged.sources), *main.joins.warnings]
    say.warnings += main.warnings
    say.warnings += [f"In the {name} file: {one}" for name, own in held_out.items() for one in own.warnings]
    return staged


def _read_labels(
    config: DataConfig, staged: StagedRows, rule: LabelRule | None, say: Messages
) -> tuple[LabelRule, NDArray[np.int8]]:
    assert config.first_label is not None
    cells = staged.column(config.first_label)
    rule = rule or LabelRule.fit(config, config.first_label, cells[: staged.starts[1]])
    labels = np.empty(len(staged), np.int8)
    spans: list[tuple[int, int, str | None]]
    if rule.positive_from is None:  # each source may have its own spelling of a non-click
        spans = [(start, end, None) for start, end in pairwise(staged.starts)]
    else:  # ratings are numbers, and each file has its own decimal mark
        spans = [
            (one.first_row, one.first_row + len(one), one.decimals[rule.column]) for one in staged.batches
        ]
    for start, end, decimal in spans:
        with staged.locating_errors(rule.column, start):
            labels[start:end] = rule.read(cells[start:end].compacted(), decimal)
    bad = BadCells()
    bad.add(cells, labels == UNREADABLE, 0)
    if bad.count:
        if not config.skip_bad_rows or bad.count * 2 > len(labels):
            raise bad_label_error(rule, bad, staged.place(bad.row))
        say.warnings.append(bad_label_warning(rule, bad, staged.line(bad.row)))
    if (labels[: staged.starts[1]] < 0).all():
        raise AutoCTRError(f"No row of {staged.sources[0].name} has a usable label in '{rule.column}'.")
    if dropped := int((labels == DROPPED).sum()):
        say.notes.append(f"{dropped:,} rows with a rating between the two thresholds were dropped.")
    return rule, labels
