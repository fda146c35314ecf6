"""From sources to a folder of encoded rows: stage, read the labels, split, fit, encode."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.fingerprint import InferenceRules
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
from autoctr.data.preprocessing.fit import Fitter
from autoctr.data.preprocessing.impressions import expand
from autoctr.data.preprocessing.refit import BaseEncoder, Refitter, growth_note
from autoctr.data.preprocessing.roles import columns_to_read, resolve_names
from autoctr.data.preprocessing.split import (
    SPLIT_NAMES,
    TRAIN,
    UNUSED,
    Split,
    all_for_training,
    count_classes,
    downsampled,
    split_rows,
)
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.preprocessing.time_columns import choose_clock, find_time_columns, seconds_of
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.records import LIBFM_LIST
from autoctr.data.readers.source import Source, unused_reading_keys
from autoctr.data.store import RowWriter, map_rows
from autoctr.data.summary import DatasetSummary
from autoctr.errors import AutoCTRError


def _read_labels(
    config: DataConfig, staged: StagedRows, rule: LabelRule | None, warnings: list[str]
) -> tuple[LabelRule, NDArray[np.int8]]:
    assert config.label is not None
    cells = staged.column(config.label)
    rule = rule or LabelRule.fit(config, config.label, cells[: staged.starts[1]])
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
    encoder: Encoder,
    staged: StagedRows,
    split: Split,
    labels: NDArray[np.int8],
    class_weights: NDArray[np.float32] | None,
    folder: Path,
) -> list[str]:
    positions = split.positions()
    writer = RowWriter(folder, int((positions >= 0).sum()))
    transform = encoder.transform(lambda batch, field: batch.decimals[field.name])  # each file's own
    for batch in staged.fresh_batches():
        own = slice(batch.first_row, batch.first_row + len(batch))
        if (used := positions[own] >= 0).any():
            rows = transform(batch, used, labels[own], staged.place)
            if class_weights is not None and (class_weights != 1).any():
                given = np.float32(1) if rows.weights is None else rows.weights
                rows = replace(rows, weights=class_weights[rows.clicks] * given)
            writer.write(positions[own][used], rows)
    writer.close()
    return transform.findings.unreadable_warnings(staged.line)


def _open(
    config: DataConfig, main: Source, plan: EncodingPlan | None, rules: InferenceRules
) -> tuple[DataConfig, list[str], list[str]]:
    """The config with its names resolved, the columns to read, and notes."""
    first_release = rules is InferenceRules.FIRST_RELEASE
    if plan is None:
        as_list = LIBFM_LIST in config.columns
        expected = ReaderHints(label=config.label, as_list=as_list, first_release=first_release)
        main.open(replace(expected, first_release_keys=first_release))
        config, notes = resolve_names(config, main)
        return config, columns_to_read(config, main), notes
    main.open(replace(plan.expected, first_release=first_release))
    roles = {
        "label": plan.label.column,
        "impressions": plan.impressions,
        "weight": plan.weight,
        "group": plan.group,
    }
    needed = {*plan.feature_columns, *roles.values(), plan.clock and plan.clock[0]}
    return config.model_copy(update=roles), [name for name in plan.columns if name in needed], []


def build(
    config: DataConfig,
    sources: Mapping[str, Source],
    scratch: Path,
    folder: Path,
    base: BaseEncoder | None,
    rules: InferenceRules,
) -> tuple[DatasetSummary, Split]:
    """`sources` are keyed by split name, the training one first."""
    main, *held_out = sources.values()
    plan = base.plan_under(config) if base else None
    config, columns, notes = _open(config, main, plan, rules)
    for source in held_out:
        source.open(main.expected_of_others(config.label))
    staged = StagedRows([main, *held_out], columns, scratch / "staged.arrows")
    warnings = [*unused_reading_keys(config.reading, staged.sources), *main.warnings]
    warnings += [
        f"In the {name} file: {one}"
        for name, source in sources.items()
        if source is not main
        for one in source.warnings
    ]

    class_weights = None
    if config.impressions:
        assert config.label is not None
        rule = LabelRule(column=config.label)
        labels, class_weights, note = expand(staged, config.label, config.impressions, config.seed)
        notes.append(note)
    else:
        rule, labels = _read_labels(config, staged, plan.label if plan else None, warnings)
    if plan is None:
        times = find_time_columns(config, staged)
        clock = choose_clock(config, staged, times)
    else:
        times = plan.times | dict([plan.clock] if plan.clock else [])
        clock = (plan.clock[0], seconds_of(staged, *plan.clock)) if plan.clock else None
    given = np.repeat(
        np.array([SPLIT_NAMES.index(name) for name in sources], np.int8), np.diff(staged.starts)
    )
    groups = read_groups(staged.column(config.group)) if config.group and config.split == "group" else None
    whole = split_rows(config, labels, given, clock, groups)
    has_test = "test" in sources or ("valid" not in sources and config.test_share > 0)
    part_names = SPLIT_NAMES if has_test else SPLIT_NAMES[:2]
    if base and base.trains_all_rows:
        whole, part_names = all_for_training(whole), SPLIT_NAMES[:1]
    split, negative_rate = downsampled(whole, labels, config.negative_rate, config.seed)
    rows, positives = count_classes(split, labels, part_names)

    if base is None:
        fitter = Fitter(config, staged, times, split.parts == TRAIN, split.parts != UNUSED, rules)
        fitter.add_columns()
        fitter.add_crosses()
        fitter.add_histories(clock, labels, whole.parts == TRAIN)
        encoder = fitter.encoder(rule, negative_rate, clock[0] if clock else None)
        summaries = list(fitter.summaries.values())
        warnings += fitter.warnings
    else:
        refitter = Refitter(config, staged, base, split.parts == TRAIN)
        encoder, summaries = (
            refitter.encoder(labels, whole.parts == TRAIN, negative_rate),
            refitter.summaries(),
        )
        notes.append(growth_note(base.encoder, encoder))
    encoder.save(folder)
    warnings += _encode(encoder, staged, split, labels, class_weights, folder)

    parts = map_rows(folder, rows)
    for name, part in parts.items():
        if part.weights is not None and not all(part.weights[part.clicks == one].any() for one in (0, 1)):
            raise AutoCTRError(
                f"In the {name} rows, all clicks or all non-clicks have weight 0 in '{config.weight}'."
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
    if negative_rate < 1:
        notes.append(
            f"{negative_rate:.1%} of the training non-clicks were kept; probabilities are corrected for it."
        )
    if (
        clock
        and not plan
        and len(times) > 1
        and not config.time
        and (split.times is not None or config.histories)
    ):
        notes.append(f"Of {len(times)} time columns, '{clock[0]}' orders the rows. Choose with data.time.")
    if config.ignore:
        notes.append(f"Ignored, as data.ignore asks: {', '.join(config.ignore)}.")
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
    )
    return summary, split
