"""Feature transforms: what one model is given beside its columns, fitted on its training rows."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from autoctr.config.transforms import ColumnsConfig, TransformConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import CategoricalField, DerivedField, Rows, Schema, Vocabulary
from autoctr.data.selection import FieldSelection
from autoctr.data.training import TrainingData
from autoctr.features.storage import cache_of_selection, side_by_side

if TYPE_CHECKING:  # ONNX is an extra
    from autoctr.features.graph import Graph, Value

Values = NDArray[np.float32]  # [N, the widths of a transform's fields]
_SELECTED = "columns.json"


class Fitted(NamedTuple):
    transform: Transform
    # What training rows get in place of `apply`. No label may reach its own row, nor in time an earlier one.
    train: Values | None = None
    # These two are for a transform that gives ids.
    unseen: NDArray[np.bool_] | None = None  # as in `Rows`
    ids: Renumbering | None = None  # from those of the earlier transform


class Transform(ABC):
    """Derives finite numbers of about unit size from encoded rows.

    A network projects each of its `fields` to one vector. Trees take each number as a column.
    A transform with `vocabularies` has no fields, and gives a column of ids for each vocabulary instead.
    """

    fields: Sequence[DerivedField]
    vocabularies: Mapping[str, Vocabulary] = {}

    @classmethod
    @abstractmethod
    def fit(
        cls, settings: Any, data: TrainingData, check_time: Callable[[], None], earlier: Self | None
    ) -> Fitted:
        """Learn from `data.train` alone, whose rows have their times and requests if the log does.

        Call `check_time` between steps: it may raise to abandon the work.
        A warm start passes the `earlier` transform, renumbered. Its fields must stay, and keep their meaning.
        """

    @abstractmethod
    def apply(self, rows: Rows) -> Values:
        """For served rows, which lack labels, times and requests. No row may affect another."""

    @abstractmethod
    def export(self, graph: Graph) -> Value:
        """Add nodes that give what `apply` does."""

    @abstractmethod
    def renumbered(self, schema: Schema, ids: Renumbering) -> Self:
        """For the grown vocabularies of `schema`. A new id gets what an unseen one did."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """The model and its other transforms write to the same folder."""

    @classmethod
    @abstractmethod
    def load(cls, settings: Any, folder: Path, schema: Schema) -> Self: ...

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The stored numbers that scoring needs. A search's limits count them like weights."""


TransformType = TypeVar("TransformType", bound=type[Transform])
TRANSFORMS: dict[type[TransformConfig], type[Transform]] = {}


def register_transform(config: type[TransformConfig]) -> Callable[[TransformType], TransformType]:
    """Class decorator. A built-in transform is the module of this package that has its config's name."""

    def register(transform: TransformType) -> TransformType:
        TRANSFORMS[config] = transform
        return transform

    return register


def transform_type(settings: TransformConfig) -> type[Transform]:
    if type(settings) not in TRANSFORMS:
        import_module(f"autoctr.features.{settings.name}")
    return TRANSFORMS[type(settings)]


