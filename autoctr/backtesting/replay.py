"""Three ways to keep a model through a log: retrain it, update it, or leave it alone."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from autoctr.backtesting.log import Bounds, TimedLog
from autoctr.backtesting.result import Period, Way, gains_of, scores_of
from autoctr.bundle.bundle import Bundle, EvaluatedLog, encoder_of, other_columns
from autoctr.bundle.evaluation import ScoredRows
from autoctr.comparison.scoring import held_warnings
from autoctr.config.data import LABEL_DELAY_KEY, SOURCE_RATE_KEY
from autoctr.data.cache import passing_cache
from autoctr.data.encoding.other_columns import GROUP
from autoctr.data.readers.held import HeldRows
from autoctr.data.timeline import are_young
from autoctr.errors import AutoCTRError, UnsuitableModelError, warn
from autoctr.metrics.scores import weights_of


class Trainer(Protocol):
    def __call__(self, rows: HeldRows, start: Bundle | None) -> Bundle: ...


@dataclass(frozen=True)
class _Deployed:
    bundle: Bundle
    known_until: float  # the time of the last row whose label it could know


class Replay:
    """A model is given no row from its period or a later one. Live events come as in serving."""

    def __init__(self, log: TimedLog, train: Trainer, on_step: Callable[[str], None]) -> None:
        self._log, self._train, self._on_step = log, train, on_step
        self._models: dict[Way, _Deployed] = {}
        self._said: set[str] = set()

    def periods(self, spans: Sequence[Bounds]) -> Iterator[Period]:
        """The warm-up lasts until a model can be trained."""
        first = None
        for number, span in enumerate(spans, 1):
            notes: list[str] = []
            for way in ("retrained", "updated") if self._models else ("retrained",):
                self._on_step(
                    f"period {number} of {len(spans)}: {'updat' if way == 'updated' else 'train'}ing"
                )
                try:
                    self._renew(way, span, notes)
                except AutoCTRError as error:
                    if not self._models and (span == spans[-1] or isinstance(error, UnsuitableModelError)):
                        raise
                    fate = f"The model could not be {way}" if self._models else "The warm-up goes on"
                    notes.append(f"{fate}: {error}")
            if self._models:
                first = span.start if first is None else first
                self._on_step(f"period {number} of {len(spans)}: scoring")
                with held_warnings(notes):
                    period = self._scored(span, span.start - first, notes)
                notes[:] = dict.fromkeys(notes)
            self._say_once(span, notes)
            if self._models:
                yield period

    def _renew(self, way: Way, span: Bounds, notes: list[str]) -> None:
        """An update gets the rows since its last one, and those that were too young then."""
        log, start = self._log, self._models.get(way) if way == "updated" else None
        given = (log.times < span.start) & (log.times > (start.known_until if start else -np.inf))
        with passing_cache(), held_warnings(notes):
            bundle = self._train(log.rows(given), start.bundle if start else None)
        if start and bundle is start.bundle:  # the rows were too few, and are given again
            return
        times = log.times[given]
        known = times[~are_young(times, log.label_delay)] if log.label_delay else times
        deployed = _Deployed(bundle, float(known.max()))
        if not self._models:
            self._models = {"updated": deployed, "never_updated": deployed}
        self._models[way] = deployed

    def _scored(self, span: Bounds, age: float, notes: list[str]) -> Period:
        log, models = self._log, self._models
        rows = log.rows(log.scored_in(span))
        each = {id(one): one for one in models.values()}
        by_model = {key: self._evaluated(one, rows, span) for key, one in each.items()}
        found = {way: by_model[id(one)] for way, one in models.items()}
        retrained, units = found["retrained"], _units(models["retrained"].bundle, rows)
        gains = {way: gains_of(one, retrained, units) for way, one in found.items() if one is not retrained}
        if models["updated"] is models["never_updated"] and age:  # no update has worked so far
            del found["updated"]
            gains.pop("updated", None)
        rate = float(np.average(retrained.rows.clicks, weights=weights_of(retrained.rows)))
        scores = {way: scores_of(one) for way, one in found.items()}
        return Period(
            log.moment(span.start), log.moment(span.end), retrained.count, rate, age, scores, gains, notes
        )

    def _evaluated(self, model: _Deployed, rows: HeldRows, span: Bounds) -> ScoredRows:
        config, times, events = model.bundle.config, self._log.times, None
        if config.uses_recency and (recency := encoder_of(model.bundle).plan.recency):
            # The model counts an event only for rows that come over data.recency.delay after it.
            events = self._log.rows((times > recency.last_time) & (times < span.end))
        reading = _reading(model.bundle) | {
            SOURCE_RATE_KEY: config.data.source_negative_rate,
            LABEL_DELAY_KEY: 0,
        }
        return EvaluatedLog(model.bundle, rows, reading, None, events).rows

    def _say_once(self, span: Bounds, notes: list[str]) -> None:
        """Most warnings come again in every period, with other numbers."""
        for note in notes:
            if (kind := re.sub(r"[\d.,]+", "", note)) not in self._said:
                self._said.add(kind)
                warn(f"For the period from {self._log.moment(span.start)}: {note}")


def _reading(bundle: Bundle) -> dict[str, object]:
    return bundle.config.data.reading.model_dump(exclude_defaults=True)


def _units(bundle: Bundle, rows: HeldRows) -> NDArray[np.int64] | None:
    """Without a `data.group`, each row's user or else its request."""
    plan = encoder_of(bundle).plan
    if plan.group or not (column := plan.user_column or plan.request):
        return None
    columns = other_columns(bundle, rows, _reading(bundle), None)
    columns.add_group_and_segments(column, None)
    return columns.read()[GROUP].to_numpy()
