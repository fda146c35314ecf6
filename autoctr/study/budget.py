"""How long a search may run."""

import math
import re
import time
from collections.abc import Callable
from copy import copy

from autoctr.errors import AutoCTRError

LONGEST_REPORT = 60  # seconds
MARGIN = 1.15  # on the time that a run is expected to take
_SECONDS_IN = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?)\s*(sec|min|s|m|h|d|)\s*"


Clock = Callable[[], float]  # in seconds


class Budget:
    """`trials` counts the whole study, earlier runs included. `seconds` count from now."""

    def __init__(self, trials: int | None, seconds: float | None, clock: Clock = time.perf_counter) -> None:
        self.trials, self.seconds, self.clock, self._started = trials, seconds, clock, clock()

    @property
    def elapsed(self) -> float:
        return self.clock() - self._started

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

    def timer(self, seconds: float | None) -> "Budget":
        """A new budget on the same clock."""
        return Budget(None, seconds, self.clock)

    def extended(self, seconds: float) -> "Budget":
        budget = copy(self)
        budget.seconds = None if self.seconds is None else self.seconds + seconds
        return budget

    def less(self, seconds: float) -> "Budget":
        return self.extended(-seconds)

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
