"""From sources to a folder of encoded rows: stage, read the labels, split, fit, encode."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.config.plan import DataPlan, RowPlan
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import row_counts
from autoctr.data.encoding.outcomes import OutcomeReader
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.transform import BatchEncoder
from autoctr.data.joins.source import JoinedSource
from autoctr.data.parsing.labels import (
    DROPPED,
    UNREADABLE,
    BadCells,
    LabelRule,
    bad_label_error,
    bad_label_warning,
    read_groups,
)
from autoctr.data.preprocessing.checks import leak_warnings, overlap_warnings, size_warnings
from autoctr.data.preprocessing.columns import add_columns
from autoctr.data.preprocessing.derived import add_crosses, add_histories
from autoctr.data.preprocessing.fields import FitInput, FittedFields
from autoctr.data.preprocessing.fit import encoder_from
from autoctr.data.preprocessing.impressions import expand
from autoctr.data.preprocessing.kinds import KindChooser
from autoctr.data.preprocessing.outcomes import check_classes, label_notes, with_later_labels
from autoctr.data.preprocessing.recency import add_recency, recency_note
from autoctr.data.preprocessing.refit import BaseEncoder, Refitter, growth_note
from autoctr.data.preprocessing.roles import columns_to_read, resolve_names
from autoctr.data.preprocessing.split import (
    SPLIT_NAMES,
    TRAIN,
    UNUSED,
    VALID,
    Split,
    all_for_training,
    count_classes,
    downsampled,
    split_rows,
    valid_for_training,
)
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.time_columns import choose_row_times, find_time_columns
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.records import LIBFM_LIST
from autoctr.data.readers.source import unused_reading_keys
from autoctr.data.simulate import TRUE_PROBABILITY
from autoctr.data.store import RowWriter, map_rows
from autoctr.data.summary import DatasetSummary
from autoctr.errors import AutoCTRError


def _read_labels(
    config: DataConfig, staged: StagedRows, rule: LabelRule | None, warnings: list[str]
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
        warnings.append(bad_label_warning(rule, bad, staged.line(bad.row)))
    if (labels[: staged.starts[1]] < 0).all():
        raise AutoCTRError(f"No row of {staged.sources[0].name} has a usable label in '{rule.column}'.")
    return rule, labels


def _encode(
    config: DataConfig,
    encoder: Encoder,
    staged: StagedRows,
    split: Split,
    labels: NDArray[np.int8],
    class_weights: NDArray[np.float32] | None,
    folder: Path,
) -> list[str]:
    positions = split.positions()
    writer = RowWriter(folder, int((positions >= 0).sum()))
    transform = BatchEncoder(encoder, staged.place, lambda batch, field: batch.decimals[field.name])
    outcomes = OutcomeReader(encoder.plan, staged.place, skip_bad_rows=config.skip_bad_rows)
    for batch in staged.fresh_batches():
        if (used := positions[batch.span] >= 0).any():
            rows = outcomes.added_to(transform(batch, used, labels[batch.span]), batch, used)
            if class_weights is not None and (class_weights != 1).any():
                given = np.float32(1) if rows.weights is None else rows.weights
                rows = replace(rows, weights=class_weights[rows.clicks] * given)
            writer.write(positions[batch.span][used], rows)
    writer.close()
    return transform.issues.unreadable_warnings(staged.line) + outcomes.warnings(staged.line)


def _open(
    config: DataConfig, main: JoinedSource, plan: EncodingPlan | None
) -> tuple[DataConfig, list[str], list[str]]:
    """Open the main source. Return the config with its names resolved, the columns to read, and notes."""
    if plan is None:
        as_list, raw_keys = LIBFM_LIST in config.columns, bool(config.plan and config.plan.raw_keys)
        main.open(ReaderHints(label=config.first_label, as_list=as_list, raw_keys=raw_keys))
        config, notes = resolve_names(config, main)
        for label in config.labels:
            main.require_own(label, "the label")
        main.require_own(config.position, "the position")
        main.require_own(config.impressions, "the count of impressions")
        return config, columns_to_read(config, main), notes
    main.open(plan.reader_hints)
    roles = {
        "label": plan.label_columns if plan.later_labels else plan.label.column,
        "impressions": plan.impressions,
        "weight": plan.weight,
        "group": plan.group,
        "position": plan.position and plan.position.column,
    }
    needed = {*plan.feature_columns, *plan.label_columns, *roles.values(), plan.clock and plan.clock[0]}
    return config.model_copy(update=roles), [name for name in plan.columns if name in needed], []


def _row_plan(config: DataConfig, split: Split, given: NDArray[np.int8], time: str | None) -> RowPlan:
    if split.times is not None:
        return RowPlan(split="time", time=time)
    if (given == VALID).any():
        return RowPlan(split="files", time=time)
    return RowPlan(split="group" if config.split == "group" else "random", time=time)


def build(
    config: DataConfig,
    sources: Mapping[str, JoinedSource],
    scratch: Path,
    folder: Path,
    base: BaseEncoder | None,
) -> tuple[DatasetSummary, Split, DataPlan]:
    """Write the encoder and the encoded rows to `folder`. `sources` are keyed by part, training first."""
    main, *held_out = sources.values()
    plan = base.plan_under(config) if base else None
    config, columns, notes = _open(config, main, plan)
    for source in held_out:
        source.open(main.hints_for_held_out(config.first_label))
    staged = StagedRows([main, *held_out], columns, scratch / "staged.arrows")
    warnings = [*unused_reading_keys(config.reading, staged.sources), *main.joins.warnings, *main.warnings]
    notes += main.notes
    warnings += [
        f"In the {name} file: {one}"
        for name, source in sources.items()
        if source is not main
        for one in source.warnings
    ]

    class_weights = None
    if config.impressions:
        assert config.first_label is not None
        rule = LabelRule(column=config.first_label)
        labels, class_weights, note = expand(staged, config.first_label, config.impressions, config.seed)
        notes.append(note)
    else:
        rule, labels = _read_labels(config, staged, plan.label if plan else None, warnings)
    if plan is None:
        times = find_time_columns(config, staged)
        row_times = choose_row_times(config, staged, times)
    else:
        times = plan.times | dict([plan.clock] if plan.clock else [])
        row_times = (plan.clock[0], staged.seconds(*plan.clock)) if plan.clock else None
    given = np.repeat(
        np.array([SPLIT_NAMES.index(name) for name in sources], np.int8), np.diff(staged.starts)
    )
    groups = read_groups(staged.column(config.group)) if config.group and config.split == "group" else None
    whole = split_rows(config, labels, given, row_times, groups)
    has_test = "test" in sources or ("valid" not in sources and config.test_share > 0)
    part_names = SPLIT_NAMES if has_test else SPLIT_NAMES[:2]
    if base and base.trains_all_rows:
        whole, part_names = all_for_training(whole), SPLIT_NAMES[:1]
    elif base and base.trains_valid_rows:
        whole, part_names = valid_for_training(whole), tuple(one for one in part_names if one != "valid")
    split, kept_share = downsampled(whole, labels, config.negative_rate, config.seed)
    negative_rate = kept_share * config.source_negative_rate
    rows, positives = count_classes(split, labels, part_names)

    time = row_times[0] if row_times else None
    data = FitInput(config, staged, times, labels, split.parts == TRAIN, whole.parts == TRAIN)
    decided = (config.plan or DataPlan()).model_copy(update={"rows": _row_plan(config, whole, given, time)})
    if base is None:
        fields, used = FittedFields(data), (split.parts != UNUSED) & (given == TRAIN)
        add_columns(fields, KindChooser(config, staged, times, used, data.trains))
        add_crosses(fields)
        add_histories(fields, row_times)
        encoder, summaries = (
            with_later_labels(encoder_from(fields, rule, negative_rate, time), config, staged),
            list(fields.summaries.values()),
        )
        warnings += fields.warnings
        decided = decided.model_copy(update={"columns": fields.planned})
    else:
        refitter = Refitter(data, base)
        encoder, summaries = refitter.encoder(negative_rate), refitter.summaries()
        notes.append(growth_note(base.encoder, encoder))
    encoder = encoder.with_side_tables(main.joins.tables_to_store(encoder.plan.columns_in_use))
    folder.mkdir(parents=True, exist_ok=True)
    warnings += _encode(config, encoder, staged, split, labels, class_weights, folder)
    if config.recency:
        earlier = base.encoder.event_log if base and base.warm_start_digest else None
        counts = row_counts(labels, None if class_weights is None else class_weights[labels])
        encoder, gaps = add_recency(config.recency, encoder, earlier, staged, (whole, split), counts, folder)
        warnings += gaps
        notes.append(recency_note(encoder.plan))
    encoder.save(folder)

    parts = map_rows(folder, rows, encoder.schema)
    for name, part in parts.items():
        if part.weights is not None and not all(part.weights[part.clicks == one].any() for one in (0, 1)):
            raise AutoCTRError(
                f"In the {name} rows, all clicks or all non-clicks have weight 0 in '{config.weight}'."
            )
    check_classes(parts)
    notes += label_notes(parts["train"])
    if position := encoder.plan.position:
        notes.append(
            f"Held-out rows are scored at their '{position.column}'. Rows without that column are scored at "
            f"position {position.assumed}."
        )
    vectors = {field.name for field in encoder.schema.vectors}
    leaks = leak_warnings(encoder.plan, parts["train"])
    leaks += overlap_warnings(staged, list(sources), [name for name in columns if name not in vectors])
    warnings += leaks
    if "valid" in rows:
        warnings += size_warnings(rows["valid"], positives["valid"])
    if config.date_format and not any(known.order or known.pattern for known in times.values()):
        warnings.append("data.date_format has no effect: no column holds dates of that form.")
    if dropped := int((labels == DROPPED).sum()):
        notes.append(f"{dropped:,} rows with a rating between the two thresholds were dropped.")
    if kept_share < 1:
        notes.append(
            f"{kept_share:.1%} of the training non-clicks were kept; probabilities are corrected for it."
        )
    if config.source_negative_rate < 1:
        notes.append(
            f"The log holds {100 * config.source_negative_rate:g}% of the non-clicks; probabilities and "
            "metrics are those of the true click rate."
        )
    uses_time = split.times is not None or config.histories
    if uses_time and len(times) > 1 and not (plan or config.time):
        notes.append(f"Of {len(times)} time columns, '{time}' orders the rows. Choose with data.time.")
    if ignored := [name for name in config.ignore if name != TRUE_PROBABILITY]:
        notes.append(f"Ignored, as data.ignore asks: {', '.join(ignored)}.")
    summary = DatasetSummary(
        source=main.name,
        label=rule.column,
        split=split.description,
        rows=rows,
        positives=positives,
        columns=summaries,
        notes=notes,
        warnings=warnings,
        leaks=leaks,
        unmatched=main.unmatched,
    )
    return summary, split, decided
