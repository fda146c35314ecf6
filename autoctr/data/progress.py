"""How far a long pass over rows has come, for whoever shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str | None], object]  # gets None when the work has ended

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
        listener(None)


@contextmanager
def long_work() -> Iterator[None]:
    """Goes around the calls of `report`."""
    try:
        yield
    finally:
        if listener := _listener.get():
            listener(None)


def report(step: str, done: int, total: int | None = None, noun: str = "rows") -> None:
    if listener := _listener.get():
        listener(f"{step}: {done:,}{f' of {total:,}' if total else ''} {noun}")
