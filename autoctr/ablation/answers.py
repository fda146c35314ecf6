"""What an ablation found, as it is printed, stored and reported."""

from typing import Any, Literal

from pydantic import BaseModel

from autoctr.ablation.compare import Difference
from autoctr.ablation.rows import Part
from autoctr.ablation.tuning import rate_and_l2
from autoctr.config.train import METRIC_NAMES, Metric

_ROWS = {
    "train": "held-out training rows, which no search or tuning has scored",
    "valid": "half of the validation rows, while the other half tunes",
    "test": "the test rows",
}
HEADER = (
    "option",
    "score",
    "against the leader",
    "seeds",
    "rate",
    "L2",
    "parameters",
    "train s",
    "ms/1k rows",
)


class Option(BaseModel):
    name: str
    failure: str | None = None
    seeds: int = 0
    score: float | None = None  # the leader's mean, plus the paired difference
    difference: Difference | None = None  # from the leader
    is_worse: bool = False  # clearly
    tuned: dict[str, float] = {}  # by dotted key
    parameters: int | None = None
    seconds: float | None = None  # to train once
    scoring_ms: float | None = None  # for 1,000 rows

    def cells(self) -> list[str]:
        """Those under HEADER."""
        if self.parameters is None:
            return [self.name, "", "failed" if self.failure else "", *[""] * 6]
        costs = f"{self.parameters:,}", f"{self.seconds:.1f}", f"{self.scoring_ms:.2f}"
        score = "" if self.score is None else f"{self.score:.4f}"
        return [
            self.name,
            score,
            str(self.difference or ""),
            str(self.seeds),
            *rate_and_l2(self.tuned),
            *costs,
        ]


class Answer(BaseModel):
    name: str  # of the choice
    verdict: Literal["better", "equivalent", "undecided"]
    summary: str
    take: str | None = None  # the better option, or the cheapest of equivalent ones
    margin: float | None = None  # the widest that the verdict rests on
    setting: str  # the model in which the options were compared
    options: list[Option]

    @property
    def notes(self) -> list[str]:
        return [f"{one.name} failed: {one.failure}" for one in self.options if one.failure]


class Line(BaseModel):
    """The reference or a switch. One that failed, or was not reached, has no figures."""

    name: str
    changes: dict[str, object]
    verdict: str
    parameters: int | None = None
    tuned: dict[str, float] = {}
    metrics: dict[Metric, float] = {}  # means over the seeds
    by_seed: dict[Metric, list[float]] = {}
    differences: dict[Metric, Difference] = {}  # the switch's minus the reference's


class Ablation(BaseModel):
    """The result of `ablate`. Only switches give a `reference` and `switches`."""

    metric: Metric
    on: Part
    choices: list[Answer]
    seeds: int = 0  # the fewest that any trained option has
    reference: Line | None = None
    switches: list[Line] = []
    stopped: str = ""  # why
    report: str | None = None

    @property
    def method(self) -> str:
        return (
            f"Scores are {METRIC_NAMES[self.metric]} on {_ROWS[self.on]}. Each option has its own tuned "
            "learning rate and L2. The margins cover seeds and rows, and hold together with 95% confidence."
        )

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return self.model_dump(mode="json", exclude=None if self.reference else {"reference", "switches"})
