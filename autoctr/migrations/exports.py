"""Exports of formats 1 and 2, which hold no plan: it is rebuilt from the entries of their `serving.json`."""

from collections.abc import Mapping
from typing import Any

from autoctr.data.encoding.plan import BuiltHistory, EncodingPlan, FieldInput
from autoctr.data.parsing.labels import LabelRule
from autoctr.data.schema import CategoricalField, NumericField, Schema, SequenceField, VectorField


def plan_of_old_export(spec: Mapping[str, Any]) -> EncodingPlan:
    """What only training needs, such as quantiles and counts, is left empty."""
    inputs = {one["vocabulary"]: tuple(FieldInput(**part) for part in one["parts"]) for one in spec["ids"]}
    lists = {one.get("column") or one.get("name") or one["events"]: one for one in spec["sequences"]}
    histories = {name: one for name, one in lists.items() if "events" in one}
    schema = Schema(
        categorical=tuple(
            CategoricalField(name=name, vocabulary=name, is_cross=len(parts) > 1)
            for name, parts in inputs.items()
        ),
        numeric=tuple(NumericField(name=one["column"], quantiles=()) for one in spec["values"]),
        sequences=tuple(
            SequenceField(
                name=name,
                kind="multi" if one.get("keep") == "first" else "history",
                vocabulary=one.get("vocabulary", ""),
                length=one["length"],
                weight_unit=1 if one.get("weighted") else None,
            )
            for name, one in lists.items()
        ),
        vectors=tuple(
            VectorField(name=one["column"], means=(0,) * one["size"], spreads=(1,) * one["size"])
            for one in spec.get("vectors", ())
        ),
    )
    named = [
        *(part.column for parts in inputs.values() for part in parts),
        *(one["column"] for one in (*spec["values"], *spec["sequences"]) if "column" in one),
        *(one[key] for one in histories.values() for key in ("user", "time")),
    ]
    recency = spec.get("recency", {})
    return EncodingPlan(
        joins=tuple(
            {key: value for key, value in one.items() if key != "file"} for one in spec.get("joins", ())
        ),
        columns=spec.get("columns") or tuple(dict.fromkeys(named)),
        partitions=spec.get("partitions", ()),
        literal_quotes=spec.get("literal_quotes", False),
        decimal=None,
        decimals={one["column"]: one.get("decimal", spec["decimal"]) for one in spec["values"]},
        raw_keys=spec.get("first_release_keys", spec["version"] == 1),
        number_keys=spec.get("number_keys", ()),
        label=recency.get("label") or LabelRule(column=spec.get("label", "")),
        impressions=recency.get("impressions"),
        recency=recency.get("plan"),
        position=spec.get("position"),
        weight=None,
        group=None,
        negative_rate=1,
        fields=schema,
        inputs=inputs,
        times={name: known for name, known in spec["times"].items() if name in named or recency},
        separators={name: one["separator"] for name, one in lists.items() if "column" in one},
        histories={name: BuiltHistory(user=one["user"], time=one["time"]) for name, one in histories.items()},
        hashed={name: one["buckets"] for name, one in spec["vocabularies"].items() if "buckets" in one},
    )
