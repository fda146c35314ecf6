"""`data.recency`: choosing its columns and windows, and giving every row of a dataset its features."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from autoctr.config.recency import RecencyData
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_log import EventLog, Events, RecencyPlan
from autoctr.data.encoding.event_reading import event_ids
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.cells import Cells, Floats, Mask
from autoctr.data.preprocessing.split import SPLIT_NAMES, TEST, TRAIN, UNUSED, VALID, Split
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers import names
from autoctr.data.schema import RecencyField
from autoctr.data.store import check_room
from autoctr.errors import AutoCTRError, suggest

_DEFAULT_COLUMNS, _DEFAULT_WINDOWS = 4, 4
_WINDOW_RATIO = 6  # of the training rows' span to the longest window, and of each window to the next
_SAMPLE_ROWS = 20_000
_FEW = 0.01  # the share of a log's ids that may be shared by mistake
_ROWS_PER_STEP = 1 << 20


def add_recency(
    settings: RecencyData,
    encoder: Encoder,
    earlier: EventLog | None,
    staged: StagedRows,
    splits: tuple[Split, Split],
    counts: Floats,
    folder: Path,
) -> tuple[Encoder, list[str]]:
    """Write the rows' features. Return the encoder with the events that later rows need, and warnings.

    `splits` are from before and after downsampling, since dropped rows are events too. `counts` [N,2] has
    each row's impressions and clicks. A warm start passes the `earlier` log, whose plan is kept.
    """
    whole, split = splits
    if whole.times is None or not whole.is_by_time:
        raise AutoCTRError(
            f"data.recency needs rows that are split by time, but these are split {whole.description}. Name "
            "the column with data.time, and set data.split=time or give validation rows that come later."
        )
    times = whole.times
    trains = (whole.parts == TRAIN) & ~np.isnan(times)
    if not trains.any():
        raise AutoCTRError("data.recency needs training rows that have a time. Check data.time.")

    def recurring(name: str) -> int:
        return _count_recurring(staged.column(name).keys[trains], times[trains])

    fitted = encoder.plan.recency
    columns = fitted.columns if fitted else _columns(settings, encoder.plan, recurring)
    events = Events([encoder.as_stored(name, staged.column(name)) for name in columns], times, counts)
    known = events[trains]
    if earlier:
        if gap := earlier.held_out:
            given = events[whole.parts != UNUSED]
            gap = gap.without(given) if gap.are_repeated_by(given) else gap
            known = Events.joined([gap[gap.times <= known.times.max()], known])
        log = earlier.with_new_events(known)
        known = Events.joined([segment.events for segment in log.segments])
        plan = earlier.plan.model_copy(update={"last_time": float(known.times.max())})
    else:
        log = _fitted_log(settings, encoder.plan, columns, known)
        plan = log.plan.model_copy(update=_id_column(settings, encoder.plan, staged, events, trains))
    later = events[np.isin(whole.parts, (VALID, TEST)) & (times >= plan.last_time)]
    needed_from = later.times.max(initial=-np.inf) - plan.delay - plan.windows[0]
    kept = EventLog.of(plan, known.since(plan.kept_from), later.since(needed_from))

    positions = split.positions()
    features = _new_array(folder, int(positions.max()) + 1, len(plan.means))
    warnings = []
    for part in (TRAIN, VALID, TEST):
        # Held-out rows get just what a deployed model would, and no part sees the labels of a later one.
        if part != TRAIN:
            log = (kept if part == VALID else log).with_events(events[whole.parts == part])
            if lacking := int(log.lacks_events(times[split.parts == part]).sum()):
                warnings.append(
                    f"Events are missing before {lacking:,} of the {SPLIT_NAMES[part]} rows, so their values "
                    "look idle to model.recency. Hold out rows that follow the training rows without a gap."
                )
        rows = np.flatnonzero(split.parts == part)
        for start in range(0, len(rows), _ROWS_PER_STEP):
            own = events[places := rows[start : start + _ROWS_PER_STEP]]
            features[positions[places]] = log.features(own.keys, own.times)
    features.flush()
    fields = tuple(RecencyField(name=name, windows=len(plan.windows)) for name in columns)
    assert encoder.plan.clock is not None
    changes = {
        "recency": plan,
        "fields": encoder.schema.model_copy(update={"recency": fields}),
        "times": encoder.plan.times | dict([encoder.plan.clock]),
    }
    return replace(encoder, plan=encoder.plan.model_copy(update=changes), event_log=kept), warnings


def recency_note(plan: EncodingPlan) -> str:
    assert plan.recency is not None and plan.clock is not None
    text = plan.clock[1].length_text
    return (
        f"Models with model.recency follow {', '.join(plan.recency.columns)} over the last "
        f"{', '.join(map(text, plan.recency.windows))}. Their scores assume every event that is over "
        f"{text(plan.recency.delay)} old, so give them the later log with --events."
    )


def _id_column(
    settings: RecencyData, plan: EncodingPlan, staged: StagedRows, events: Events, trains: Mask
) -> dict[str, Any]:
    """The setting, or else a column whose name suggests an id and which tells the log's events apart."""
    if settings.id:
        return {"id": settings.id, "needs_id": True}
    rows = np.flatnonzero(trains)[-_SAMPLE_ROWS:]
    followed = events[rows]
    for name in staged.columns:
        if names.suggests_id(name) and name not in plan.joined_columns:
            cells = staged.column(name)[rows].compacted()
            recurs = _count_recurring(cells, followed.times) > _FEW * len(cells.values)
            if not recurs and len(np.unique(event_ids(cells, followed.keys))) > (1 - _FEW) * len(rows):
                return {"id": name}
    return {}


