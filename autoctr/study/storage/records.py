"""What is remembered about each trained candidate."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel, Field, ValidationError

from autoctr.config.train import Metric
from autoctr.metrics.scores import score_of

Outcome = Literal["finished", "cut short", "pruned", "diverged", "ruled out", "over limit", "failed"]
SETTLED = (TrialState.COMPLETE, TrialState.PRUNED)  # those in Optuna's FAIL were interrupted, or repeats
_NOT_READABLE = "it was made outside autoctr, or its attributes are damaged"


class Entry(BaseModel):
    """One training run. A trial's fields are also its Optuna user attributes."""

    trial: int | None = None  # None for a baseline
    rerun: str = ""  # how a finalist's further run differs from its trial, such as "seed +1"
    name: str
    family: str = ""  # its branch of the space's first `one_of`
    outcome: Outcome
    valid: dict[str, float] = {}
    parameters: int | None = None
    latency_ms: float | None = None
    seconds: float
    reason: str | None = None
    config: dict[str, Any] | None = Field(None, repr=False)  # as drawn; with a model, it reproduces that

    @property
    def has_model(self) -> bool:
        return self.outcome in ("finished", "cut short")

    @property
    def key(self) -> str:
        """Names the run's files."""
        if self.trial is None:
            return f"baseline-{self.name}"
        return "-".join([str(self.trial), *re.findall(r"\w+", self.rerun.replace(",", ""))])

    @classmethod
    def of_trial(cls, trial: FrozenTrial, metric: Metric) -> "Entry":
        """Anyone may add trials to an Optuna study, or edit them. Those count as failed here."""
        with suppress(ValidationError):
            entry = cls.model_validate(trial.user_attrs | {"trial": trial.number})
            if entry._is_whole(metric):
                return entry
        return cls(trial=trial.number, name="unknown", outcome="failed", seconds=0, reason=_NOT_READABLE)

    def _is_whole(self, metric: Metric) -> bool:
        numbers = [*self.valid.values(), self.seconds, self.latency_ms or 0]
        has_scores = self.valid.keys() >= {metric, "auc", "logloss"}
        has_config = all(isinstance((self.config or {}).get(key), dict) for key in ("data", "model", "train"))
        if self.has_model and not (has_scores and has_config and self.parameters is not None):
            return False
        return (
            all(map(math.isfinite, numbers))
            and (has_scores or not self.valid)
            and (has_config or self.config is None)
        )


class Finalist(BaseModel):
    run: Entry  # the model that stands for it
    scores: list[float]  # the study's metric under each seed

    @property
    def mean(self) -> float:
        return sum(self.scores) / len(self.scores)


class Ensemble(BaseModel):
    """The best blend that was found, whether or not it was taken."""

    members: list[Entry]
    weights: list[float]
    gain: float  # over the single winner, on validation rows
    standard_error: float
    is_taken: bool


class Ending(BaseModel):
    """How the latest run of a search ended."""

    stopped: str  # why
    budget: str
    seconds: float
    workers: int = 1


class Summary(BaseModel):
    """What the latest run of a search chose."""

    finalists: list[Finalist]  # by their mean over seeds; the first is the winner
    ensemble: Ensemble | None
    single: dict[str, dict[str, float]]  # the winner's metrics, by split
    best: dict[str, dict[str, float]]  # those of `best/`
    warnings: list[str]


def ranked(entries: Iterable[Entry], metric: Metric) -> list[Entry]:
    """Those that gave a model, best first. The earlier one wins a tie."""
    return sorted((one for one in entries if one.has_model), key=lambda one: -score_of(one.valid, metric))
