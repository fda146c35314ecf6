"""What is remembered about each trained candidate."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any, Literal

from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel, Field, PlainSerializer, ValidationError, computed_field

from autoctr.config.train import Metric
from autoctr.learners.base import Schedule
from autoctr.learners.calibration import NO_CHANGE, Calibrator
from autoctr.metrics.paired import Interval
from autoctr.metrics.scores import score_of

RECORDED = (TrialState.COMPLETE, TrialState.PRUNED)  # trials in Optuna's FAIL state were discarded
_NOT_READABLE = "it was made outside autoctr, or its attributes are damaged"


class Outcome(StrEnum):
    """The values are stored in studies and shown to users."""

    FINISHED = "finished"
    CUT_SHORT = "cut short"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    RULED_OUT = "ruled out"
    OVER_LIMIT = "over limit"
    FAILED = "failed"


class Costs(BaseModel):
    """What a model takes to serve. The last four are measured only under their limits."""

    parameters: int | None = None
    latency_ms: float | None = None
    request_ms: float | None = None
    encoding_ms: float | None = None  # the part of `request_ms` that a blend's members share
    megabytes: float | None = None
    encoder_megabytes: float | None = None  # likewise

    def costs(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in Costs.model_fields}


def total_costs(models: Sequence[Costs]) -> Costs:
    """Those of a blend or a bag."""

    def total(key: str, shared: str = "") -> Any:
        known = [
            (own, getattr(one, shared, 0) or 0) for one in models if (own := getattr(one, key)) is not None
        ]
        return (
            round(sum(own - part for own, part in known) + max(part for _, part in known), 6)
            if known
            else None
        )

    return Costs(
        parameters=total("parameters"),
        latency_ms=total("latency_ms"),
        request_ms=total("request_ms", "encoding_ms"),
        encoding_ms=total("encoding_ms", "encoding_ms"),
        megabytes=total("megabytes", "encoder_megabytes"),
        encoder_megabytes=total("encoder_megabytes", "encoder_megabytes"),
    )


class Entry(Costs):
    """One training run. A trial's fields are also its Optuna user attributes."""

    trial: int | None = None  # None for a baseline
    rerun_rows: int = 0  # for a finalist that was trained again on more rows
    rerun_seed: int = 0  # what was added to a finalist's seed
    variant: str = ""  # a word for a further run that differs in another way
    name: str
    family: str = ""  # its branch of the space's first `one_of`
    outcome: Annotated[Outcome, PlainSerializer(str, return_type=str)]
    valid: dict[str, float] = {}
    seconds: float
    statistics_seconds: float = 0  # the part of them that later runs with the same statistics are spared
    reason: str | None = None
    config: dict[str, Any] | None = Field(None, repr=False)  # reproduces the model, if there is one
    schedule: Schedule | None = Field(None, repr=False)  # for finishing

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rerun(self) -> str:
        """How a finalist's further run differs from its trial, such as "seed +1". Empty for other runs."""
        parts = {f"{self.rerun_rows:,} rows": self.rerun_rows, f"seed +{self.rerun_seed}": self.rerun_seed}
        parts[self.variant] = bool(self.variant)
        return ", ".join(text for text, number in parts.items() if number)

    @property
    def has_model(self) -> bool:
        return self.outcome in (Outcome.FINISHED, Outcome.CUT_SHORT)

    def had_less_than(self, other: "Entry") -> bool:
        """Whether it was cut short or had fewer rows, so that losing to `other` says little."""
        own, others = (run.setting("train", "sample_rows") or math.inf for run in (self, other))
        return self.outcome is Outcome.CUT_SHORT or own < others

    @property
    def seconds_to_repeat(self) -> float:
        return max(self.seconds - self.statistics_seconds, 0)

    @property
    def key(self) -> str:
        """Names the run's files."""
        first = f"baseline-{self.name}" if self.trial is None else str(self.trial)
        first += self.variant and f"-{self.variant}"
        rows, seed = self.rerun_rows, self.rerun_seed
        return first + (f"-{rows}-rows" if rows else "") + (f"-seed-{seed}" if seed else "")

    @property
    def label(self) -> str:
        """Such as "trial 3 (seed +1)" or "baseline lr"."""
        first = f"baseline {self.name}" if self.trial is None else f"trial {self.trial}"
        return first + (f" ({self.rerun})" if self.rerun else "")

    @property
    def title(self) -> str:
        return self.label if self.trial is None else f"{self.label}, {self.name}"

    def setting(self, section: str, key: str) -> Any:
        """A value of its config, or None. This is much quicker than building the config."""
        return (self.config or {}).get(section, {}).get(key)

    @classmethod
    def of_trial(cls, trial: FrozenTrial, metric: Metric) -> "Entry":
        """Anyone may add trials to an Optuna study, or edit them. Those count as failed here."""
        with suppress(ValidationError):
            entry = cls.model_validate(trial.user_attrs | {"trial": trial.number})
            if entry._is_whole(metric):
                return entry
        return cls(
            trial=trial.number, name="unknown", outcome=Outcome.FAILED, seconds=0, reason=_NOT_READABLE
        )

    def _is_whole(self, metric: Metric) -> bool:
        numbers = [*self.valid.values(), self.seconds, self.statistics_seconds]
        numbers += filter(None, self.costs().values())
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
    run: Entry  # its run under the first seed
    scores: list[float]  # the study's metric under each seed
    gap: Interval | None = None  # its mean against the first finalist's

    @property
    def mean(self) -> float:
        return sum(self.scores) / len(self.scores)