def _whole_steps(delay: float, pauses: Floats) -> float:
    """Times that are rounded to a step hide up to a step of the delay, so it is rounded up to whole steps."""
    step = pauses.min()
    is_rounded = not (pauses % step).any()
    return float(np.ceil(delay / step) * step) if is_rounded else delay


def _count_recurring(keys: Cells, times: Floats) -> int:
    """The values that occur at several moments. A request's id has many values, and none of these."""
    one_time = np.empty(len(keys.values))
    one_time[keys.codes] = times
    return int(np.count_nonzero(np.bincount(keys.codes, times != one_time[keys.codes])))


def _columns(settings: RecencyData, plan: EncodingPlan, recurring: Callable[[str], int]) -> tuple[str, ...]:
    plain = [name for name, inputs in plan.inputs.items() if len(inputs) == 1 and not inputs[0].part]
    if not plain:
        raise AutoCTRError("data.recency needs a categorical column, such as an item's id. Remove the key.")
    for name in settings.columns:
        if not names.find(name, plain):
            raise AutoCTRError(
                f"data.recency.columns: '{name}' is not a categorical column. {suggest(name, plain)}"
            )
    named = dict.fromkeys(names.find(name, plain) or name for name in settings.columns)
    return tuple(named or sorted(plain, key=recurring, reverse=True)[:_DEFAULT_COLUMNS])


def _fitted_log(
    settings: RecencyData, encoding: EncodingPlan, columns: tuple[str, ...], events: Events
) -> EventLog:
    assert encoding.clock is not None
    delay, *lengths = (
        encoding.clock[1].length_of(one, "the delay and windows of data.recency")
        for one in (settings.delay, *settings.windows)
    )
    moments = np.unique(events.times)
    pauses = np.diff(moments) if len(moments) > 1 else np.ones(1)
    usual_pause = float(np.median(pauses))
    windows = sorted(lengths, reverse=True) or _windows(events.times, usual_pause)
    plan = RecencyPlan(
        time=encoding.clock[0],
        columns=columns,
        delay=_whole_steps(delay, pauses),
        windows=tuple(windows),
        click_rate=events.counts[:, 1].sum() / events.counts[:, 0].sum(),
        first_time=moments[0],
        last_time=moments[-1],
        longest_pause=max(min(2 * pauses.max(), windows[0]), windows[-1], 2 * usual_pause),
    )
    log = EventLog.of(plan, events)
    sample = events[np.argsort(events.times, kind="stable")[:: len(events) // _SAMPLE_ROWS + 1]]
    raw = log.raw_features(sample.keys, sample.times)
    spreads = np.where(raw.std(0) > 1e-6, raw.std(0), 1)
    scales = {"means": tuple(raw.mean(0).tolist()), "spreads": tuple(spreads.tolist())}
    return replace(log, plan=plan.model_copy(update=scales))


def _windows(times: Floats, usual_pause: float) -> list[float]:
    """None is shorter than the step of the times, as it would be empty or equal to the next."""
    span = float(np.ptp(np.quantile(times, [0.01, 0.99])))  # a few stray dates do not stretch it
    lengths = (float(f"{span / _WINDOW_RATIO ** (n + 1):.2g}") for n in range(_DEFAULT_WINDOWS))
    return sorted({max(length, usual_pause) for length in lengths}, reverse=True)


def _new_array(folder: Path, rows: int, width: int) -> "np.memmap[Any, Any]":
    check_room(folder, 4 * rows * width)
    return np.lib.format.open_memmap(folder / "recency.npy", "w+", np.float32, (rows, width))
