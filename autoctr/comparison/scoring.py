"""Scoring the same rows with a bundle, and with another bundle or a column of logged scores."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from autoctr.bundle.bundle import Bundle, EvaluatedLog, Scored, encoder_of, other_columns
from autoctr.comparison.differences import PairedLogits
from autoctr.comparison.logged_scores import finite_logits, read_logits, scored_places
from autoctr.config.data import LABEL_DELAY_KEY, SOURCE_RATE_KEY, Scale
from autoctr.data.encoding.other_columns import BY, GROUP, OtherColumns
from autoctr.data.joins.plans import is_same_key
from autoctr.data.parsing.cells import Cells, Mask
from autoctr.data.readers import names
from autoctr.data.schema import NOT_KNOWN, Rows
from autoctr.errors import AutoCTRError, AutoCTRWarning, quoted, warn
from autoctr.inputs import SideTables, join_entries, newer_joins
from autoctr.metrics.scores import Floats, has_both_classes

_AGAINST = "--against"
_OTHER = "For the other model: "


@dataclass(frozen=True)
class FreshRows:
    """The arguments of `Bundle.evaluate` that say what to score."""

    data: object
    reading: Mapping[str, object]
    joins: SideTables
    events: object


class LoggedScores(NamedTuple):
    column: str
    scale: Scale


class NoFreshRowsError(AutoCTRError):
    def __init__(self, unmeasured: Scored) -> None:
        super().__init__(
            f"One of the models was trained or chosen on {unmeasured.learnt_rows:,} of these rows, and the "
            f"{unmeasured.rows:,} others are too few to compare on. Give newer rows."
        )
        self.unmeasured = unmeasured


class ScoredByBoth(NamedTuple):
    pair: PairedLogits
    segment_values: Cells | None
    evaluation: Scored


def score_both(
    new: Bundle,
    other: Bundle | LoggedScores,
    fresh: FreshRows,
    *,
    group: str | None,
    by: str | None,
    importance: bool,
) -> ScoredByBoth:
    """Labels, weights and groups are as the new bundle reads them.

    One user's rows are alike, so intervals over rows would be too narrow. Users are therefore the groups by
    default or, where the metrics rank within requests, only the sampling units.
    """
    plan = encoder_of(new).plan
    users = plan.user_column if group is None and plan.group is None else None
    rival = other if isinstance(other, Bundle) else None
    shared = _shared_labels(new, rival) if rival else {new.labels[0]: 0}
    own = _for_bundle(fresh, new, rival)
    columns = _other_columns(new, other, own)
    columns.add_group_and_segments(users or group, by)
    table = columns.read()  # first, since it is quick and finds most mistakes
    groups = table[GROUP].to_numpy() if users or group else None
    units, groups = (groups, None) if users and plan.request and columns.has(plan.request) else (None, groups)
    ours = EvaluatedLog(
        new, own.data, own.reading, own.joins, own.events, importance=importance, groups=groups
    )
    logits, rows, is_fresh = ours.rows.logits, replace(ours.rows.rows, units=units), ours.rows.is_fresh
    if rival:
        theirs, is_fresh_to_rival = _logits_of_rival(rival, new, fresh, rows, shared)
        is_fresh = is_fresh & is_fresh_to_rival
    else:
        theirs = table[_AGAINST].to_numpy()[:, None]
    if not is_fresh.all() and not has_both_classes(rows[is_fresh]):
        count = ours.rows[is_fresh].count
        raise NoFreshRowsError(replace(ours.unmeasured, rows=count, learnt_rows=ours.rows.count - count))
    evaluation = ours.on(is_fresh, "one of the models" if rival else "the model")
    _warn_of_position(new, rival, columns)

    # `theirs` is [N, shared labels], and is spread over the new model's labels before those are narrowed.
    spread = np.zeros((len(rows), len(new.labels)))
    spread[:, [new.labels.index(name) for name in shared]] = theirs
    pair = PairedLogits(logits, spread.reshape(logits.shape), rows, ours.rows.lines)
    places = is_fresh.copy()
    if isinstance(other, LoggedScores):
        places[is_fresh] = scored_places(theirs[is_fresh, 0], other.column)
    elif rows.outcomes is not None:  # the first label that both predict must be known, as a first label is
        places &= rows.outcomes[:, new.labels.index(next(iter(shared)))] != NOT_KNOWN
    pair = pair[places].with_labels(list(shared))
    values = None if by is None else Cells.of(table[BY].combine_chunks())[places]
    if not has_both_classes(pair.rows):
        raise AutoCTRError(f"The {pair.count:,} rows that both models score lack a class. Add rows.")
    if isinstance(other, LoggedScores):
        pair = replace(pair, other=finite_logits(pair.other, pair.rows, *other))
    return ScoredByBoth(pair, values, evaluation)


def _shared_labels(new: Bundle, other: Bundle) -> dict[str, int]:
    """The new model's labels that the other has too, with their places among the other's."""
    shared = {name: other.labels.index(own) for name, own in names.match(new.labels, other.labels).items()}
    if not shared:
        raise AutoCTRError(
            f"The new model predicts {quoted(new.labels)} and the other {quoted(other.labels)}, so they "
            "have no label in common. If that is one outcome under two names, add the other's predictions "
            "to the rows as a column, and compare against that."
        )
    if len(shared) < max(len(new.labels), len(other.labels)):
        warn(f"The models are compared on {quoted(shared)} alone, which both predict.")
    return shared


def _for_bundle(fresh: FreshRows, bundle: Bundle, beside: Bundle | None) -> FreshRows:
    """Without the tables and events that only `beside` uses. If neither does, `evaluate` will say so."""
    if beside is None:
        return fresh

    def joins_by(one: Bundle, key: Sequence[str]) -> bool:
        return any(is_same_key(key, plan.key) for plan in encoder_of(one).plan.joins)

    entries = [] if fresh.joins is None else join_entries(fresh.joins)
    joins = [
        entry
        for entry, join in zip(entries, newer_joins(entries)[0], strict=True)
        if joins_by(bundle, join.key) or not joins_by(beside, join.key)
    ]
    are_for_beside = beside.config.uses_recency and not bundle.config.uses_recency
    return replace(fresh, joins=joins, events=None if are_for_beside else fresh.events)


def _other_columns(new: Bundle, other: Bundle | LoggedScores, fresh: FreshRows) -> OtherColumns:
    columns = other_columns(new, fresh.data, fresh.reading, fresh.joins)
    if isinstance(other, LoggedScores):
        reader = partial(read_logits, scale=other.scale, skip_bad_rows=columns.reading.skip_bad_rows)
        try:
            name = columns.add(_AGAINST, other.column, reader)
        except AutoCTRError as error:
            raise AutoCTRError(f"There is no bundle at {other.column}, and {error}") from None
        if names.find(name, new.labels):
            raise AutoCTRError(f"'{name}' is a label. Give --against a bundle or a column of logged scores.")
    return columns


def _logits_of_rival(
    rival: Bundle, new: Bundle, fresh: FreshRows, rows: Rows, shared: Mapping[str, int]
) -> tuple[Floats, Mask]:
    """[N, shared labels], and which rows are fresh to it. It must read the same outcomes as are in `rows`."""
    own = _for_bundle(fresh, rival, new)
    data = new.config.data
    reading = {
        SOURCE_RATE_KEY: data.source_negative_rate,
        LABEL_DELAY_KEY: data.label_delay or 0,
        **own.reading,
    }
    held: list[str] = []
    try:
        with held_warnings(held):
            its = EvaluatedLog(rival, own.data, reading, own.joins, own.events).rows
    except AutoCTRError as error:
        raise AutoCTRError(f"{_OTHER}{error}") from None
    warn(*(_OTHER + text for text in held))
    ours, theirs = (one.targets.reshape(len(one), -1) for one in (rows, its.rows))
    for name, place in shared.items():
        if not np.array_equal(ours[:, new.labels.index(name)], theirs[:, place]):
            raise AutoCTRError(
                f"The two models read the label '{name}' differently in these rows, so they predict "
                "different things. See data.positive, positive_from and impressions in their config.yaml."
            )
    return its.logits.reshape(len(rows), -1)[:, list(shared.values())], its.is_fresh


def _warn_of_position(new: Bundle, rival: Bundle | None, columns: OtherColumns) -> None:
    plans = {"new": encoder_of(new).plan} | ({"other": encoder_of(rival).plan} if rival else {})
    for model, plan in plans.items():
        if not plan.position or not columns.has(column := plan.position.column):
            continue
        if not any(names.find(column, one.columns_in_use) for key, one in plans.items() if key != model):
            doubt = "" if rival else ", unless the logged scores knew it too"
            warn(
                f"Only the {model} model is told each row's position{doubt}. That helps it here, but not "
                f"when it ranks. To compare rankings, leave '{column}' out of the rows."
            )


@contextmanager
def held_warnings(held: list[str]) -> Iterator[None]:
    """Put the messages of AutoCTRWarnings in `held`, instead of showing them."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=AutoCTRWarning) as caught:
            yield
    finally:
        for one in caught:
            if issubclass(one.category, AutoCTRWarning):
                held.append(str(one.message))
            else:
                warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


@contextmanager
def warning_once() -> Iterator[list[str]]:
    """Both models meet the same faults in a file. The list is filled at the end, with what is shown."""
    held: list[str] = []
    try:
        with held_warnings(held):
            yield held
    finally:
        # A drift warning goes on to quote that model's own training rows.
        faults = [text.partition(", against ")[0] for text in held]
        held[:] = [
            text
            for text, fault in zip(held, faults, strict=True)
            if not (fault.startswith(_OTHER) and fault.removeprefix(_OTHER) in faults)
        ]
        warn(*held)
