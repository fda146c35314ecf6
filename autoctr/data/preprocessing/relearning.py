"""Skipping the rows that a warm start's bundle has learnt, and recording those that this run learns."""

from dataclasses import replace

import numpy as np

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.learnt import LEARNT, NOT_RECOGNISED, TESTED, UNSEEN, LearntRows
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.row_keys import RowKeys, row_keys
from autoctr.data.parsing.cells import Integers
from autoctr.data.parsing.labels import DROPPED
from autoctr.data.preprocessing.log import Log, Messages
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.preprocessing.split import TRAIN, UNUSED, Split
from autoctr.errors import NothingNewError

_FEWEST_HELD_OUT = 5  # of the rarer class, as expected in the validation rows


def without_learnt_rows(log: Log, base: BaseEncoder | None, say: Messages) -> Log:
    if not (base and base.warm_start_digest):
        return log
    usable = np.flatnonzero(log.labels >= 0)
    keys, lines = _line_keys(log, base.plan_under(log.config), usable)
    learnt = base.encoder.learnt
    if any(source.lacks_dropped for source in log.staged.sources):
        learnt = learnt.by_period_too()
        say.warnings += [] if learnt.period else [NOT_RECOGNISED]
    uses = learnt.uses_of(keys)[lines]
    given = uses[log.given[usable] == TRAIN]
    if not (skipped := len(np.unique(lines[uses == LEARNT]))):
        return log
    if (given == LEARNT).all():
        raise NothingNewError("The bundle has already learnt all of these rows.")
    if LEARNT in given and UNSEEN not in given and not base.learns_held_out_rows:
        raise NothingNewError(
            "The bundle has already learnt these rows, except those that it held out. --refit adds them."
        )
    note = f"{skipped:,} of the {len(keys):,} rows were skipped: the bundle has already learnt them."
    rate = np.mean(log.labels[usable])
    held_out = np.sum(given != LEARNT) * log.config.valid_share * min(rate, 1 - rate)
    if held_out < _FEWEST_HELD_OUT and (log.given == TRAIN).all():
        raise NothingNewError(f"{note} The others are too few to validate on, so give them again with more.")
    say.notes.append(note)
    labels = log.labels.copy()
    labels[usable[uses == LEARNT]] = DROPPED
    return replace(log, labels=labels)


def with_record(encoder: Encoder, base: BaseEncoder | None, log: Log, split: Split) -> Encoder:
    """`split` is from before downsampling: the non-clicks that it drops must not be learnt later."""
    parts = np.where((split.parts == UNUSED) & split.set_aside, TESTED, split.parts)  # seen, and still fresh
    used = np.flatnonzero(parts != UNUSED)
    keys, lines = _line_keys(log, encoder.plan, used)
    uses = np.full(len(keys), UNSEEN, np.int8)
    np.minimum.at(uses, lines, parts[used])
    earlier = base.encoder.learnt if base and base.warm_start_digest else LearntRows()
    return replace(encoder, learnt=earlier.with_run(keys, uses))


def _line_keys(log: Log, plan: EncodingPlan, rows: Integers) -> tuple[RowKeys, Integers]:
    """The keys of the lines that these rows are from, and each row's line. A line of counts has many rows."""
    pieces = log.staged.map(lambda one: row_keys(plan, one, log.labels[one.span]), log.staged.fresh_batches())
    keys = RowKeys.joined(list(pieces))
    is_first = np.diff(log.staged.lines_of(rows), prepend=-1) > 0
    return keys[rows[is_first]], np.cumsum(is_first) - 1
