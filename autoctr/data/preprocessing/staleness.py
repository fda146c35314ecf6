"""Making training rows as stale as served ones.

A deployed model knows nothing after its last training row. So each training row gets a cutoff, its time minus
a random age of the model, and its statistics, histories and ids know only the rows before that.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.config.recency import seconds_of
from autoctr.data.encoding.plan import EncodingPlan, FieldInput
from autoctr.data.parsing.cells import Floats
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.preprocessing.fields import FittedFields
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.preprocessing.split import TRAIN, VALID, Split
from autoctr.data.schema import UNKNOWN, NumericField, Rows
from autoctr.data.serials import SAMPLE_ROWS, rises
from autoctr.data.store import check_room
from autoctr.data.timeline import Timeline, known_times, usual_period
from autoctr.errors import AutoCTRError

_USUAL_SHARE = 0.99  # of the validation rows, so that a few stray dates do not stretch the age
_OLDEST = 1 / 3  # of the training period. With older cutoffs, too few rows would have any past to learn from


def with_cutoffs(split: Split, config: DataConfig, base: BaseEncoder | None) -> Split:
    """A refit or a warm start keeps the `base` model's ages, on which the meaning of its inputs rests."""
    earlier = base.encoder.plan if base else None
    if not split.is_by_time or split.times is None:
        if config.model_age is not None and not earlier:
            raise AutoCTRError(
                f"data.model_age needs rows that are split by time, but these are split {split.description}."
            )
        return split
    if config.model_age is not None:
        ages: tuple[float, float] | None = (0, seconds_of(config.model_age))
    elif earlier:
        ages = earlier.fields.model_age
    else:
        planned = config.planned_rows
        ages = None if planned and not planned.stale else _held_out_ages(split, split.times)
        if (
            ages and config.label_delay
        ):  # the newest rows are not learnt, so a served model is that much older
            ages = ages[0], ages[1] + seconds_of(config.label_delay)
    trains, starts = split.parts == TRAIN, split.times
    units = (
        np.argsort(np.argsort(starts, kind="stable"))  # so that the order of the file does not matter
        if split.requests is None
        else np.unique(split.requests, return_inverse=True)[1]
    )
    youngest, oldest = ages or (0, 0)
    drawn = np.random.default_rng([config.seed, 3]).uniform(youngest, oldest, units.max() + 1)[units]
    if oldest and not (base and base.warm_start_digest):
        begin, end = usual_period(known_times(starts[trains]))
        drawn *= min(_OLDEST * (end - begin) / oldest, 1)
    # A warm start's first rows know all that the earlier model did.
    first = starts[trains & np.isfinite(starts)].min(initial=np.inf)
    cutoffs = np.where(trains, np.maximum(starts - drawn, first), split.times)
    plan = split.plan.model_copy(update={"stale": ages is not None})
    return replace(split, cutoffs=cutoffs, model_age=ages, plan=plan)


def _held_out_ages(split: Split, times: Floats) -> tuple[float, float]:
    """The youngest and oldest that the model is when it scores the validation rows."""
    train, valid = (times[(split.parts == part) & np.isfinite(times)] for part in (TRAIN, VALID))
    if not (len(train) and len(valid)):
        return 0, 0
    moments = np.unique(train)
    step = np.median(np.diff(moments)) if len(moments) > 1 else 0  # one step later is no gap
    oldest = np.quantile(valid, _USUAL_SHARE, method="higher") - moments[-1]
    return max(float(valid.min() - moments[-1] - step), 0), max(float(oldest), 0)


def add_serials(fields: FittedFields, split: Split) -> None:
    """Read the ids that rise with time as numbers too."""
    if not split.is_by_time or split.times is None:
        return
    rows, planned = np.flatnonzero(fields.data.trains), fields.data.config.planned_rows
    rows = rows[np.argsort(known_times(split.times[rows]), kind="stable")[:: len(rows) // SAMPLE_ROWS + 1]]

    def is_serial(name: str) -> bool:
        numbers, is_text = read_numbers(cells := fields.data.staged.column(name)[rows].compacted(), ".")
        return not (is_text.any() or (np.floor(numbers) < numbers).any()) and rises(numbers[cells.codes])

    numeric = {field.name for field in fields.numeric}
    for name, inputs in fields.inputs.items():
        is_id = inputs == (FieldInput(column=name),) and name not in numeric
        if is_id and (name in planned.serials if planned else is_serial(name)):
            fields.numeric.append(NumericField(name=name, quantiles=(0.0,), is_serial=True))


def age_note(plan: EncodingPlan, config: DataConfig) -> str:
    assert plan.fields.model_age is not None and plan.clock is not None
    known = plan.clock[1]
    oldest = known.length_text(
        known.length_of(config.model_age or plan.fields.model_age[1], "data.model_age")
    )
    return f"Models are trained to score up to {oldest} after their last row (data.model_age)."


def mark_unseen(
    rows: Rows, total: int, plan: EncodingPlan, min_counts: Mapping[str, int], folder: Path
) -> None:
    """Write `Rows.unseen` for the training `rows`, which are the first of `total`."""
    assert rows.times is not None and rows.cutoffs is not None
    fields = plan.fields.categorical
    shape = total, len(fields)
    check_room(folder, total * len(fields))
    unseen = np.lib.format.open_memmap(folder / "unseen.npy", "w+", bool, shape, fortran_order=True)
    visible = np.searchsorted(known_times(rows.times), known_times(rows.cutoffs))
    for column, field in enumerate(fields):
        vocabulary = plan.fields.vocabularies[field.vocabulary]
        if not vocabulary.frequencies or all(one.part for one in plan.inputs[field.name]):
            continue  # a hash and a calendar have no new values
        ids = np.ascontiguousarray(rows.ids[:, column])
        timeline = Timeline(ids, vocabulary.size)
        begin, end = timeline.whole()
        elsewhere = np.r_[0, vocabulary.counts()] - (end - begin)  # in the logs before a warm start
        lacking = min(min_counts[field.vocabulary], vocabulary.frequencies[-1][0]) - elsewhere
        # The row with which each value gets its id.
        deciding = timeline.arranged(np.arange(len(ids))).take(begin + lacking - 1, mode="clip")
        unseen[: len(ids), column] = (ids == UNKNOWN) | (np.where(lacking > 0, deciding, -1)[ids] >= visible)
    unseen.flush()
