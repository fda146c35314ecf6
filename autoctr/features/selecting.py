"""`model.columns`: the fields that a model and its other transforms are given."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.config.transforms import ColumnsConfig
from autoctr.data.readers.names import find
from autoctr.data.schema import Schema
from autoctr.data.selection import FieldSelection
from autoctr.data.training import TrainingData
from autoctr.data.views import PickedColumns
from autoctr.errors import UnsuitableModelError, first_few
from autoctr.features.columns import ALONE, ColumnCodes
from autoctr.features.holdout import holdout_for
from autoctr.features.statistics.counting import ClickCounter
from autoctr.features.statistics.pairs import RANKING_ROWS
from autoctr.features.storage import LONG_LOG, cache_of_selection, cached_array

_KEY = "columns-v2"  # raise the version whenever the same rows would give another ranking
_FEWEST = 2  # many blocks need a pair of fields
_SMOOTHING, _RIDGE = 10.0, 1e-3


def choose_columns(settings: ColumnsConfig, data: TrainingData, fewest_ids: int = 0) -> FieldSelection:
    """A share also keeps the best `fewest_ids` categorical columns, for a transform that needs them."""
    schema = data.schema
    if settings.names:
        names = {field for name in settings.names for field in _named(name, schema)}
        if not names:
            raise UnsuitableModelError(
                "model.columns.names has only columns of data.offset or data.monotone, which every model "
                "gets. Name another too, or put the others under data.ignore."
            )
    else:
        assert settings.share
        listed, ids = schema.single_valued, {one.name for one in schema.categorical if not one.is_cross}
        ranked = [listed[place] for place in cached_array(data, f"{_KEY}-ranking", lambda: _ranking(data))]
        names = set(ranked[: max(round(settings.share * len(ranked)), _FEWEST)])
        names |= set([name for name in ranked if name in ids][:fewest_ids])
        names |= set(schema.field_names) - set(listed)
    targets = {field.target for field in schema.sequences if field.name in names and field.target}
    return FieldSelection(schema, names | targets)


def _named(name: str, schema: Schema) -> list[str]:
    """A time column stands for its parts, such as `at.hour`."""
    fields: dict[str, list[str]] = {}
    for field in schema.field_names:
        fields.setdefault(field.rpartition(".")[0], []).append(field)
    fields |= {field: [] for field in schema.ruled}  # every model has these
    fields |= {field: [field] for field in schema.field_names}
    if found := find(name, list(fields)):
        return fields[found]
    raise UnsuitableModelError(
        f"model.columns.names: '{name}' is not among the features, which are "
        f"{first_few(schema.field_names, 20)}."
    )


def _ranking(data: TrainingData) -> NDArray[np.intp]:
    """The places in `Schema.single_valued`, best first. With several labels, a column's best rank counts."""
    sample = data.sampled(RANKING_ROWS)
    views = [sample.for_label(label) for label in range(len(data.schema.labels))] or [sample]
    if not data.schema.single_valued:
        return np.empty(0, np.intp)
    return np.argsort(np.min([np.argsort(_ranking_for_clicks(one)) for one in views], 0), kind="stable")


def _ranking_for_clicks(data: TrainingData) -> list[int]:
    rows, columns, names = data.train, ColumnCodes(data.schema), data.schema.single_valued
    counter, rates = (
        ClickCounter(rows, holdout_for(data), _SMOOTHING),
        np.zeros((len(names) + 1, len(rows)), np.float32),
    )
    owners = data.schema.owners
    codes = columns.all_codes(rows)
    for column, name in enumerate(owners["ids"] + owners["values"]):
        is_unseen = columns.is_unseen(rows, (column, ALONE))
        # A column may be read both ways.
        rates[names.index(name)] += counter.count(codes[column], is_unseen=is_unseen)[1][0]
    rates[-1], weights = rows.clicks, counter.amounts[:, 0] / counter.totals.weight
    rates -= (rates @ weights.astype(np.float32))[:, None]
    rates *= np.sqrt(weights)
    return by_elimination((rates @ rates.T).astype(np.float64))


def by_elimination(covariance: NDArray[np.float64]) -> list[int]:
    """Regress the last variable on the others, and drop the one that is missed least until none is left.

    So of two columns that say the same, one goes early. Those that lasted longest come first. A click rate
    that needs a negative slope is missed less than any other.
    """
    gram, target = covariance[:-1, :-1], covariance[:-1, -1]
    inverse = np.linalg.inv(gram + np.diag(_RIDGE * gram.diagonal() + 1e-9))
    left, dropped = list(range(len(gram))), []
    while left:
        worst = int(np.argmin(inverse @ target[left] / np.sqrt(inverse.diagonal())))
        inverse = inverse - np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst]
        inverse = np.delete(np.delete(inverse, worst, 0), worst, 1)
        dropped.append(left.pop(worst))
    return dropped[::-1]


def narrowed(data: TrainingData, selection: FieldSelection) -> TrainingData:
    """A long log's training rows are not copied."""
    if selection.names.issuperset(data.schema.field_names):
        return data
    train, first = data.train, selection.narrowed(data.train[:1])
    arrays: dict[str, Any] = {}
    for name, places in (selection.places | {"unseen": selection.places["ids"]}).items():
        view = None if getattr(first, name) is None else PickedColumns(getattr(train, name), places)
        arrays[name] = view if view is None or len(train) > LONG_LOG else view[:]
    return replace(
        data,
        schema=selection.schema,
        train=replace(train, **arrays),
        valid=selection.narrowed(data.valid[:]),
        cache=cache_of_selection(data, selection.names),
    )
