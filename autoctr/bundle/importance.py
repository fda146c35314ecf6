"""Permutation importance: what a model loses when one of the log's columns is shuffled among the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.config.train import GROUP_METRICS, METRIC_NAMES, Metric
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.stream import EncodedChunk
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.metrics.paired import PairedScorer, lift
from autoctr.metrics.scores import Floats, groups_of, has_both_classes, is_measurable, label_views

Cells = set[tuple[str, int]]  # attributes of Rows, each with one of its columns
MOST_SHUFFLED_ROWS = 200_000
_NEGLIGIBLE = 0.001  # of AUC and the other metrics up to 1; of logloss, as a share of it


class ColumnLoss(NamedTuple):
    """With its 95% interval. Positive is worse when shuffled, for logloss too."""

    loss: float
    low: float
    high: float


@dataclass(frozen=True)
class Importance:
    rows: int  # of the log, so a line of counts is one
    metric: Metric
    losses: dict[str, ColumnLoss]  # by column, largest first
    droppable: list[str]  # shuffled all at once, these lose less than `negligible`, with 95% confidence
    negligible: float

    @property
    def advice(self) -> str:
        limit = f"{self.negligible:.2g} of {METRIC_NAMES[self.metric]}"
        if not self.droppable:
            return f"These rows show no column to be worth less than {limit}, so none is safe to drop."
        return (
            f"These columns could be dropped: {', '.join(self.droppable)}. Half of the rows chose them. "
            f"Shuffled all at once, they cost less than {limit} on the other half, with 95% confidence. Add "
            "them to data.ignore, and train again to check."
        )


def derived_cells(plan: EncodingPlan) -> dict[str, Cells]:
    """For each column of the log, every encoded feature that is made from it."""
    schema, found = plan.fields, defaultdict[str, Cells](set)

    def add(columns: Iterable[str], array: str, start: int, width: int = 1) -> None:
        for column in columns:
            found[column] |= {(array, place) for place in range(start, start + width)}

    for place, field in enumerate(schema.categorical):
        add((one.column for one in plan.inputs[field.name]), "ids", place)
    for place, number in enumerate(schema.numeric):
        add([number.name], "values", place)
    for sequence, span in schema.sequence_spans():
        built = plan.histories.get(sequence.name)
        columns = [built.user, built.time, sequence.vocabulary] if built else [sequence.name]
        for array in ("sequences", "entry_weights") if schema.has_entry_weights else ("sequences",):
            add(columns, array, span.start, sequence.length)
    start = 0
    for vector in schema.vectors:
        add([vector.name], "vectors", start, vector.size)
        start += vector.size
    for place, followed in enumerate(schema.recency):
        assert plan.recency
        add([followed.name, plan.recency.time], "recency", place * followed.width, followed.width)
    for join in reversed(plan.joins):  # a later table's key may come from an earlier table
        for key in join.key:
            found[key].update(*(found.get(column, ()) for column in join.columns))
    return {column: cells for column, cells in found.items() if cells}


def permutation_importance(
    model: Model, rows: Rows, plan: EncodingPlan, metric: Metric, source_rows: NDArray[np.int64] | None = None
) -> Importance:
    """The model must not have learnt from these rows. Click statistics follow the ids that they look up.

    In a log of counts, a line's clicks and non-clicks share a number in `source_rows`.
    """
    count = len(rows if source_rows is None else np.unique(source_rows))
    if rows.label_fields:  # as in the metrics, a label that lacks a class has no part
        fields = [
            field if has_both_classes(view.rows) else field.model_copy(update={"metric_weight": 0})
            for field, view in zip(rows.label_fields, label_views(rows), strict=True)
        ]
        rows = replace(rows, label_fields=tuple(fields))
    if not has_both_classes(rows) or (rows.label_fields and not any(one.metric_weight for one in fields)):
        raise AutoCTRError(f"Importance needs clicks and non-clicks, and these {count:,} rows lack one.")
    metric = metric if is_measurable(metric, rows) else "auc"
    cells, donors, intact = derived_cells(plan), _donors(rows), model.logits(rows)

    def shuffled(columns: Sequence[str]) -> Floats:
        return model.logits(_shuffled(rows, Cells().union(*(cells[name] for name in columns)), donors))

    lines = np.arange(len(rows)) if source_rows is None else source_rows
    whole = _Judge(rows, lines, metric, intact, slice(None))
    negligible = _NEGLIGIBLE * (-whole.intact.score if metric == "logloss" else 1)
    halves = [_Judge(rows, lines, metric, intact, half) for half in _halves(rows, lines, metric)]
    losses, highs = {}, {}
    for name in cells:
        losses[name] = whole.loss(logits := shuffled([name]))
        highs[name] = halves[0].loss(logits).high if halves else np.inf
    free = [
        name for name in cells if not any(one.has_rule and one.name == name for one in plan.fields.numeric)
    ]
    idle = sorted((name for name in free if highs[name] < negligible), key=highs.__getitem__)
    idle = idle[: len(cells) - 1]
    # Columns that stand in for each other look idle one at a time, and small losses add up.
    while idle and halves[0].loss(logits := shuffled(idle)).high >= negligible:
        idle = idle[: len(idle) * 2 // 3]
    if idle and halves[1].loss(logits).high >= negligible:  # the rows that chose them would flatter them
        idle = []
    losses = dict(sorted(losses.items(), key=lambda item: -item[1].loss))
    return Importance(count, metric, losses, [name for name in cells if name in idle], negligible)


class _Judge:
    """Measures on some of the rows what a shuffle costs."""

    def __init__(self, rows: Rows, lines: NDArray[Any], metric: Metric, intact: Floats, places: Any) -> None:
        self._places, self._scorer = (
            places,
            PairedScorer(rows.without_features()[places], metric, lines[places]),
        )
        self.intact = self._scorer.estimate(intact[places])

    def loss(self, shuffled: Floats) -> ColumnLoss:
        return ColumnLoss(*lift(self.intact, self._scorer.estimate(shuffled[self._places])))


def _halves(rows: Rows, lines: NDArray[Any], metric: Metric) -> list[NDArray[np.bool_]]:
    """Two halves that share no group or line, or none if one of them could not be measured."""
    units = np.unique(lines if (groups := groups_of(rows)) is None else groups, return_inverse=True)[1]
    is_first = np.random.default_rng(1).permutation(units.max() + 1)[units] % 2 == 0
    halves = [is_first, ~is_first]
    for part in (rows.without_features()[half] for half in halves):
        counted = [view.rows for view in label_views(part) if view.metric_weight]
        if not all(has_both_classes(one) and is_measurable(metric, one) for one in (part, *counted)):
            return []
    return halves


def _donors(rows: Rows) -> NDArray[np.intp]:
    """The row that each row takes its values from. A row gives as often as its weight asks, within one.

    This is systematic resampling, so equal weights give a permutation.
    """
    random = np.random.default_rng(0)
    order = random.permutation(len(rows))
    if rows.weights is None:
        return order
    ends = np.cumsum(rows.weights[order], dtype=np.float64)  # shuffled, since weights may repeat in a pattern
    points = (random.permutation(len(rows)) + random.random()) / len(rows)
    return order[np.searchsorted(ends, points * ends[-1])]


def _shuffled(rows: Rows, cells: Cells, donors: NDArray[np.intp]) -> Rows:
    arrays: dict[str, Any] = {}
    # A model that has no use for some features may be given rows without them.
    for name in {name for name, _ in cells if getattr(rows, name) is not None}:
        columns = [place for array, place in cells if array == name]
        arrays[name] = np.array(getattr(rows, name))
        arrays[name][:, columns] = arrays[name][:, columns][donors]
    return replace(rows, **arrays)


class RowSample:
    """A random sample of bounded size, from a stream of unknown length."""

    def __init__(
        self, metric: Metric, most: int = MOST_SHUFFLED_ROWS, groups: NDArray[np.int64] | None = None
    ) -> None:
        """`groups` has one for each row of the stream, and replaces the rows' own in the sample."""
        self._groups = groups
        self.metric, self._most, self._random = metric, most, np.random.default_rng(0)
        self._rows: Rows | None = None
        self._draws, self._passed = np.empty(0), 0
        self.source_rows = np.empty(0, np.int64)  # of `rows`

    @property
    def rows(self) -> Rows:
        assert self._rows is not None
        return self._rows

    def watching(self, chunks: Iterable[EncodedChunk]) -> Iterator[EncodedChunk]:
        """Pass the chunks on, and keep the rows with the lowest draws. A group's number is a hash."""
        for chunk in chunks:
            rows, lines = chunk.rows, chunk.source_rows
            if lines is None:
                lines = self._passed + np.arange(len(rows))
            self._passed += len(rows)
            if self._groups is not None:
                own, self._groups = np.split(self._groups, [len(rows)])
                rows = replace(rows, groups=own)
            groups = groups_of(rows, self.metric) if self.metric in GROUP_METRICS else None
            by_line = self._random.random(len(rows))[np.searchsorted(lines, lines)]
            draws = np.r_[self._draws, by_line if groups is None else groups % 2**32]
            kept = np.sort(np.argsort(draws, kind="stable")[: self._most])
            self._rows = (rows if self._rows is None else Rows.joined([self._rows, rows]))[kept]
            self._draws, self.source_rows = draws[kept], np.r_[self.source_rows, lines][kept]
            yield chunk
