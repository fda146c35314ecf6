"""Stopping work from outside: Ctrl-C, SIGTERM, and training that does not notice that time is up."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from autoctr.learners.base import OutOfTimeError

INTERRUPTED, TERMINATED = "interrupted", "terminated"
_USUAL_HANDLERS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
_LOOK_EVERY = 0.2  # seconds


class _MainThread:
    is_undisturbed = is_interrupt_due = False


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def undisturbed() -> Iterator[None]:
    """Put off interrupts until the block ends. One inside a database call can break its session."""
    if _MainThread.is_undisturbed or not _is_main_thread():
        yield
        return
    _MainThread.is_undisturbed = True
    try:
        yield
    finally:
        _MainThread.is_undisturbed = False
        if _MainThread.is_interrupt_due:
            _MainThread.is_interrupt_due = False
            raise KeyboardInterrupt


class Interrupts:
    """Either signal raises KeyboardInterrupt once. After that, only a further Ctrl-C does."""

    received = ""  # INTERRUPTED or TERMINATED
    is_ending = False  # the work is nearly over, so the first signal may as well wait

    def __enter__(self) -> Self:
        self._replaced: dict[signal.Signals, Any] = {
            number: usual
            for number, usual in _USUAL_HANDLERS.items()
            if _is_main_thread() and signal.getsignal(number) is usual
        }
        for number in self._replaced:
            signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, usual in self._replaced.items():
            signal.signal(number, usual)

    def _note(self, number: int, _: object) -> None:
        is_repeat = bool(self.received)
        self.received = self.received or (INTERRUPTED if number == signal.SIGINT else TERMINATED)
        if is_repeat and number == signal.SIGINT:
            raise KeyboardInterrupt
        if is_repeat or self.is_ending:
            return
        if not _MainThread.is_undisturbed:
            raise KeyboardInterrupt
        _MainThread.is_interrupt_due = True

    def raise_again(self) -> None:
        """Python drops a KeyboardInterrupt that lands in a finaliser or a C callback."""
        if self.received:
            raise KeyboardInterrupt

    def as_exception(self) -> BaseException:
        return SystemExit(exit_status(TERMINATED)) if self.received == TERMINATED else KeyboardInterrupt()


def exit_status(stopped: str) -> int:
    return {INTERRUPTED: 128 + signal.SIGINT, TERMINATED: 128 + signal.SIGTERM}.get(stopped, 0)


@contextmanager
def enforcing(out_of_time: Callable[[], bool], leeway: float) -> Iterator[None]:
    """Raise OutOfTimeError in the block if it still runs `leeway` seconds after its time.

    Learners look at the time between steps, which is too seldom when one step or validation is very slow.
    Only the main thread of a POSIX process can be stopped like this.
    """
    if not _is_main_thread() or not hasattr(signal, "pthread_kill"):
        yield
        return
    is_over, main = threading.Event(), threading.get_ident()

    def stop(*_: object) -> None:
        if not is_over.is_set() and not _MainThread.is_undisturbed:
            raise OutOfTimeError

    def watch() -> None:
        in_time = time.monotonic()
        while not is_over.wait(_LOOK_EVERY):
            if not out_of_time():
                in_time = time.monotonic()
            elif time.monotonic() - in_time > leeway:
                signal.pthread_kill(main, signal.SIGVTALRM)  # applications and schedulers use the others
                is_over.wait(1)

    before = signal.signal(signal.SIGVTALRM, stop)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        signal.signal(signal.SIGVTALRM, before)