class Ensemble(BaseModel):
    """The best blend that was found, whether or not it was taken."""

    members: list[Entry]
    weights: list[float]
    gain: float  # over the best single model
    standard_error: float
    is_taken: bool
    gain_within_requests: float | None = None  # in AUC, where that counted as much as `gain`
    is_out_of_fold: bool = False  # or else it was chosen on the validation rows
    worsens_logloss: bool = False  # clearly, which rules it out


class BestModel(BaseModel):
    """The model in `best/`, which is the search's winner."""

    config: dict[str, Any] = Field(repr=False)  # `train` repeats it
    members: list[Entry]  # the runs that it is made of, heaviest first: trials, their reruns or baselines
    weights: list[float]
    finish: Literal["none", "refit", "bag"] = "none"  # how it learnt from the validation rows too
    folds: int | None = None  # of a bag
    parameters: int
    latency_ms: float
    request_ms: float | None = None  # these two are measured only under their limits
    megabytes: float | None = None
    metrics: dict[str, dict[str, float]]  # "valid", from before finishing; "test"; a bag's "out_of_fold"
    blend_calibrator: Calibrator = NO_CHANGE  # before finishing

    @property
    def serving_costs(self) -> str:
        """Those that were measured for a limit, such as "1.9 ms a request, 0.42 MB"."""
        measured = {"{:.3g} ms a request": self.request_ms, "{:.3g} MB": self.megabytes}
        return ", ".join(words.format(cost) for words, cost in measured.items() if cost)

    @property
    def description(self) -> str:
        """Such as "a blend of 3 models, refitted on the training and validation rows"."""
        subject = f"a blend of {len(self.members)} models" if self.members[1:] else self.members[0].title
        finished = {
            "none": "as trained on the training rows",
            "refit": "refitted on the training and validation rows",
            "bag": f"bagged over {self.folds} folds of the training and validation rows",
        }
        return f"{subject}, {finished[self.finish]}"


class Ending(BaseModel):
    """How the latest run of a search ended."""

    stopped: str  # why
    budget: str
    seconds: float
    workers: int = 1


class Freshness(BaseModel):
    """What the best single run would gain in validation AUC from events that arrive within `delay`."""

    delay: str
    gain: Interval

    def __str__(self) -> str:
        events = f"events that reach the scorer within {self.delay}"
        if self.gain.gain <= self.gain.margin:
            return f"{events} show no clear gain"
        return (
            f"{events} would add about {self.gain} in AUC. To use them, search again with "
            f"--set data.recency.delay={self.delay}"
        )


class Selection(BaseModel):
    """What the latest run of a search chose."""

    finalists: list[Finalist]  # by their mean over seeds; the first is the best single run
    ensemble: Ensemble | None
    single: dict[str, dict[str, float]]  # that run's metrics, by split
    best: dict[str, dict[str, float]]  # those of `best/`
    warnings: list[str]
    model: BestModel | None = None  # what `best/` holds
    gaps: dict[str, Interval] = {}  # by key: each stored run against the best single one, on validation rows
    test_margin: float | None = None  # of the 95% interval around the test AUC of `best/`
    test_gain: Interval | None = None  # in AUC, of `best/` over the best single run, unless they are the same
    freshness: Freshness | None = None  # under a split by time, unless the search had live events


def ranked(entries: Iterable[Entry], metric: Metric) -> list[Entry]:
    """Those that gave a model, best first. The earlier one wins a tie."""
    return sorted((one for one in entries if one.has_model), key=lambda one: -score_of(one.valid, metric))
