"""Warnings for columns with so many unseen values that their format has probably changed."""

from collections.abc import Mapping

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.schema import Schema
from autoctr.errors import quoted

# A column is suspect when its share of known values falls to this fraction of the share in training.
_SUSPECT_RATIO = 0.1
_SUSPECT_RATIO_OF_MANY = 0.02  # articles or users turn over by themselves, whereas a new format leaves none
MOST_FIXED_VALUES = 100  # a column with no more, such as a device, is not expected to turn over
_MIN_EXPECTED_KNOWN = 5  # with fewer expected, unseen values may just be new users or items
_CONSEQUENCE = (
    "so the scores make little use of them. Check that they are filled in and written as in training."
)


def unseen_warnings(shares: Mapping[str, float], rows: int, plan: EncodingPlan) -> list[str]:
    """`shares` has each field's share of values without an id of their own, among `rows` rows."""
    expected = {
        name: known
        for name, known in _known_in_training(plan.fields).items()
        if name in shares and not _is_day_of_week(name, plan) and not _may_be_amount(name, plan)
    }
    suspect = [
        name for name, known in expected.items() if 1 - shares[name] <= _ratio(name, plan.fields) * known
    ]
    if len(suspect) == len(expected) and len(set(suspect) - plan.read_both_ways) > 1:
        return [f"The values of every id column ({quoted(suspect)}) are unseen in training, {_CONSEQUENCE}"]
    return [
        f"{shares[name]:.0%} of the values of '{name}' are unseen in training, {_CONSEQUENCE}"
        for name in suspect
        if rows * expected[name] >= _MIN_EXPECTED_KNOWN
    ]


def _is_day_of_week(name: str, plan: EncodingPlan) -> bool:
    """After a log of less than a week, a new one is no fault."""
    return any("week" in (one.part or "") for one in plan.inputs.get(name, ()))


def _may_be_amount(name: str, plan: EncodingPlan) -> bool:
    """New values of a duration, say, are used as numbers."""
    return name in plan.read_both_ways and not _has_few_values(name, plan.fields)


def _has_few_values(name: str, schema: Schema) -> bool:
    return name in schema.vocabularies and schema.vocabularies[name].size - 1 <= MOST_FIXED_VALUES


def _ratio(name: str, schema: Schema) -> float:
    return _SUSPECT_RATIO if _has_few_values(name, schema) else _SUSPECT_RATIO_OF_MANY


def _known_in_training(schema: Schema) -> dict[str, float]:
    """Each column's share of training rows with an id. It is low for a column of mostly rare values."""
    columns = {field.name: field.vocabulary for field in schema.categorical if not field.is_cross}
    lists = {field.name: field.vocabulary for field in schema.sequences}
    totals = {name: vocabulary.total_count for name, vocabulary in schema.vocabularies.items()}
    counted = {name: totals.get(vocabulary, 0) for name, vocabulary in (columns | lists).items()}
    # The number of training rows is not stored, but the fullest column has an id in nearly all of them.
    rows = max((counted[name] for name in columns), default=0)
    return {name: count / max(count, rows) for name, count in counted.items() if count}
