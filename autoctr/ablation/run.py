"""Training the reference and every switch, seed after seed."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Literal, get_args

from pydantic import BaseModel

from autoctr.ablation.compare import Difference, RunScore, paired
from autoctr.config.config import Config, changes_from
from autoctr.config.train import Metric
from autoctr.data.dataset import Dataset
from autoctr.errors import DivergedError, UnsuitableModelError
from autoctr.learners.base import Monitor
from autoctr.learners.fit import fit
from autoctr.metrics.scores import measure_rows

REFERENCE = "as configured"
Part = Literal["valid", "test"]


class Run(BaseModel):
    scores: dict[Metric, RunScore]
    parameters: int
    seconds: float


class Line(BaseModel):
    """One line of the table. A switch that failed has only a name, its changes and a verdict."""

    name: str
    changes: dict[str, object]
    verdict: str
    parameters: int | None = None
    metrics: dict[Metric, float] = {}  # means over the seeds
    by_seed: dict[Metric, list[float]] = {}
    differences: dict[Metric, Difference] = {}


def train_and_score(config: Config, dataset: Dataset, on: Part, monitor: Monitor | None = None) -> Run:
    result = fit(config, dataset.training, monitor)
    rows = dataset.valid if on == "valid" else dataset.test
    assert rows is not None
    logits = result.model.logits(rows)
    measured = measure_rows(logits, rows)
    metrics: list[Metric] = [one for one in get_args(Metric) if one in measured]
    scores = {metric: RunScore.of(logits, rows, metric) for metric in metrics}
    return Run(scores=scores, parameters=result.model.parameter_count, seconds=result.seconds)


class Ablation:
    """The runs of an ablation. `train` is called with a switch's name and its config under one seed."""

    def __init__(
        self, reference: Config, switches: Mapping[str, Config], train: Callable[[str, Config], Run]
    ) -> None:
        self.reference, self.switches, self.train = reference, switches, train
        self.rounds: list[dict[str | None, Run]] = []  # for each seed; the reference's run is under None
        self.failures: dict[str, str] = {}

    def add_seed(self) -> None:
        """Train under the next seed. It counts only when complete, so all means are over the same seeds."""
        by = len(self.rounds)
        runs: dict[str | None, Run] = {None: self.train(REFERENCE, self.reference.with_later_seed(by))}
        for name, config in self.switches.items():
            if config != self.reference and name not in self.failures:
                try:
                    runs[name] = self.train(name, config.with_later_seed(by))
                except (DivergedError, UnsuitableModelError) as error:
                    self.failures[name] = str(error)
        self.rounds.append(runs)

    @property
    def metric(self) -> Metric:
        """The metric that decides the verdicts."""
        wanted = self.reference.train.stop_on
        return wanted if wanted in self.rounds[0][None].scores else "auc"

    def lines(self) -> list[Line]:
        """A line for the reference and then for each switch. At least two seeds must be complete."""
        return [self._line(None, self.reference), *(self._line(*item) for item in self.switches.items())]

    def _line(self, name: str | None, config: Config) -> Line:
        changes = changes_from(self.reference, config)
        if name in self.failures:
            return Line(name=name, changes=changes, verdict=f"failed: {self.failures[name]}")
        runs = [runs[name if changes else None] for runs in self.rounds]
        by_seed = {metric: [run.scores[metric].value for run in runs] for metric in runs[0].scores}
        differences = {
            metric: paired(
                [run.scores[metric] for run in runs], [one[None].scores[metric] for one in self.rounds]
            )
            for metric in (by_seed if changes else ())
        }
        return Line(
            name=name or REFERENCE,
            changes=changes,
            verdict=differences[self.metric].verdict(self.metric) if changes else "the reference",
            parameters=round(fmean(run.parameters for run in runs)),
            metrics={metric: fmean(values) for metric, values in by_seed.items()},
            by_seed=by_seed,
            differences=differences,
        )
