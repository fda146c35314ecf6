"""What `fit` may be given besides config and data: a warm start, a schedule, checkpoints, more rows."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from autoctr.data.schema import Rows
from autoctr.learners.base import Model, Schedule
from autoctr.learners.checkpoints import Checkpoint, CheckpointFolder


@dataclass(frozen=True)
class FitOptions:
    start: Model | None = None  # a warm start, already renumbered to this data's ids
    schedule: Schedule | None = None  # followed in place of early stopping
    checkpoints: CheckpointFolder | None = None
    stage: str = "train"  # names the checkpoint file
    synthetic: Rows | None = None  # further training rows for a network, whose labels are probabilities

    def part(self, number: int, start: Model | None = None) -> "FitOptions":
        """For a member of an ensemble, or the pretraining or teacher of a network."""
        schedule = self.schedule and self.schedule.parts[number]
        return FitOptions(start, schedule, self.checkpoints, f"{self.stage}-{number}")

    def load(self) -> Checkpoint | None:
        return self.checkpoints.load(self.stage) if self.checkpoints else None

    def save(self, checkpoint: Checkpoint) -> None:
        if self.checkpoints:
            self.checkpoints.save(self.stage, checkpoint)

    def is_due(self) -> bool:
        return self.checkpoints is not None and self.checkpoints.is_due()

    def saving_before_a_stop(self) -> AbstractContextManager[None]:
        return self.checkpoints.saving_before_a_stop() if self.checkpoints else nullcontext()


DEFAULT_OPTIONS = FitOptions()
