"""`data.recency`, which says what events a deployed model has."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from autoctr.config.base import Settings, Text, Texts, mistake

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_WITH_UNIT = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([dhms])")


def is_duration(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e18
    return is_number or (isinstance(value, str) and bool(_WITH_UNIT.fullmatch(value)))


def _checked_duration(value: Any) -> Any:
    if not is_duration(value):
        raise mistake("", f"'{value}' is not a duration. Write seconds, or such as 30s, 10m, 6h or 2d.")
    return value


Duration = Annotated[float | str, BeforeValidator(_checked_duration)]


def seconds_of(duration: float | str) -> float:
    return float(duration[:-1]) * _UNITS[duration[-1]] if isinstance(duration, str) else duration


def duration_text(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 2 * size), "s")
    return f"{seconds / _UNITS[unit]:.3g}{unit}"


class RecencyData(Settings):
    delay: Duration  # an event is known once it is older than this
    columns: Texts = ()  # whose values are followed; by default those with the most recurring values
    windows: tuple[Duration, ...] = Field((), max_length=8)  # by default fitted to the training rows' span
    id: Text | None = None  # the column that names an event; by default one that does so in the log

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        lengths = set(map(seconds_of, self.windows))
        if 0 in lengths or len(lengths) < len(self.windows):
            raise mistake("windows", "must be above zero, and differ from each other.")
        return self
