"""Live progress: a status line for what is training, and a permanent line for each result."""

from typing import Self

from rich.text import Text

from autoctr.console.text import console, metrics_line
from autoctr.data.progress import reporting_to
from autoctr.errors import plain
from autoctr.learners.base import Evaluation


class Progress:
    """Shows nothing unless `verbose`. `keep_evaluations` gives each validation result a permanent line."""

    def __init__(self, *, verbose: bool, keep_evaluations: bool = False) -> None:
        self._status = console().status("starting") if verbose else None
        self._keep_evaluations, self._label = keep_evaluations, ""
        self._passes = reporting_to(lambda text: self._show(f"{self._label}  {text or ''}".strip()))

    def __enter__(self) -> Self:
        if self._status:
            self._status.start()
        self._passes.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._passes.__exit__(None, None, None)
        if self._status:
            self._status.stop()

    def note(self, message: str) -> None:
        if self._status:
            self._status.console.print(Text(plain(message)), soft_wrap=True)

    def started(self, label: str) -> None:
        self._label = plain(label)
        self._show(self._label)

    def validated(self, evaluation: Evaluation) -> None:
        line = f"epoch {evaluation.epoch:>4.4g}  valid {metrics_line(evaluation.valid)}"
        if self._keep_evaluations:
            self.note(line)
        else:
            self._show(f"{self._label}  {line}")

    def _show(self, text: str) -> None:
        if self._status:
            self._status.update(Text(text))
