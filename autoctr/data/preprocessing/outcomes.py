"""Fitting the labels after the first, and checking that each can be learnt and measured."""

from collections.abc import Mapping
from dataclasses import replace

from autoctr.config.data import DataConfig
from autoctr.config.outcomes import LabelConfig, preceding
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.parsing.cells import Cells
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.parsing.numbers import is_missing
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.schema import LabelField, Rows
from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import weights_of


def later_rule(config: DataConfig, name: str, cells: Cells) -> LabelRule:
    filled = cells[~is_missing(cells.values)[cells.codes]]
    return LabelRule.fit(config.outcomes.get(name, LabelConfig()), name, filled)


def with_later_labels(encoder: Encoder, config: DataConfig, staged: StagedRows) -> Encoder:
    if len(names := config.labels) < 2:
        return encoder
    rules = [later_rule(config, name, staged.column(name)[: staged.starts[1]]) for name in names[1:]]
    labels = tuple(
        LabelField(
            name=name, follows=tuple(map(names.index, preceding(name, config.outcomes))), metric_weight=weight
        )
        for name, weight in zip(names, config.weights_in_metrics, strict=True)
    )
    schema = encoder.schema.model_copy(update={"labels": labels})
    return replace(
        encoder, plan=encoder.plan.model_copy(update={"fields": schema, "later_labels": tuple(rules)})
    )


def check_classes(parts: Mapping[str, Rows]) -> None:
    for part, rows in parts.items():
        for label, field in enumerate(rows.label_fields or ()):
            own = rows.without_features().for_label(label)
            counted = own.clicks[weights_of(own) > 0]
            if not 0 < counted.sum() < len(counted):
                raise AutoCTRError(
                    f"The {part} rows do not have both classes of the label '{field.name}': it is positive "
                    f"in {counted.sum():,} of the {len(counted):,} rows where it is known. An empty cell "
                    "means not known, so write 0 where it did not happen. Otherwise hold out more rows, or "
                    "leave this label out."
                )


def label_notes(train: Rows) -> list[str]:
    if not (fields := train.label_fields):
        return []
    notes = []
    for label, field in enumerate(fields):
        own = train.without_features().for_label(label)
        note = f"The label '{field.name}' is positive in {own.clicks.mean():.1%} of the training rows"
        if len(own) < len(train):
            note += f" where it is known, which are {len(own):,} of {len(train):,}"
        notes.append(note + (f". It follows '{fields[field.follows[0]].name}'." if field.follows else "."))
    total = sum(field.metric_weight for field in fields)
    shares = {field.name: field.metric_weight / total for field in fields if field.metric_weight}
    if len(shares) == 1:
        return [*notes, f"A metric without a label's name is that of '{min(shares)}' (data.metric_weights)."]
    mean = ", ".join(f"{share:.0%} '{name}'" for name, share in shares.items())
    return [*notes, f"A metric without a label's name is a weighted mean: {mean}."]
