"""The columns of `data.offset` and `data.monotone`: numbers that may reach a score by one road only."""

import numpy as np

from autoctr.config.data import Column, DataConfig
from autoctr.data.joins.source import JoinedSource
from autoctr.data.parsing.offsets import RANGES, as_logits
from autoctr.data.preprocessing.fields import FittedFields
from autoctr.data.readers import names
from autoctr.data.schema import NumericField, Rows, Schema
from autoctr.data.training import at_true_rate
from autoctr.errors import AutoCTRError

_NUMERIC = Column(kind="numeric")
_SUSPECT_RATIO = 10  # of predicted over observed clicks


def with_rules_declared(config: DataConfig, source: JoinedSource) -> DataConfig:
    """Spells their columns as `source` does and declares them numeric, so none is guessed to be else."""
    if not config.has_rules:
        return config
    offset = config.offset and names.require(config.offset, source.columns, "data.offset", source.name)
    source.require_own(offset, "the offset")
    monotone = {
        names.require(name, source.columns, "data.monotone", source.name): direction
        for name, direction in config.monotone.items()
    }
    if len(monotone) < len(config.monotone):
        raise AutoCTRError("data.monotone names one column twice. Give each once.")
    if offset in monotone:
        raise AutoCTRError(f"'{offset}' is the offset, which scores rise with. Remove it from data.monotone.")
    keys = dict.fromkeys(monotone, "data.monotone") | ({offset: "data.offset"} if offset else {})
    for use, named in _other_uses(config, source).items():
        for name in filter(keys.__contains__, (names.find(one, source.columns) for one in named if one)):
            assert name is not None
            raise AutoCTRError(
                f"'{name}' is under {keys[name]}, so it is read as a number and reaches the score in no "
                f"other way. It cannot also be {use}. Remove it from one of them."
            )
    columns = config.columns | dict.fromkeys(keys, _NUMERIC)
    return config.model_copy(update={"offset": offset, "monotone": monotone, "columns": columns})


def _other_uses(config: DataConfig, source: JoinedSource) -> dict[str, list[str | None]]:
    roles = ("weight", "impressions", "position", "time", "request")
    return {
        "a label": [*config.labels],
        "under data.ignore": [*config.ignore],
        **{f"data.{role}": [getattr(config, role) or None] for role in roles},
        "another kind in data.columns": [name for name, one in config.columns.items() if one != _NUMERIC],
        "in data.crosses": [part for parts in config.crosses.values() for part in parts],
        "in a history": [
            *(name for one in config.histories.values() for name in (one.user, one.item)),
            *(one.target for one in config.columns.values()),
        ],
        "in data.recency": [*config.recency.columns] if config.recency else [],
        "the key of a side table": [name for join in source.joins.plans for name in join.key],
    }


def mark_rules(fields: FittedFields) -> None:
    config, marked = fields.data.config, dict[str, str]()
    for place, field in enumerate(fields.numeric):
        summary = fields.summaries[name := field.name]
        if name == config.offset:
            _check_scores(field, config)
            marked, said = {"offset": config.offset_scale}, {"kind": "offset", "reason": "set in data.offset"}
        elif direction := config.monotone.get(name):
            if field.quantiles[0] == field.quantiles[-1]:
                raise AutoCTRError(
                    f"data.monotone: '{name}' has fewer than two different numbers in the training rows, so "
                    "nothing can be learnt of it. Remove it there."
                )
            marked, said = {"monotone": direction}, {"reason": f"{direction}, as set in data.monotone"}
        else:
            continue
        fields.numeric[place] = field.model_copy(update=marked)
        fields.summaries[name] = summary.model_copy(update=said)


def _check_scores(field: NumericField, config: DataConfig) -> None:
    if set(field.quantiles) == set(RANGES[config.offset_scale]):
        raise AutoCTRError(
            f"data.offset: '{field.name}' holds decisions, {field.quantiles[0]:g} or "
            f"{field.quantiles[-1]:g}, and not the scores behind them. Name the column of those."
        )


def offset_warnings(schema: Schema, train: Rows, negative_rate: float) -> list[str]:
    """Percentages below 1 pass for probabilities, and a missing score is often logged as 0."""
    if not (found := schema.offset):
        return []
    (column, scale), rows = found, at_true_rate(train.without_features(), negative_rate)
    field = schema.numeric[column]
    logits, warnings = as_logits(train.values[:, column], scale), []
    chances = (1 + np.tanh(logits / 2)) / 2
    predicted, observed = (np.average(one, weights=rows.weights) for one in (chances, rows.clicks))
    if not observed / _SUSPECT_RATIO < predicted < observed * _SUSPECT_RATIO:
        warnings.append(
            f"Read on the scale '{scale}', '{field.name}' predicts {predicted / observed:.3g} times "
            "the clicks. Training corrects its level. If it has another scale, set data.offset_scale."
        )
    if wrong := np.count_nonzero(np.isinf(logits) & ((logits > 0) != rows.clicks)):
        warnings.append(
            f"In {wrong:,} training rows, '{field.name}' is certain of the wrong outcome. Log more digits, "
            "and where there is no score, give the usual one instead of 0."
        )
    return warnings
