"""What a run may have beside config and data: a model to go on from, a course to repeat, and snapshots."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from autoctr.learners.base import Course, Model
from autoctr.learners.checkpoints import Snapshot, Snapshots


@dataclass(frozen=True)
class Guide:
    start: Model | None = None  # already carried over to this data's ids
    course: Course | None = None  # replaces validation
    snapshots: Snapshots | None = None
    stage: str = "train"

    def part(self, number: int, start: Model | None = None) -> "Guide":
        """For a member of an ensemble, or the pretraining of a network."""
        course = self.course and self.course.parts[number]
        return replace(self, start=start, course=course, stage=f"{self.stage}-{number}")

    def load(self) -> Snapshot | None:
        return self.snapshots.load(self.stage) if self.snapshots else None

    def save(self, snapshot: Snapshot) -> None:
        if self.snapshots:
            self.snapshots.save(self.stage, snapshot)

    def is_due(self) -> bool:
        return self.snapshots is not None and self.snapshots.is_due()

    def saving_before_a_stop(self) -> AbstractContextManager[None]:
        return self.snapshots.saving_before_a_stop() if self.snapshots else nullcontext()


UNGUIDED = Guide()
