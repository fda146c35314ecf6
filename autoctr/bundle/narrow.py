"""Scoring without the columns that a model dropped."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.joins.table import needed_columns
from autoctr.data.schema import Rows
from autoctr.data.selection import FieldSelection
from autoctr.learners.base import Model
from autoctr.learners.ensemble import fields_read


class _OfNarrowRows(Model):
    def __init__(self, model: Model, selection: FieldSelection) -> None:
        super().__init__(negative_rate=1)  # the model corrects for downsampling itself
        self.model, self.selection = model, selection

    @property
    def parameter_count(self) -> int:
        return self.model.parameter_count

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return self.model.logits(self.selection.widened(rows))

    def save(self, folder: Path) -> None:
        self.model.save(folder)


def with_dropped(encoder: Encoder, narrow: EncodingPlan) -> Encoder:
    """With a note of the columns that `narrow` does without, but for those that say how a row counts."""
    plan = encoder.plan
    kept = needed_columns(narrow.joins, narrow.model_copy(update={"clock": None}).columns_in_use)
    read = needed_columns(plan.joins, plan.feature_columns)
    dropped = tuple(name for name in read if name not in kept and name != plan.request)
    if dropped == plan.dropped:
        return encoder
    return replace(encoder, plan=plan.model_copy(update={"dropped": dropped}))


def narrowest(encoder: Encoder, model: Model) -> tuple[Encoder, Model]:
    """An encoder that reads only the columns that `model` needs, and the model for its rows."""
    plan, names = encoder.plan if encoder.event_log else encoder.plan.without_recency(), fields_read(model)
    if names is None:
        return encoder, model
    columns = plan.only(names).feature_columns
    # Crosses and events spell a column's values as its own field does, so every field of these columns stays.
    fields = [name for name in plan.fields.field_names if plan.columns_of(name).issubset(columns)]
    selection, plan = FieldSelection(plan.fields, fields), plan.only(fields)
    vocabularies = {name: encoder.vocabularies[name] for name in selection.schema.vocabularies}
    plan = plan.model_copy(update={"fields": selection.schema})
    events = {name: encoder.events[name] for name in plan.histories}
    needed = needed_columns(plan.joins, columns)
    narrow = replace(encoder, plan=plan, vocabularies=vocabularies, events=events)
    narrow = narrow.with_side_tables([table.only(needed) for table in encoder.side_tables])
    return narrow, _OfNarrowRows(model, selection)
