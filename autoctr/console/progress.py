"""Live progress: a status line for what is training, and a lasting line for each result."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.status import Status
from rich.text import Text

from autoctr.console.text import METRIC_NAMES, console, metrics_line
from autoctr.errors import plain
from autoctr.learners.base import Evaluation
from autoctr.study.listener import Listener
from autoctr.study.storage.records import Entry


class _Progress(Listener):
    def __init__(self, status: Status, *, keep_evaluations: bool, metric: str) -> None:
        self.status, self.keep_evaluations, self.label = status, keep_evaluations, ""
        self.metric = metric

    def note(self, message: str) -> None:
        self.status.console.print(Text(plain(message)), soft_wrap=True)

    def started(self, label: str) -> None:
        self.label = plain(label)
        self.status.update(Text(self.label))

    def validated(self, evaluation: Evaluation) -> None:
        line = f"epoch {evaluation.epoch:>4.4g}  valid {metrics_line(evaluation.valid)}"
        if self.keep_evaluations:
            self.note(line)
        else:
            self.status.update(Text(f"{self.label}  {line}"))

    def ended(self, entry: Entry) -> None:
        who = "baseline" if entry.trial is None else f"trial {entry.trial}"
        score = f"{METRIC_NAMES[self.metric]} {entry.valid[self.metric]:.4f}" if entry.valid else ""
        reason = f": {entry.reason}" if entry.reason else f", {entry.rerun}" if entry.rerun else ""
        self.note(f"{who:<10}{entry.outcome:<11}{score:<10}{entry.seconds:>7.1f} s  {entry.name}{reason}")


@contextmanager
def progress(*, verbose: bool, keep_evaluations: bool = False, metric: str = "auc") -> Iterator[Listener]:
    if not verbose:
        yield Listener()
        return
    with console().status("starting") as status:
        yield _Progress(status, keep_evaluations=keep_evaluations, metric=metric)
