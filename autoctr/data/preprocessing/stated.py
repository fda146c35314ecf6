"""The rules of `kinds` that obey the config, its plan or the file's format."""

from dataclasses import replace

from autoctr.config.data import Column
from autoctr.config.plan import ColumnPlan
from autoctr.data.parsing.lists import are_weighted, likeliest_separator
from autoctr.data.parsing.rewriting import units_of
from autoctr.data.preprocessing.evidence import ColumnEvidence, KindChoice
from autoctr.data.preprocessing.infer import flag_rewrite, time_parts, vector
from autoctr.data.preprocessing.roles import history_targets
from autoctr.data.readers.names import declared_kinds

_BY_FORMAT = "fixed by the file's format"


def role(column: ColumnEvidence) -> KindChoice | None:
    name, config = column.name, column.config
    if name in config.labels:
        return KindChoice("label", "what is predicted")
    for key in ("weight", "impressions", "position"):
        if name == getattr(config, key):
            return KindChoice(key, f"set in data.{key}")
    return KindChoice("ignored", "set in data.ignore") if name in config.ignore else None


def declared(column: ColumnEvidence) -> KindChoice | None:
    """What data.columns leaves open comes from the plan, or else from the values."""
    if not (own := column.config.columns.get(column.name)):
        return None
    choice, plan = KindChoice(own.kind, "set in data.columns"), column.config.planned(column.name)
    if own.kind == "categorical" and column.is_nearly_unique:
        warning = f"'{column.name}' is nearly unique, like a row id, so little can be learnt from it."
        choice = replace(choice, warning=warning)
    if plan and plan.kind == own.kind:
        weighted = plan.weighted if own.weighted is None else own.weighted
        choice = replace(choice, separator=own.separator or plan.separator, weighted=weighted)
        return replace(choice, parts=plan.parts, padded=plan.padded, rewrite=plan.rewrite)
    if own.kind in ("multi", "history"):
        return _declared_list(column, own, choice)
    if column.config.planned_rows:  # a whole plan leaves out what is usual
        return choice
    if own.kind == "vector":
        return replace(choice, padded=bool((found := vector(column)) and found.padded))
    if own.kind == "numeric" and len(units := units_of(column.training_values)) == 1:
        return replace(choice, rewrite=f"unit {units[0]}")
    if own.kind == "time":
        return replace(choice, parts=time_parts(column))
    is_table = own.kind == "categorical" and not own.hash_buckets
    return replace(choice, rewrite=flag_rewrite(column, has_table=is_table))


def _declared_list(column: ColumnEvidence, own: Column, choice: KindChoice) -> KindChoice:
    separator, weighted = own.separator or likeliest_separator(column.training_values), own.weighted
    if weighted is None and own.kind == "multi":
        weighted = column.kind_by_format == "weighted" or are_weighted(column.training_values, separator)
        choice = replace(choice, reason=choice.reason + "; entries with weights, as name:weight" * weighted)
    return replace(choice, separator=separator, weighted=bool(weighted))


def history_target(column: ColumnEvidence) -> KindChoice | None:
    is_target = column.name in history_targets(column.config)
    return KindChoice("categorical", "a history lists its values") if is_target else None


def planned(column: ColumnEvidence) -> KindChoice | None:
    """A history is one only while data.columns gives its target."""
    plan = column.config.planned(column.name)
    return KindChoice.of(plan) if plan and plan.kind != "history" else None


def by_format(column: ColumnEvidence) -> KindChoice | None:
    if not (kind := column.kind_by_format):
        return None
    if kind in ("categorical", "numeric"):
        return KindChoice(kind, _BY_FORMAT, rewrite=flag_rewrite(column, has_table=kind != "numeric"))
    separator = " " if declared_kinds([column.name]) else None  # as RecBole writes lists
    return KindChoice("multi", _BY_FORMAT, separator, weighted=kind == "weighted")


def left_open(column: ColumnEvidence, choice: KindChoice) -> ColumnPlan | None:
    """What the plan must hold of this choice. None if the config says it all."""
    if role(column):
        return None
    plan = choice.as_plan()
    is_said = column.name in column.config.columns and plan == ColumnPlan(kind=plan.kind)
    return None if is_said and plan.kind not in ("multi", "history") else plan
