"""What every learner takes and returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.config.config import Config
from autoctr.data.schema import Rows
from autoctr.errors import DivergedError
from autoctr.learners.calibration import NO_CHANGE, Calibrator
from autoctr.metrics.scores import Metrics, measure_rows

CELLS_PER_CHUNK = 8_000_000  # bounds the memory that rows take at any one time


class Model(ABC):
    """A trained model. `calibrator` turns its raw logits into those of true click probabilities.

    Logits are [N], or [N,K] for K labels.
    """

    def __init__(self, negative_rate: float) -> None:
        # Downsampling multiplied the odds by 1 / negative_rate. `fit` adds what held-out rows show.
        self.calibrator = Calibrator(intercept=math.log(negative_rate))

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def raw_logits(self, rows: Rows) -> NDArray[np.floating]: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def cells_per_row(self, rows: Rows) -> int:
        return rows.width

    def with_offsets(self, rows: Rows) -> NDArray[np.floating]:
        """The raw logits, which leave out `rows.offsets`, plus those."""
        logits = self.raw_logits(rows)
        return logits if rows.offsets is None else np.add(logits, rows.offsets, dtype=np.float64)

    def logits(self, rows: Rows) -> NDArray[np.float64]:
        step = max(1, min(65_536, CELLS_PER_CHUNK // self.cells_per_row(rows)))
        parts = [self.with_offsets(rows[start : start + step]) for start in range(0, len(rows), step)]
        logits = np.concatenate(parts or [np.empty(0)], dtype=np.float64)
        if np.isnan(logits).any():
            raise DivergedError("the model's scores overflow. Lower the learning rate or the depth.")
        return np.clip(self.calibrator(logits), -1e4, 1e4)

    def evaluate(self, rows: Rows) -> Metrics:
        return measure_rows(self.logits(rows), rows)


class Evaluation(NamedTuple):
    rows_seen: int  # the same grid for every batch size
    epoch: float
    valid: Metrics


@dataclass(frozen=True)
class Monitor:
    on_evaluation: Callable[[Evaluation], None] = lambda evaluation: None  # may raise to abandon training
    out_of_time: Callable[[], bool] = lambda: False
    # Asked where stopping still leaves a usable model. It may turn true before `out_of_time` does.
    may_keep_partial: Callable[[], bool] = lambda: False

    on_progress: Callable[[float], None] = lambda share: None  # after each step; 0 if the length is open
    on_boosting_round: Callable[[float], None] = lambda score: None  # of `train.stop_on`; higher is better
    # Early in a large log's first epoch, on some of the validation rows. It may raise, and changes no result.
    on_glimpse: Callable[[Evaluation], None] | None = None

    def check_time(self) -> None:
        if self.out_of_time():
            raise OutOfTimeError


class OutOfTimeError(Exception):
    """Time ran out before there was any validated model to return."""


@dataclass(frozen=True)
class Schedule:
    """What a run took from its validation rows, so that a refit can repeat it without any."""

    length: int = 0  # up to the best score: a network's validation intervals, or rounds of boosting
    per_epoch: int = 1  # intervals
    decays: tuple[int, ...] = ()  # the intervals after which the learning rate decayed
    parts: tuple[
        "Schedule", ...
    ] = ()  # of an ensemble's members, each label's model, or a network's pretraining
    calibrator: Calibrator = NO_CHANGE  # what validation added to the correction for downsampling

    @property
    def is_empty(self) -> bool:
        """After a warm start, this means that no training beat the starting weights."""
        return not self.length and all(part.is_empty for part in self.parts)


@dataclass(frozen=True)
class Fit:
    model: Model
    config: Config  # reproduces `model`: threads and precision resolved, shortened if time ran out
    valid: Metrics
    logits: NDArray[np.float64]  # of the validation rows
    schedule: Schedule = Schedule()
    seconds: float = 0.0
    is_cut_short: bool = False  # by the time limit
    statistics_seconds: float = 0.0  # the part of `seconds` that went to fitting transforms, which cache
    # Of a refit with transforms: the raw logits of `level.newest_rows`, from inputs as stale as in training.
    newest_logits: NDArray[np.float64] | None = None
