"""How far a long pass over rows has come, for whoever shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], object] | None] = ContextVar("progress", default=None)


@contextmanager
def reporting_to(listener: Callable[[str], object]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(step: str, done: int, total: int | None = None, noun: str = "rows") -> None:
    if listener := _listener.get():
        listener(f"{step}: {done:,}{f' of {total:,}' if total else ''} {noun}")
