"""All signal handling: Ctrl-C, SIGTERM, and interrupting work that overruns its time."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from traceback import walk_stack
from types import FrameType
from typing import Self

_POLL_SECONDS, _SECONDS_TO_UNWIND = 0.2, 1.0
# An exception in LLVM's callbacks is printed and spoils the kernel, and one in an import spoils the module.
_UNINTERRUPTIBLE = ("numba.", "llvmlite.", "importlib._bootstrap")


class Interruption(StrEnum):
    """The values are stored in studies."""

    INTERRUPTED = "interrupted"
    TERMINATED = "terminated"


def exit_status(stopped: str) -> int:
    """The shell's status for an Interruption, and 0 for any other reason to stop."""
    numbers: dict[str, int] = {
        Interruption.INTERRUPTED: signal.SIGINT,
        Interruption.TERMINATED: signal.SIGTERM,
    }
    return 128 + numbers[stopped] if stopped in numbers else 0


def exception_for(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handling(
    handler: Callable[[int], None], names: tuple[str, ...] = ("SIGINT", "SIGTERM")
) -> Iterator[None]:
    """Use `handler` within the block. A signal that the caller handles or ignores (nohup) is left alone."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name) and _is_main_thread()]
    replaced = {
        number: signal.signal(number, lambda received, _: handler(received))
        for number in numbers
        if signal.getsignal(number)
        is (signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    }
    try:
        yield
    finally:
        for number, default in replaced.items():
            signal.signal(number, default)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and a closed terminal raise SystemExit, so that no half-written output is left."""

    with handling(_raise_for, ("SIGTERM", "SIGHUP")):
        yield


def ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class _Deferral:
    is_active = False
    pending: int | None = None  # a signal's number


def _raise_for(number: int) -> None:
    if not _Deferral.is_active:
        raise exception_for(number)
    _Deferral.pending = number


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Delay what signals raise until the block ends, for calls that an exception would leave broken."""
    if _Deferral.is_active or not _is_main_thread():
        yield
        return
    _Deferral.is_active = True
    try:
        with handling(_raise_for, ("SIGINT",)):
            yield
    finally:
        _Deferral.is_active = False
        number, _Deferral.pending = _Deferral.pending, None
        if number:
            _raise_for(number)


class Interrupts:
    """The first Ctrl-C or SIGTERM raises KeyboardInterrupt. After that, only a further Ctrl-C does."""

    received: Interruption | None = None
    is_finishing = False  # set it while saving results: a first signal is then only recorded

    def __enter__(self) -> Self:
        self._handling = handling(self._receive)
        self._handling.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._handling.__exit__(None, None, None)

    def _receive(self, number: int) -> None:
        if self.received:
            if number == signal.SIGINT:
                raise KeyboardInterrupt
            return
        self.received = Interruption.INTERRUPTED if number == signal.SIGINT else Interruption.TERMINATED
        if not self.is_finishing:
            _raise_for(signal.SIGINT)

    def raise_again(self) -> None:
        """Python drops a KeyboardInterrupt that lands in a finaliser or a C callback, so loops call this."""
        if self.received and not self.is_finishing:
            raise KeyboardInterrupt

    def as_exception(self) -> BaseException:
        return exception_for(signal.SIGTERM if self.received is Interruption.TERMINATED else signal.SIGINT)


@contextmanager
def repeating(step: Callable[[], None], seconds: float) -> Iterator[threading.Event]:
    """Call `step` in a thread every so many seconds. The event that it yields is set when the block ends."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(seconds):
            with suppress(OSError):  # a shared file system may come back
                step()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield is_over
    finally:
        is_over.set()
        thread.join()


@contextmanager
def raising_when_overdue(
    error: type[Exception], out_of_time: Callable[[], bool], grace: float
) -> Iterator[None]:
    """Raise `error` in the block if it still runs `grace` seconds after its time.

    Learners check the time between steps, which is too seldom when one step or validation is very slow.
    Only the main thread of a POSIX process can be stopped like this, and not while it compiles or imports.
    """
    if not _is_main_thread() or not hasattr(signal, "pthread_kill"):
        yield
        return
    main, deadline = threading.get_ident(), time.monotonic() + grace
    callers = {frame for frame, _ in walk_stack(None)}

    def stop(_: int, frame: FrameType | None) -> None:
        modules = (str(one.f_globals.get("__name__")) for one, _ in walk_stack(frame) if one not in callers)
        must_wait = _Deferral.is_active or any(name.startswith(_UNINTERRUPTIBLE) for name in modules)
        if not is_over.is_set() and not must_wait:
            raise error

    def check() -> None:
        nonlocal deadline
        if not out_of_time():
            deadline = time.monotonic() + grace
        elif time.monotonic() > deadline:
            signal.pthread_kill(main, signal.SIGVTALRM)  # applications and schedulers use the others
            deadline = time.monotonic() + _SECONDS_TO_UNWIND

    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        with repeating(check, _POLL_SECONDS) as is_over:
            yield
    finally:
        signal.signal(signal.SIGVTALRM, before)
