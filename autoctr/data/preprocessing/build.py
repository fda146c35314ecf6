"""From sources to a folder of encoded rows: read the log, divide it, fit an encoder, write the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.config.plan import ColumnPlan, DataPlan
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import row_counts
from autoctr.data.joins.source import JoinedSource
from autoctr.data.parsing.labels import read_groups
from autoctr.data.preprocessing.checks import planned_split_warnings, size_warnings
from autoctr.data.preprocessing.columns import add_columns
from autoctr.data.preprocessing.derived import add_crosses, add_histories
from autoctr.data.preprocessing.fields import FitInput, FittedFields
from autoctr.data.preprocessing.fit import encoder_from
from autoctr.data.preprocessing.kinds import KindChooser
from autoctr.data.preprocessing.label_delay import without_young_rows
from autoctr.data.preprocessing.left_out import doubt, judged_leaks, leaving_out
from autoctr.data.preprocessing.log import Log, Messages, read_log
from autoctr.data.preprocessing.outcomes import check_classes, label_notes, with_later_labels
from autoctr.data.preprocessing.recency import add_recency, recency_note
from autoctr.data.preprocessing.refit import BaseEncoder, Refitter, growth_note, new_column_warnings
from autoctr.data.preprocessing.relearning import with_record, without_learnt_rows
from autoctr.data.preprocessing.rules import mark_rules, offset_warnings
from autoctr.data.preprocessing.split import (
    TRAIN,
    UNUSED,
    Split,
    Splitter,
    all_for_training,
    count_classes,
    downsampled,
    valid_for_training,
)
from autoctr.data.preprocessing.staleness import add_serials, age_note, mark_unseen, with_cutoffs
from autoctr.data.preprocessing.ties import Ties, find_ties, kept_apart
from autoctr.data.preprocessing.writing import write_rows
from autoctr.data.progress import long_work, report
from autoctr.data.simulate import TRUE_PROBABILITY
from autoctr.data.store import map_rows
from autoctr.data.summary import ColumnSummary, DatasetSummary
from autoctr.errors import AutoCTRError, first_few
from autoctr.migrations.plans import with_column_plans


@dataclass(frozen=True)
class _Division:
    ties: Ties
    whole: Split  # before the training non-clicks are downsampled
    kept: Split
    negative_rate: float  # the share of training non-clicks that the log and downsampling kept
    rows: dict[str, int]  # in each part
    positives: dict[str, int]


class _Fit(NamedTuple):
    encoder: Encoder
    summaries: list[ColumnSummary]
    planned: dict[str, ColumnPlan]
    leaks: tuple[str, ...]  # the columns that were left out as such
    min_counts: dict[str, int]


@long_work()
def build(
    config: DataConfig,
    sources: Mapping[str, JoinedSource],
    scratch: Path,
    folder: Path,
    base: BaseEncoder | None,
) -> tuple[DatasetSummary, Split, DataPlan]:
    """Write the encoder and the encoded rows to `folder`. `sources` are keyed by part, training first."""
    say = Messages()
    log = read_log(config, sources, scratch, base.plan_under(config) if base else None, say)
    report("checking", len(log.staged))
    log = without_young_rows(log, say, is_warm_start=bool(base and base.warm_start_digest))
    log = without_learnt_rows(log, base, say)
    division = _divide(log, base, say)
    fit = _refit(log, division, base, say) if base else _fit(log, division, say)
    encoder = _write(log, division, fit, base, folder, say)
    _check(log, division, encoder, folder, say)
    _note_settings(log, say)
    if min_counts := dict(sorted(fit.min_counts.items())):
        needed = first_few([f"{name} {count}" for name, count in min_counts.items()])
        say.notes.append(
            f"Rows that a value needs for an id, in very large vocabularies: {needed}. See data.max_size."
        )
    summary = DatasetSummary(
        source=sources["train"].name,
        label=log.rule.column,
        split=division.kept.description,
        rows=division.rows,
        positives=division.positives,
        columns=fit.summaries,
        notes=say.notes,
        warnings=say.warnings + say.leaks,
        leaks=say.leaks,
        class_weights=(1, 1) if log.class_weights is None else tuple(log.class_weights.tolist()),
        unmatched=sources["train"].unmatched,
    )
    ties = {"request": division.ties.request, "copies": division.ties.compared}
    serials = tuple(field.name for field in encoder.schema.numeric if field.is_serial)
    rows = division.whole.plan.model_copy(
        update={**ties, "leaks": fit.leaks, "serials": serials, "min_counts": min_counts}
    )
    decided = {"columns": fit.planned, "derive_as": None, "rows": rows}
    return summary, division.kept, (config.plan or DataPlan()).model_copy(update=decided)


def _divide(log: Log, base: BaseEncoder | None, say: Messages) -> _Division:
    config, staged = log.config, log.staged
    groups = read_groups(staged.column(config.group)) if config.group and config.split == "group" else None
    ties = find_ties(log)
    given, set_aside = kept_apart(log, ties, say)
    clock = log.clock
    if clock and ties.originals is not None:  # a copy with a new time goes with its original
        clock = clock[0], clock[1][ties.originals]
    whole = Splitter(config, log.labels, given, clock, groups, ties.requests, ties.units).split()
    untimed = np.count_nonzero(whole.set_aside)
    whole = replace(whole, set_aside=whole.set_aside | set_aside)
    if ties.request:
        say.notes.append(
            f"'{ties.request}' names each row's request, which is kept in one part. "
            f"{'' if config.group else 'Per-group AUC, NDCG and MRR rank within it. '}See data.request."
        )
    if base and base.trains_all_rows:
        whole = all_for_training(whole)
    elif base and base.trains_valid_rows:
        whole = valid_for_training(whole)
    whole = with_cutoffs(whole, config, base)
    if untimed and "valid" in whole.names:
        say.warnings.append(
            f"{untimed:,} rows have no time in '{whole.plan.time}' and may be from the held-out period, so "
            "only a refit learns from them. To use them now, fill the times in or sort the log by time."
        )
    kept, share = downsampled(whole, log.labels, config.negative_rate, config.seed)
    if share < 1:
        say.notes.append(
            f"{share:.1%} of the training non-clicks were kept; probabilities are corrected for it."
        )
    negative_rate = share * config.source_negative_rate
    return _Division(ties, whole, kept, negative_rate, *count_classes(kept, log.labels))


def _fit_input(log: Log, division: _Division) -> FitInput:
    trains, before_downsampling = division.kept.parts == TRAIN, division.whole.parts == TRAIN
    return FitInput(log.config, log.staged, log.times, log.labels, trains, before_downsampling)


def _fit(log: Log, division: _Division, say: Messages) -> _Fit:
    config, leaks = leaving_out(log, division.ties, division.whole.parts == TRAIN, say)
    fields = FittedFields(_fit_input(replace(log, config=config), division))
    used = (division.kept.parts != UNUSED) & (log.given == TRAIN)
    config = with_column_plans(config, log.staged, used, fields.data.trains)
    add_columns(fields, KindChooser(config, log.staged, log.times, used, fields.data.trains))
    mark_rules(fields)
    add_crosses(fields)
    add_histories(fields, log.clock)
    add_serials(fields, division.whole)
    time = log.clock[0] if log.clock else None
    encoder = encoder_from(fields, log.rule, division.negative_rate, time)
    encoder = replace(encoder, plan=encoder.plan.model_copy(update={"request": division.ties.request}))
    say.warnings += fields.warnings
    say.leaks += planned_split_warnings(log, division.whole)
    if (division.kept.is_by_time or config.histories) and len(log.times) > 1 and not config.time:
        say.notes.append(
            f"Of {len(log.times)} time columns, '{time}' orders the rows. Choose with data.time."
        )
    summaries = list(fields.summaries.values())
    return _Fit(
        with_later_labels(encoder, config, log.staged),
        summaries,
        fields.planned,
        leaks,
        fields.data.min_counts,
    )


def _refit(log: Log, division: _Division, base: BaseEncoder, say: Messages) -> _Fit:
    refitter = Refitter(_fit_input(log, division), base)
    encoder = refitter.encoder(division.negative_rate)
    say.notes.append(growth_note(base.encoder, encoder))
    say.warnings += new_column_warnings(encoder.plan, log.staged.sources[0].columns)
    if base.warm_start_digest:  # a refit's log has been judged already
        found = judged_leaks(log, division.ties, division.whole.parts == TRAIN, encoder.plan.feature_columns)
        say.leaks += starmap(doubt, found.items())
    plan = log.config.plan or DataPlan()
    return _Fit(
        encoder,
        refitter.summaries(),
        plan.columns,
        plan.rows.leaks if plan.rows else (),
        refitter.data.min_counts,
    )


def _write(
    log: Log, division: _Division, fit: _Fit, base: BaseEncoder | None, folder: Path, say: Messages
) -> Encoder:
    """Return the encoder as it is saved: with its side tables, events and record of rows."""
    encoder, joins = fit.encoder, log.staged.sources[0].joins
    encoder = encoder.with_side_tables(joins.tables_to_store(encoder.plan.columns_in_use))
    folder.mkdir(parents=True, exist_ok=True)
    say.warnings += write_rows(log, division.kept, encoder, folder)
    if ages := division.whole.model_age:
        schema = encoder.schema.model_copy(update={"model_age": ages})
        encoder = replace(encoder, plan=encoder.plan.model_copy(update={"fields": schema}))
        say.notes.append(age_note(encoder.plan, log.config))
        train = map_rows(folder, division.rows, schema)["train"]
        min_counts = dict.fromkeys(schema.vocabularies, log.config.min_count) | fit.min_counts
        mark_unseen(train, sum(division.rows.values()), encoder.plan, min_counts, folder)
    if recency := log.config.recency:
        earlier = base.encoder.event_log if base and base.warm_start_digest else None
        counts = row_counts(log.labels, None if log.class_weights is None else log.class_weights[log.labels])
        splits = division.whole, division.kept
        encoder, gaps = add_recency(recency, encoder, earlier, log.staged, splits, counts, folder)
        say.warnings += gaps
        say.notes.append(recency_note(encoder.plan))
    encoder = with_record(encoder, base, log, division.whole)
    encoder.save(folder)
    return encoder


def _check(log: Log, division: _Division, encoder: Encoder, folder: Path, say: Messages) -> None:
    parts, weight = map_rows(folder, division.rows, encoder.schema), log.config.weight
    for name, part in parts.items():
        if part.weights is not None and not all(part.weights[part.clicks == one].any() for one in (0, 1)):
            raise AutoCTRError(
                f"In the {name} rows, all clicks or all non-clicks have weight 0 in '{weight}'."
            )
    check_classes(parts)
    say.notes += label_notes(parts["train"])
    say.warnings += offset_warnings(encoder.schema, parts["train"], division.negative_rate)
    if position := encoder.plan.position:
        say.notes.append(
            f"Held-out rows are scored at their '{position.column}'. Rows without that column are scored at "
            f"position {position.assumed}."
        )
    if "valid" in parts:
        say.warnings += size_warnings(division.rows["valid"], division.positives["valid"])


def _note_settings(log: Log, say: Messages) -> None:
    config = log.config
    if config.date_format and not any(known.order or known.pattern for known in log.times.values()):
        say.warnings.append("data.date_format has no effect: no column holds dates of that form.")
    if config.source_negative_rate < 1:
        say.notes.append(
            f"The log holds {100 * config.source_negative_rate:g}% of the non-clicks; probabilities and "
            "metrics are those of the true click rate."
        )
    if ignored := [name for name in config.ignore if name != TRUE_PROBABILITY]:
        say.notes.append(f"Ignored, as data.ignore asks: {', '.join(ignored)}.")
