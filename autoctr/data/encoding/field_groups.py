"""Dividing a plan into groups of fields that read the same columns, so that each can be encoded alone."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.event_log import RecencyPlan
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.joins.table import needed_columns
from autoctr.data.schema import PADDING, Rows, Schema


class FieldGroup(NamedTuple):
    columns: tuple[str, ...]  # of a request: in the place of a joined column stands its table's key
    needed: list[str]  # those and the joined ones
    plan: EncodingPlan  # with only these fields
    slots: slice | NDArray[np.intp]  # its columns of a `FlatLayout`


class FlatLayout:
    """The arrays of `Rows` side by side as float64, which holds all of their values exactly."""

    def __init__(self, schema: Schema) -> None:
        self.owners: list[str] = []  # the field of each column
        self._spans = {}
        for array, names in schema.owners.items():
            self._spans[array] = slice(len(self.owners), len(self.owners) + len(names))
            self.owners += names
        self._has_vectors, self._has_weights = bool(schema.vectors), schema.has_entry_weights

    def slots(self, fields: Collection[str]) -> slice | NDArray[np.intp]:
        own = np.flatnonzero([name in fields for name in self.owners])
        return slice(int(own[0]), int(own[-1]) + 1) if own[-1] - own[0] < len(own) else own

    def flattened(self, rows: Rows) -> NDArray[np.float64]:
        """[N, slots], from the rows of one group."""
        weights = rows.entry_weights
        if weights is None and self._has_weights:
            weights = rows.sequences != PADDING
        arrays = (rows.ids, rows.values, rows.sequences, rows.vectors, weights)
        return np.concatenate([one for one in arrays if one is not None], axis=1, dtype=np.float64)

    def rows(self, flat: NDArray[np.float64], recency: NDArray[np.float32] | None) -> Rows:
        spans = self._spans
        return Rows(
            flat[:, spans["ids"]].astype(np.int32),
            flat[:, spans["values"]].copy(),
            flat[:, spans["sequences"]].astype(np.int32),
            vectors=flat[:, spans["vectors"]].astype(np.float32) if self._has_vectors else None,
            entry_weights=flat[:, spans["entry_weights"]].astype(np.float32) if self._has_weights else None,
            recency=recency,
        )


def own_columns(plan: EncodingPlan, columns: Collection[str]) -> tuple[str, ...]:
    """What a row must hold in order to have `columns` once it is joined."""
    needed, joined = needed_columns(plan.joins, list(columns)), plan.joined_columns
    return tuple(name for name in plan.columns if name in needed and name not in joined)


def _group(
    plan: EncodingPlan, fields: Collection[str], slots: slice | NDArray[np.intp], recency: RecencyPlan | None
) -> FieldGroup:
    own = plan.model_copy(update={"recency": recency}).only(fields)
    columns = own.feature_columns
    return FieldGroup(own_columns(plan, columns), needed_columns(plan.joins, sorted(columns)), own, slots)


def field_groups(plan: EncodingPlan, layout: FlatLayout) -> list[FieldGroup]:
    """Those with the fewest columns come first."""
    fields = defaultdict(list)
    for field in dict.fromkeys(layout.owners):
        fields[own_columns(plan, plan.columns_of(field))].append(field)
    groups = [_group(plan, own, layout.slots(own), None) for own in fields.values()]
    return sorted(groups, key=lambda group: len(group.columns))


def recency_group(plan: EncodingPlan) -> FieldGroup | None:
    return _group(plan, (), slice(0), plan.recency) if plan.recency else None
