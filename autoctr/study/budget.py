"""How long a search may run."""

import math
import re
import time
from dataclasses import dataclass, field, replace

from autoctr.errors import AutoCTRError

LONGEST_REPORT = 60  # seconds
_SECONDS_IN = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?)\s*(sec|min|s|m|h|d|)\s*"


@dataclass(frozen=True)
class Budget:
    trials: int | None  # in the whole study, earlier runs included
    seconds: float | None  # for this run
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def remaining(self) -> float:
        return math.inf if self.seconds is None else max(self.seconds - self.elapsed, 0)

    @property
    def leeway(self) -> float:
        """How long training may take to stop by itself once its time is up."""
        return max(1.0, 0.03 * (self.seconds or 0))

    @property
    def for_report(self) -> float:
        return min(0.02 * (self.seconds or 0), LONGEST_REPORT)

    def out_of_time(self) -> bool:
        return not self.remaining

    def less(self, seconds: float) -> "Budget":
        return self if self.seconds is None else replace(self, seconds=self.seconds - seconds)

    def __str__(self) -> str:
        limits = [f"{self.trials} trials"] if self.trials else []
        if self.seconds:
            limits.append(f"{self.seconds:g} s" if self.seconds % 60 else f"{self.seconds / 60:g} min")
        return " or ".join(limits)


def parse_duration(duration: str | float, option: str = "--time") -> float:
    text, seconds = str(duration).strip().lower(), 0.0
    parts = re.findall(_PART, text)
    if not re.sub(_PART, "", text) and (len(parts) == 1 or all(unit for _, unit in parts)):
        seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if seconds <= 0:
        raise AutoCTRError(
            f"{option}: cannot read '{duration}' as a length of time. Write 90s, 10m or 1h30m."
        )
    return seconds
