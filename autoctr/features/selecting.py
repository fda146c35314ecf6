"""`model.columns`: the fields that a model and its other transforms are given."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.config.transforms import ColumnsConfig
from autoctr.data.schema import Schema
from autoctr.data.selection import FieldSelection
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError, first_few
from autoctr.features.columns import ALONE, ColumnCodes
from autoctr.features.holdout import holdout_for
from autoctr.features.statistics.counting import ClickCounter
from autoctr.features.statistics.pairs import RANKING_ROWS
from autoctr.features.storage import CELLS_PER_CHUNK, cached_array, cached_folder

_KEY = "columns-v1"  # raise the version whenever the same rows would give another ranking
_FEWEST = 2  # many blocks need a pair of fields
_SMOOTHING, _RIDGE = 10.0, 1e-3


def choose_columns(settings: ColumnsConfig, data: TrainingData, fewest_ids: int = 0) -> FieldSelection:
    """A share also keeps the best `fewest_ids` categorical columns, for a transform that needs them."""
    schema = data.schema
    if settings.names:
        names = {field for name in settings.names for field in _named(name, schema)}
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
    if name in schema.field_names:
        return [name]
    if parts := [field for field in schema.field_names if field.rpartition(".")[0] == name]:
        return parts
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
    counter, rates = ClickCounter(rows, holdout_for(data), _SMOOTHING), np.zeros((len(names), len(rows)))
    owners = data.schema.owners
    for column, name in enumerate(owners["ids"] + owners["values"]):
        is_unseen = columns.is_unseen(rows, (column, ALONE))
        counted = counter.count(columns.codes(rows, column), is_unseen=is_unseen)
        rates[names.index(name)] += counted.training[0]  # a column may be read both ways
    return by_elimination(np.cov(rates, rows.clicks, aweights=counter.weights))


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
    """The narrow training rows are written once, and mapped by every trial that keeps the same fields."""
    if selection.names.issuperset(data.schema.field_names):
        return data
    rows, key = data.train, hashlib.sha256(json.dumps(sorted(selection.names)).encode()).hexdigest()[:16]
    first = selection.narrowed(rows[:1])
    names = [name for name, array in first.arrays.items() if name in (*selection.places, "unseen")]

    def write(folder: Path) -> None:
        step, arrays = max(CELLS_PER_CHUNK // rows.width, 1), {}
        for name in names:
            shape, dtype = (len(rows), first.arrays[name].shape[1]), first.arrays[name].dtype
            arrays[name] = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape)
        for start in range(0, len(rows), step):
            part = selection.narrowed(rows[start : start + step])
            for name, array in arrays.items():
                array[start : start + step] = part.arrays[name]
        for array in arrays.values():
            array.flush()

    def read(folder: Path) -> dict[str, Any]:
        mapped = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in names}
        return dict.fromkeys((*selection.places, "unseen")) | mapped

    return replace(
        data,
        schema=selection.schema,
        train=replace(rows, **cached_folder(data, f"{_KEY}-{key}", write, read)),
        valid=selection.narrowed(data.valid[:]),
        cache=data.cache and data.cache / f"columns-{key}",
    )
