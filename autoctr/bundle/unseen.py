"""Warnings for columns with so many unseen values that their format has probably changed."""

from collections.abc import Mapping

from autoctr.data.schema import Schema
from autoctr.errors import first_few

_SUSPECT_RATIO = 0.1  # warn when the share of known values falls to this fraction of the share in training
_MIN_EXPECTED_KNOWN = 5  # with fewer expected, unseen values may just be new users or items
_CONSEQUENCE = (
    "so the scores make little use of them. Check that they are filled in and written as in training."
)


def unseen_warnings(shares: Mapping[str, float], rows: int, schema: Schema) -> list[str]:
    """`shares` has each field's share of values without an id of their own, among `rows` rows."""
    expected = {name: known for name, known in _known_in_training(schema).items() if name in shares}
    suspect = [name for name, known in expected.items() if 1 - shares[name] <= _SUSPECT_RATIO * known]
    if len(suspect) == len(expected) > 1:
        names = first_few([f"'{name}'" for name in suspect])
        return [f"The values of every id column ({names}) are unseen in training, {_CONSEQUENCE}"]
    return [
        f"{shares[name]:.0%} of the values of '{name}' are unseen in training, {_CONSEQUENCE}"
        for name in suspect
        if rows * expected[name] >= _MIN_EXPECTED_KNOWN
    ]


def _known_in_training(schema: Schema) -> dict[str, float]:
    """Each column's share of training rows with an id. It is low for a column of mostly rare values."""
    columns = {field.name: field.vocabulary for field in schema.categorical if not field.is_cross}
    lists = {field.name: field.vocabulary for field in schema.sequences}
    counted = {
        name: schema.vocabularies[vocabulary].total_count for name, vocabulary in (columns | lists).items()
    }
    # The number of training rows is not stored, but the fullest column has an id in nearly all of them.
    rows = max((counted[name] for name in columns), default=0)
    return {name: count / max(count, rows) for name, count in counted.items() if count}
