"""Calling a user's callbacks, so that what they raise reaches the caller as it is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from autoctr.errors import AutoCTRError


class _CallbackError(Exception):
    """Carries an exception past the handlers that would take it for a full disk or a diverged model."""


class Callbacks:
    def __init__(self, functions: Iterable[Callable[..., object]] | None = None) -> None:
        self._functions = list(functions) if isinstance(functions, Iterable) else []
        if not (isinstance(functions, Iterable | None) and all(map(callable, self._functions))):
            raise AutoCTRError(f"callbacks takes a list of functions, got {functions!r}.")

    def __bool__(self) -> bool:
        return bool(self._functions)

    def __call__(self, *arguments: object) -> list[object]:
        """What each returns, in order. Once one has raised, none is called again."""
        try:
            return [function(*arguments) for function in self._functions]
        except Exception as error:
            self._functions = []
            raise _CallbackError(error) from None


@contextmanager
def raising_callback_errors() -> Iterator[None]:
    try:
        yield
    except _CallbackError as carrier:
        (error,) = carrier.args
        raise error from error.__cause__
