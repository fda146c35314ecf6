"""Feature transforms: what one model is given beside its columns, fitted on its training rows."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from autoctr.config.transforms import ColumnsConfig, TransformConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.data.selection import FieldSelection
from autoctr.data.training import TrainingData
from autoctr.features.storage import side_by_side

if TYPE_CHECKING:  # ONNX is an extra
    from autoctr.features.graph import Graph, Value

Values = NDArray[np.float32]  # [N, the widths of a transform's fields]
_SELECTED = "columns.json"


class Fitted(NamedTuple):
    transform: Transform
    # What training rows get in place of `apply`. No label may reach its own row, nor in time an earlier one.
    train: Values | None = None
    valid: Values | None = None  # what `apply` gives the validation rows, if that is at hand


class Transform(ABC):
    """Derives finite numbers of about unit size from encoded rows.

    A network projects each of its `fields` to one vector. Trees take each number as a column.
    """

    fields: Sequence[DerivedField]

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

    def __init__(self, schema: Schema, parts: dict[str, Transform], selection: FieldSelection | None) -> None:
        """`schema` has only the selected fields."""
        self.parts, self.selection = parts, selection
        fields = tuple(field for part in parts.values() for field in part.fields)
        self.schema = schema.model_copy(update={"derived": fields})  # as the model sees it
        self.width = sum(field.width for field in fields)
        self.parameter_count = sum(part.parameter_count for part in parts.values())

    def added_to(self, rows: Rows) -> Rows:
        rows = self.selection.narrowed(rows) if self.selection else rows
        values = [part.apply(rows) for part in self.parts.values()]
        return _with_derived(rows, np.hstack(values) if values[1:] else next(iter(values), None))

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
    transforms = Transforms(data.schema, {name: fit.transform for name, fit in fits.items()}, selection)

    def whole(rows: Rows, given: Sequence[Values | None]) -> Rows:
        if not given:
            return _with_derived(rows, None)

        def values(index: Any) -> list[Values]:
            pairs = zip(transforms.parts.values(), given, strict=True)
            return [part.apply(rows[index]) if own is None else own[index] for part, own in pairs]

        return _with_derived(rows, side_by_side(values, len(rows), transforms.width))

    def transformed() -> TrainingData:
        train = whole(data.train, [fit.train for fit in fits.values()])
        valid = whole(data.valid, [fit.valid for fit in fits.values()])
        return replace(data, schema=transforms.schema, train=train, valid=valid)

    return transforms, transformed


def _with_derived(rows: Rows, values: Values | None) -> Rows:
    return replace(rows, derived=values, recency=None)  # only a transform reads that, and it is wide
