"""Assembling a new encoder from the fields that were fitted to the training rows."""

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.vocabulary import HashLookup
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.parsing.positions import PositionRule
from autoctr.data.preprocessing.fields import FittedFields
from autoctr.data.schema import CategoricalField, Schema
from autoctr.errors import AutoCTRError, first_few


def encoder_from(fields: FittedFields, label: LabelRule, negative_rate: float, time: str | None) -> Encoder:
    """`time` is the column that orders the rows."""
    config, staged, times = fields.data.config, fields.data.staged, fields.data.times
    source = staged.sources[0]
    if not (fields.inputs or fields.numeric or fields.sequences or fields.vectors):
        ignored = [
            f"'{one.name}' ({one.reason})" for one in fields.summaries.values() if one.kind == "ignored"
        ]
        left_out = f" Left out: {first_few(ignored)}." if ignored else ""
        raise AutoCTRError(f"{source.name} has no column to predict the label from.{left_out}")
    timed = {one.column for inputs in fields.inputs.values() for one in inputs if one.part}
    timed |= {history.time for history in fields.histories.values()}
    numbers = staged.batches[0].typed - source.stored_as_text
    position = None
    if column := config.position:
        with staged.locating_errors(column):
            position = PositionRule.fit(
                column, staged.column(column)[fields.data.trains], staged.decimal(column)
            )
    schema = Schema(
        positions=position.count if position else 0,
        vocabularies=fields.vocabularies,
        categorical=tuple(
            CategoricalField(name=name, vocabulary=name, is_cross=len(inputs) > 1)
            for name, inputs in fields.inputs.items()
        ),
        numeric=tuple(fields.numeric),
        sequences=tuple(fields.sequences),
        vectors=tuple(fields.vectors),
    )
    plan = EncodingPlan(
        columns=tuple(source.columns),
        joins=tuple(source.joins.plans),
        partitions=tuple(source.partition_columns),
        literal_quotes=config.quoting is False,
        decimal=config.decimal,
        decimals={field.name: staged.written_decimal(field.name) for field in fields.numeric},
        label=label,
        impressions=config.impressions,
        weight=config.weight,
        group=config.group,
        position=position,
        negative_rate=negative_rate,
        fields=schema,
        inputs=fields.inputs,
        times={name: known for name, known in times.items() if name in timed},
        separators=fields.separators,
        histories=fields.histories,
        raw_keys=bool(config.plan and config.plan.raw_keys),
        number_keys=tuple(name for name in fields.inputs if name in numbers),
        rewrites=staged.rewrites,
        hashed={name: one.buckets for name, one in fields.lookups.items() if isinstance(one, HashLookup)},
        clock=(time, times[time]) if time else None,
    )
    return Encoder(plan, fields.lookups, fields.events)
