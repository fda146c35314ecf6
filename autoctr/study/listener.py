"""Callbacks for the progress of a search or a training run. The base class does nothing."""

from autoctr.learners.base import Evaluation
from autoctr.study.storage.records import Entry


class Listener:
    metric = "auc"  # the one to show

    def note(self, message: str) -> None:
        pass

    def started(self, label: str) -> None:
        pass

    def validated(self, evaluation: Evaluation) -> None:
        pass

    def ended(self, entry: Entry) -> None:
        pass