class Transforms:
    """One model's transforms, by name. Each reads the selected fields. Their values stand side by side."""

    def __init__(
        self,
        schema: Schema,
        parts: dict[str, Transform],
        selection: FieldSelection | None,
        moves: Sequence[Renumbering] = (),
    ) -> None:
        """`schema` has only the selected fields. After a warm start, `moves` lead to the parts' new ids."""
        self.parts, self.selection, self.moves = parts, selection, moves
        self.of_ids = [name for name, part in parts.items() if part.vocabularies]
        self.of_numbers = [name for name in parts if name not in self.of_ids]
        fields = tuple(field for part in parts.values() for field in part.fields)
        words = {name: one for part in parts.values() for name, one in part.vocabularies.items()}
        crosses = (CategoricalField(name=name, vocabulary=name, is_cross=True) for name in words)
        added = {"categorical": (*schema.categorical, *crosses), "vocabularies": schema.vocabularies | words}
        self.schema = schema.model_copy(update={"derived": fields, **added})  # as the model sees it
        self.width = sum(field.width for field in fields)
        self.parameter_count = sum(part.parameter_count for part in parts.values())

    def added_to(self, rows: Rows) -> Rows:
        rows = self.selection.narrowed(rows) if self.selection else rows
        values = [self.parts[name].apply(rows) for name in self.of_numbers]
        if self.of_ids:
            ids = np.hstack([rows.ids, *(self.parts[name].apply(rows) for name in self.of_ids)])
            rows = replace(rows, ids=ids, unseen=None)
        return _with_derived(rows, np.hstack(values) if values[1:] else next(iter(values), None))

    def completed(self, *moves: Renumbering) -> Renumbering:
        """The ids of every other vocabulary of the model stay as they are."""
        same = {name: np.arange(one.size, dtype=np.int32) for name, one in self.schema.vocabularies.items()}
        return Renumbering(
            same | {name: ids for one in moves for name, ids in one.new_to_old.items()},
            same | {name: ids for one in moves for name, ids in one.old_to_new.items()},
        )

    def renumbered(self, schema: Schema, ids: Renumbering) -> Transforms:
        selection = self.selection and FieldSelection(schema, self.selection.names)
        schema = selection.schema if selection else schema
        return Transforms(
            schema, {name: one.renumbered(schema, ids) for name, one in self.parts.items()}, selection
        )

    def save(self, folder: Path) -> None:
        if self.selection:
            (folder / _SELECTED).write_text(json.dumps(sorted(self.selection.names)), encoding="utf-8")
        for part in self.parts.values():
            part.save(folder)

    @classmethod
    def load(cls, settings: Sequence[TransformConfig], folder: Path, schema: Schema) -> Transforms:
        selection, parts = None, {}
        for one in _columns_first(settings):
            if isinstance(one, ColumnsConfig):
                selection = FieldSelection(schema, json.loads((folder / _SELECTED).read_bytes()))
                schema = selection.schema
            else:
                parts[one.name] = transform_type(one).load(one, folder, schema)
        return cls(schema, parts, selection)


def _columns_first(settings: Sequence[TransformConfig]) -> list[TransformConfig]:
    return sorted(settings, key=lambda one: not isinstance(one, ColumnsConfig))


def fit_transforms(
    settings: Sequence[TransformConfig],
    data: TrainingData,
    check_time: Callable[[], None] = lambda: None,
    earlier: Transforms | None = None,
) -> tuple[Transforms, Callable[[], TrainingData]]:
    """The transforms, and a function that gives `data` with their values, which may take a pass over it."""
    selection, fits = None, {}
    for one in _columns_first(settings):
        if isinstance(one, ColumnsConfig):
            from autoctr.features.selecting import choose_columns, narrowed  # it uses the statistics' code

            fewest_ids = max(other.fewest_ids for other in settings)
            selection = (earlier and earlier.selection) or choose_columns(one, data, fewest_ids)
            data = narrowed(data, selection)
        else:
            start = earlier.parts[one.name] if earlier else None
            fits[one.name] = transform_type(one).fit(one, data, check_time, start)
    parts, moves = (
        {name: fit.transform for name, fit in fits.items()},
        [fit.ids for fit in fits.values() if fit.ids],
    )
    transforms = Transforms(data.schema, parts, selection, moves)

    def transformed() -> TrainingData:
        train, valid = _whole(transforms, data.train, fits), _whole(transforms, data.valid, {})
        cache = cache_of_selection(data, transforms.schema.field_names) if transforms.of_ids else data.cache
        return replace(data, schema=transforms.schema, train=train, valid=valid, cache=cache)

    return transforms, transformed


def _whole(transforms: Transforms, rows: Rows, fits: Mapping[str, Fitted]) -> Rows:
    """As `added_to`, for any number of selected rows. Training rows come with their `fits`."""

    def columns(names: Sequence[str], index: Any) -> Iterator[NDArray[Any]]:
        for name in names:
            own = fits[name].train if fits else None
            yield transforms.parts[name].apply(rows[index]) if own is None else own[index]

    def values(index: Any) -> list[Values]:
        return list(columns(transforms.of_numbers, index))

    def ids(index: Any) -> list[NDArray[Any]]:
        return [rows.ids[index], *columns(transforms.of_ids, index)]

    found = _with_derived(
        rows, side_by_side(values, len(rows), transforms.width) if transforms.width else None
    )
    if not transforms.of_ids:
        return found
    shape, unseen = (len(rows), len(transforms.schema.categorical)), None
    flags: list[Any] = [rows.unseen, *(fits[name].unseen if fits else None for name in transforms.of_ids)]
    if all(one is not None for one in flags):
        unseen = side_by_side(lambda index: [one[index] for one in flags], *shape, np.bool_)
    return replace(found, ids=side_by_side(ids, *shape, np.int32), unseen=unseen)


def _with_derived(rows: Rows, values: Values | None) -> Rows:
    return replace(rows, derived=values, recency=None)  # only a transform reads that, and it is wide
