"""One training run of an ablation."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import get_args

from pydantic import BaseModel

from autoctr.ablation.compare import RunScore
from autoctr.ablation.rows import Part, divided
from autoctr.config.config import Config
from autoctr.config.train import Metric
from autoctr.data.dataset import Dataset, cached_dataset
from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData
from autoctr.errors import AutoCTRError, DivergedError, UnsuitableModelError
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.hardware import release_device_memory
from autoctr.metrics.scores import check_measurable, is_measurable


class Run(BaseModel):
    failure: str | None = None
    has_diverged: bool = False  # any other failure may be this machine's, and is not kept
    valid: dict[str, float] = {}  # on the rows that tune and stop
    scores: dict[Metric, RunScore] = {}  # on the compared rows
    parameters: int = 0
    seconds: float = 0.0
    scoring_ms: float = 0.0  # for 1,000 rows


def train_and_score(
    config: Config, data: TrainingData, compared: Rows | None, fold: int = 0, monitor: Monitor | None = None
) -> Run:
    try:
        result = fit(config, data, monitor)
        if result.is_cut_short:
            raise OutOfTimeError
        run = Run(valid=result.valid, parameters=result.model.parameter_count, seconds=result.seconds)
        if compared is not None:
            started = time.perf_counter()
            logits = result.model.logits(compared)
            run.scoring_ms = 1e6 * (time.perf_counter() - started) / len(compared)
            metrics = (one for one in get_args(Metric) if is_measurable(one, compared))
            run.scores = {metric: RunScore.of(logits, compared, metric, fold) for metric in metrics}
    except (DivergedError, UnsuitableModelError) as error:
        return Run(failure=str(error), has_diverged=isinstance(error, DivergedError))
    finally:
        release_device_memory()
    return run


@dataclass(frozen=True)
class Task:
    """A run in a form that another process can carry out. Datasets are named by their fingerprints."""

    config: Config
    dataset: str
    reference: str
    on: Part
    fold: int
    metric: Metric | None  # that decides; None for tuning, which sees no compared row

    def run(self, dataset_of: Callable[[str], Dataset], monitor: Monitor | None = None) -> Run:
        data, rows = divided(dataset_of(self.dataset), dataset_of(self.reference), self.on, self.fold)
        if self.metric:
            check_measurable(self.metric, rows)
        return train_and_score(self.config, data, rows if self.metric else None, self.fold, monitor)


@cache
def from_cache(fingerprint: str) -> Dataset:
    if dataset := cached_dataset(fingerprint):
        return dataset
    raise AutoCTRError("The encoded rows were deleted from the cache. Run the command again.")
