import pytest
from pydantic import ValidationError

from autoctr.config.data import DataConfig


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": {"a": "numerical"}}, "Did you mean 'numeric'"),
        ({"columns": {"a": {"kind": "numeric", "min_count": 3}}}, "has no effect"),
        ({"columns": {"a": "history"}}, "needs `target`"),
        ({"encoding": "utf-9"}, "unknown encoding"),
        ({"separator": "ab"}, "one ASCII character"),
        ({"negative_up_to": 2}, "without positive_from"),
        ({"positive_from": 2, "negative_up_to": 3}, "must be below"),
        ({"split": "group"}, "needs `group`"),
        ({"valid": "v.csv", "split": "time"}, "has no effect"),
        ({"valid_share": 0.5, "test_share": 0.5}, "no rows to train on"),
        ({"path": "a.csv", "simulated_rows": 500}, "has no effect"),
        ({"crosses": {"c": ["a"]}}, "two or more"),
        ({"histories": {"h": {"user": "u", "item": "i", "length": 1025}}}, "1024"),
    ],
)
def test_mistaken_settings_are_refused_before_any_data_is_read(settings, message):
    with pytest.raises(ValidationError, match=message):
        DataConfig(**settings)


def test_settings_round_trip():
    config = DataConfig(label=1, positive=True, columns={2024: "numeric"}, ignore="a", separator="tab")
    assert DataConfig(**config.model_dump(mode="json", exclude_defaults=True)) == config
    assert (config.label, config.positive, config.separator) == ("1", ("true",), "\t")
